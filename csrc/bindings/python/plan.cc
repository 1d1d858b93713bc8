#include "reader/plan.h"

#include "base/archive.h"
#include "bindings/python/module.h"
#include "reader/block.h"
#include "reader/position.h"

namespace light {

void BindPlan(py::module_& module) {
  py::enum_<Source>(module, "Source")
      .value("RECORDS", Source::kRecords)
      .value("EXAMPLES", Source::kExamples)
      .value("TABLES", Source::kTables);
  py::enum_<Value>(module, "Value")
      .value("INT64", Value::kInt64)
      .value("FLOAT", Value::kFloat)
      .value("BYTES", Value::kBytes)
      .value("ID", Value::kId)
      .value("NUMBER", Value::kNumber)
      .value("LABEL", Value::kLabel);
  py::enum_<Layout>(module, "Layout")
      .value("FIXED", Layout::kFixed)
      .value("PADDED", Layout::kPadded)
      .value("RAGGED", Layout::kRagged);

  py::class_<Split>(module, "Split")
      .def(py::init<std::string, int64_t, int64_t>())
      .def("share",
           [](Split split, uint64_t first, uint64_t last) {
             split.first = first, split.last = last;
             return split;
           })
      .def_readonly("url", &Split::url)
      .def_readonly("size", &Split::size)
      .def_readonly("first", &Split::first)
      .def_readonly("last", &Split::last)
      .def("set_folders", [](Split& split, const std::string& example) {
        split.folders = example + std::string(Block::kSlack, '\0');
      });

  py::class_<Column>(module, "Column")
      .def(py::init())
      .def_readwrite("name", &Column::name)
      .def_readwrite("value", &Column::value)
      .def_readwrite("layout", &Column::layout)
      .def_readwrite("width", &Column::width)
      .def_readwrite("keep", &Column::keep)
      .def_readwrite("buckets", &Column::buckets)
      .def_property(
          "fill",
          [](const Column& column) {
            return std::vector<py::bytes>(column.fill.begin(), column.fill.end());
          },
          [](Column& column, std::vector<std::string> fill) { column.fill = std::move(fill); })
      .def_readwrite("sequence", &Column::sequence)
      .def_readwrite("sequence_required", &Column::sequence_required)
      .def_readwrite("sequence_keep", &Column::sequence_keep)
      .def_readwrite("sequence_padded", &Column::sequence_padded)
      .def_readwrite("or_sequence", &Column::or_sequence)
      .def_readwrite("separators", &Column::separators)
      .def_readwrite("weighted", &Column::weighted)
      .def_readwrite("verbatim", &Column::verbatim)
      .def_readwrite("padding", &Column::padding)
      .def_readwrite("lenient", &Column::lenient)
      .def_readwrite("non_click", &Column::non_click)
      .def_readwrite("shared", &Column::shared);

  const auto serialize = [](const Plan& plan) { return py::bytes(Serialize(plan)); };
  py::class_<Plan>(module, "Plan")
      .def(py::init())
      .def_readwrite("source", &Plan::source)
      .def_readwrite("splits", &Plan::splits)
      .def_readwrite("fetch_options", &Plan::fetch_options)
      .def_readwrite("fetch_shares", &Plan::fetch_shares)
      .def_readwrite("columns", &Plan::columns)
      .def_readwrite("aligned", &Plan::aligned)
      .def_readwrite("group_by", &Plan::group_by)
      .def_readwrite("subset_first", &Plan::subset_first)
      .def_readwrite("subset_last", &Plan::subset_last)
      .def_readwrite("request_splits", &Plan::request_splits)
      .def_readwrite("places", &Plan::places)
      .def_readwrite("batch_size", &Plan::batch_size)
      .def_readwrite("drop_remainder", &Plan::drop_remainder)
      .def_readwrite("shuffle_buffer", &Plan::shuffle_buffer)
      .def_readwrite("seed", &Plan::seed)
      .def_readwrite("epochs", &Plan::epochs)
      .def_readwrite("passes", &Plan::passes)
      .def_readwrite("part", &Plan::part)
      .def_readwrite("parts", &Plan::parts)
      .def_readwrite("streams", &Plan::streams)
      .def_readwrite("deterministic", &Plan::deterministic)
      .def_readwrite("order_id", &Plan::order_id)
      .def_readwrite("start", &Plan::start)
      .def_readwrite("buffer_size", &Plan::buffer_size)
      .def_readwrite("buffers", &Plan::buffers)
      .def_readwrite("most_buffers", &Plan::most_buffers)
      .def_readwrite("threads", &Plan::threads)
      .def_readwrite("skip_corrupt", &Plan::skip_corrupt)
      .def_readwrite("only_examples", &Plan::only_examples)
      .def_readwrite("max_record_size", &Plan::max_record_size)
      .def("check_start", [](const Plan& plan) { Position::Parse(plan.start, plan); })
      .def("serialize", serialize)
      .def(py::pickle(serialize, [](const py::bytes& bytes) { return Deserialize<Plan>(bytes); }));
}

}  // namespace light
