// Core's decoders of Parquet and CSV. The fetch threads run them, without the GIL.
#include "bindings/python/module.h"
#include "reader/csv_splitter.h"
#include "reader/parquet_column.h"

namespace light {
namespace {

using parquet::ColumnReader;
using parquet::ColumnShape;
using parquet::PageHeader;
using parquet::Physical;

std::string_view BytesOf(const py::buffer_info& buffer) {
  return {static_cast<const char*>(buffer.ptr), size_t(buffer.size * buffer.itemsize)};
}

template <typename Node>
py::capsule NewCapsule(const char* name) {
  return py::capsule(
      new Node{}, name, +[](PyObject* capsule) {
        auto* node = static_cast<Node*>(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
        if (node->release) node->release(node);
        delete node;
      });
}

// What `pyarrow.record_batch` takes over.
class Columns {
 public:
  Columns(std::vector<OwnArray> columns, int64_t rows) {
    Export(std::move(columns), rows, *schema_.get_pointer<ArrowSchema>(),
           *array_.get_pointer<ArrowArray>());
  }
  py::tuple Capsules(py::handle) const { return py::make_tuple(schema_, array_); }

 private:
  py::capsule schema_ = NewCapsule<ArrowSchema>("arrow_schema");
  py::capsule array_ = NewCapsule<ArrowArray>("arrow_array");
};

// Some columns of a row group, for the thread that made it. Start and AddPage return the column
// that needs a page, until none does.
class RowGroup {
 public:
  RowGroup(const std::vector<ColumnShape>& shapes, const std::vector<int64_t>& values) {
    columns_.reserve(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i)
      columns_.emplace_back(shapes[i], values.at(i), ThreadPool());
  }

  std::optional<size_t> Start(int64_t rows) {
    rows_ = rows, next_ = 0;
    return Unlocked([&] { return Fill(); });
  }

  std::optional<size_t> AddPage(const PageHeader& header, py::buffer levels, py::buffer body) {
    const py::buffer_info levels_view = levels.request(), body_view = body.request();
    return Unlocked([&] {
      columns_.at(next_).AddPage(header, BytesOf(levels_view), BytesOf(body_view));
      return Fill();
    });
  }

  Columns Take(bool is_last) {
    std::vector<OwnArray> arrays;
    Unlocked([&] {
      for (ColumnReader& column : columns_) {
        parquet::Require(next_ == columns_.size() && (!is_last || column.at_end()));
        arrays.push_back(column.Take());
      }
    });
    return {std::move(arrays), rows_};
  }

 private:
  std::optional<size_t> Fill() {
    for (; next_ < columns_.size(); ++next_) {
      if (!columns_[next_].Fill(rows_)) return next_;
    }
    return std::nullopt;
  }

  std::vector<ColumnReader> columns_;
  size_t next_ = 0;
  int64_t rows_ = 0;
};

// The columns; or else the requests that do not fit, which are none if the block is not tidy.
py::object SplitCsv(const CsvSplitter& splitter, py::buffer block,
                    const std::vector<std::pair<size_t, CellForm>>& wanted) {
  std::vector<CsvSplitter::Request> requests;
  for (const auto& [field, form] : wanted) requests.push_back({field, form});
  const py::buffer_info view = block.request();
  auto result = Unlocked([&] { return splitter.Split(BytesOf(view), requests, ThreadPool()); });
  if (!result) return py::list();
  if (!result->misfits.empty()) return py::cast(result->misfits);
  return py::cast(Columns(std::move(result->columns), result->rows));
}

}  // namespace

void BindFormats(py::module_& module) {
  py::class_<Columns>(module, "Columns")
      .def("__arrow_c_array__", &Columns::Capsules, py::arg("requested_schema") = py::none());

  py::enum_<Physical>(module, "Physical")
      .value("INT32", Physical::kInt32)
      .value("INT64", Physical::kInt64)
      .value("FLOAT", Physical::kFloat)
      .value("DOUBLE", Physical::kDouble)
      .value("BYTE_ARRAY", Physical::kByteArray);
  py::class_<ColumnShape>(module, "ColumnShape").def(py::init<Physical, bool, bool, bool>());
  py::class_<PageHeader>(module, "PageHeader")
      .def_static("parse",
                  [](py::buffer bytes, size_t offset) {
                    return PageHeader::Parse(BytesOf(bytes.request()).substr(offset));
                  })
      .def("fields", [](const PageHeader& it) {
        return std::tuple(it.size, it.repetition_size + it.definition_size, it.stored_size,
                          it.plain_size, it.compressed, it.checksum);
      });
  py::class_<RowGroup>(module, "RowGroup")
      .def(py::init<const std::vector<ColumnShape>&, const std::vector<int64_t>&>())
      .def("start", &RowGroup::Start)
      .def("add_page", &RowGroup::AddPage)
      .def("take", &RowGroup::Take);

  py::enum_<CellForm>(module, "CellForm")
      .value("TEXT", CellForm::kText)
      .value("NUMBER", CellForm::kNumber)
      .value("INTEGER", CellForm::kInteger)
      .value("VERBATIM_ID", CellForm::kVerbatimId)
      .value("ID", CellForm::kId)
      .value("WHOLE_ID", CellForm::kWholeId)
      .value("DIGITS_ID", CellForm::kDigitsId);
  py::class_<CsvSplitter>(module, "CsvSplitter")
      .def(py::init<char, size_t, std::vector<std::string>>())
      .def("split", SplitCsv);
}

}  // namespace light
