// Core's reading of text and of Examples, for cells that Python holds in Arrow arrays.
#include "text/cells.h"

#include <pybind11/numpy.h>

#include <cmath>

#include "bindings/python/module.h"
#include "reader/assembler.h"
#include "reader/feature_locator.h"

namespace light {
namespace {

// Strings as Arrow keeps them: string i is data[offsets[i]:offsets[i + 1]].
using Offsets = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;
using Data = py::array_t<uint8_t, py::array::c_style>;
using Strings = std::pair<Offsets, Data>;

std::vector<std::string_view> Views(const Offsets& offsets, const void* data) {
  std::vector<std::string_view> views(offsets.size() - 1);
  const int64_t* at = offsets.data();
  for (size_t i = 0; i < views.size(); ++i) {
    views[i] = {static_cast<const char*>(data) + at[i], size_t(at[i + 1] - at[i])};
  }
  return views;
}

std::vector<std::string_view> Views(const Strings& strings) {
  return Views(strings.first, strings.second.data());
}

py::object ToStrings(const std::string_view* views, size_t count) {
  Offsets offsets(count + 1);
  int64_t* at = offsets.mutable_data();
  at[0] = 0;
  for (size_t i = 0; i < count; ++i) at[i + 1] = at[i] + views[i].size();
  Data data(at[count]);
  for (size_t i = 0; i < count; ++i) {
    std::copy(views[i].begin(), views[i].end(), data.mutable_data() + at[i]);
  }
  return py::make_tuple(offsets, data);
}

// Where each cell's entries start, the entries, and the first shortened cell or -1.
py::tuple SplitCells(const Strings& cells, const std::string& separators, bool weighted) {
  const std::vector<std::string_view> views = Views(cells);
  std::vector<std::string_view> entries;
  std::vector<int64_t> starts{0};
  int64_t shortened = -1;
  {
    const py::gil_scoped_release unlocked;
    for (const std::string_view cell : views) {
      const bool whole = text::Split(cell, separators, weighted, entries);
      if (!whole && shortened < 0) shortened = starts.size() - 1;
      starts.push_back(entries.size());
    }
  }
  return py::make_tuple(Offsets(starts.size(), starts.data()),
                        ToStrings(entries.data(), entries.size()), shortened);
}

py::object WithoutZeroFractions(const Strings& ids) {
  std::vector<std::string_view> views = Views(ids);
  for (std::string_view& id : views) id = text::WithoutZeroFraction(id);
  return ToStrings(views.data(), views.size());
}

// The numbers, and which cells hold no number.
py::tuple ToNumbers(const Strings& cells, bool labels) {
  const std::vector<std::string_view> views = Views(cells);
  py::array_t<double> numbers(views.size());
  py::array_t<bool> bad(views.size());
  double* number = numbers.mutable_data();
  bool* is_bad = bad.mutable_data();
  for (const std::string_view cell : views) {
    const std::optional<double> value = labels ? text::ToLabel(cell) : text::ToNumber(cell);
    *number++ = value.value_or(NAN);
    *is_bad++ = !value;
  }
  return py::make_tuple(numbers, bad);
}

// Decodes the plan's columns from records of one file. Their numbers and offsets are for errors.
py::list DecodeExamples(const Plan& plan, const Split& split, const Strings& records,
                        const Offsets& numbers, const Offsets& offsets) {
  std::string padded(reinterpret_cast<const char*>(records.second.data()), records.second.size());
  padded.append(Block::kSlack, '\0');
  Block block{&split, 0};
  for (const std::string_view record : Views(records.first, padded.data())) {
    const size_t i = block.rows.size();
    block.rows.push_back({&block, record, numbers.at(i), offsets.at(i)});
  }
  Selection selection;
  for (const Row& row : block.rows) {
    selection.rows.push_back(&row);
    selection.request_splits.push_back(selection.rows.size());
  }
  const auto pool = std::make_shared<Pool>();
  Assembler assembler(plan, *pool);
  return ToPython(assembler.Assemble(selection));
}

template <typename T>
py::array ToArray(Output& output) {
  const T* values = output.buffer.as<T>();
  const py::capsule owner(new Buffer(std::move(output.buffer)),
                          [](void* buffer) { delete static_cast<Buffer*>(buffer); });
  return py::array_t<T>(output.count, values, owner);
}

}  // namespace

py::list ToPython(std::vector<Output> outputs) {
  py::list arrays;
  for (Output& output : outputs) {
    if (output.type == Output::Type::kInt64) {
      arrays.append(ToArray<int64_t>(output));
    } else if (output.type == Output::Type::kFloat) {
      arrays.append(ToArray<float>(output));
    } else {
      arrays.append(ToStrings(output.buffer.as<std::string_view>(), output.count));
    }
  }
  return arrays;
}

void BindCells(py::module_& module) {
  module.def("split_cells", SplitCells);
  module.attr("SHORTENED") = text::kShortened;
  module.def("without_zero_fractions", WithoutZeroFractions);
  module.def("to_numbers", ToNumbers);
  module.def("decode_examples", DecodeExamples);
  module.def("feature_types", [](const Strings& records) { return FeatureTypes(Views(records)); });
  module.attr("FEATURE_LIST") = kFeatureList;
}

}  // namespace light
