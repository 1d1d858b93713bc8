// Keyed tables. Training pulls and pushes through TensorFlow's kernels; `pull` and `push` here let
// tests do so without TensorFlow, which the sanitizers cannot run.
#include <pybind11/numpy.h>

#include <atomic>
#include <thread>

#include "bindings/python/module.h"
#include "reader/codecs.h"
#include "tables/keyed_tables.h"

namespace light {
namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// Hands the vector's memory to NumPy.
template <typename T>
Array<T> ToArray(std::vector<T>&& values) {
  auto* kept = new std::vector<T>(std::move(values));
  const py::capsule owner(kept, [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return Array<T>(kept->size(), kept->data(), owner);
}

Threads OwnThreads(int count) {
  return {count, [count](int64_t tasks, const std::function<void(int64_t)>& task) {
            std::atomic<int64_t> next = 0;
            std::vector<std::thread> threads(count);
            for (std::thread& thread : threads) {
              thread = std::thread([&] {
                for (int64_t index; (index = next++) < tasks;) task(index);
              });
            }
            for (std::thread& thread : threads) thread.join();
          }};
}

py::tuple Pull(const KeyedTables& tables, const std::vector<std::pair<int, Array<int64_t>>>& given,
               std::optional<uint32_t> seed, int threads) {
  std::vector<Array<int64_t>> places;
  std::vector<KeyColumn> columns;
  for (const auto& [table, keys] : given) {
    columns.push_back(
        {table, keys.size(), keys.data(), places.emplace_back(keys.size()).mutable_data()});
  }
  std::vector<int64_t> keys, sizes(tables.count());
  std::vector<int32_t> times;
  std::vector<float> weights;
  std::vector<uint32_t> found;
  {
    const py::gil_scoped_release released;
    tables.Pull(
        columns, seed ? &*seed : nullptr, OwnThreads(threads), sizes.data(), [&](int64_t n) {
          keys.resize(n), times.resize(n), found.resize(n), weights.resize(n * tables.dim());
          return PulledRows{keys.data(), times.data(), weights.data(), found.data()};
        });
  }
  return py::make_tuple(places, ToArray(std::move(keys)), ToArray(std::move(times)),
                        ToArray(std::move(weights)), ToArray(std::move(sizes)),
                        ToArray(std::move(found)));
}

void Push(KeyedTables& tables, const Array<int64_t>& keys, const Array<int32_t>& times,
          const Array<float>& gradients, const Array<int64_t>& sizes, const Array<uint32_t>& found,
          uint32_t seed, bool adam, std::array<float, 5> given, int threads) {
  const PushedRows pushed{
      keys.data(), times.data(), gradients.data(), sizes.data(), sizes.size() / tables.count(),
      found.data()};
  const py::gil_scoped_release released;
  float settings[Optimizer::kSettings] = {};
  std::copy(given.begin(), given.end(), settings);
  tables.Push(pushed, seed, Optimizer::Of(2 + adam, settings), OwnThreads(threads));
}

// Empty after the last.
py::bytes NextChunk(KeyedTables& tables) {
  thread_local std::string chunk;
  if (const py::gil_scoped_release released; !tables.NextChunk(chunk)) chunk.clear();
  return py::bytes(chunk);
}

py::tuple HashOf(const KeyedTables& tables, int64_t table) {
  PerfectHash hash;
  {
    const py::gil_scoped_release released;
    hash = tables.HashOf(table);
  }
  return py::make_tuple(ToArray(std::move(hash.pilots)), ToArray(std::move(hash.rows)));
}

template <typename T>
Array<T> ReadRows(const KeyedTables& tables, int64_t table, const Array<uint32_t>& rows) {
  constexpr bool kKeys = std::is_same_v<T, int64_t>;
  Array<T> values(rows.size() * (kKeys ? 1 : tables.dim()));
  void* data = values.mutable_data();
  {
    const py::gil_scoped_release released;
    tables.ReadRows(table, rows.data(), rows.size(), kKeys ? static_cast<int64_t*>(data) : nullptr,
                    kKeys ? nullptr : static_cast<float*>(data));
  }
  return values;
}

}  // namespace

void BindTables(py::module_& module) {
  module.def("crc32c", [](const Array<uint8_t>& bytes, uint32_t earlier) {
    const py::gil_scoped_release released;
    return Crc32c(reinterpret_cast<const char*>(bytes.data()), bytes.size(), earlier);
  });
  py::class_<TableConfig>(module, "TableConfig").def(py::init<int64_t, int64_t, uint32_t>());
  py::class_<RowStart>(module, "RowStart").def(py::init<float, float, uint64_t>());
  py::class_<KeyedTables, std::shared_ptr<KeyedTables>>(module, "KeyedTables")
      .def(py::init(&KeyedTables::Make))
      .def_property_readonly("id", &KeyedTables::id)
      .def("rows_and_bytes", &KeyedTables::RowsAndBytes, WithoutGil())
      .def("set_optimizer", &KeyedTables::SetOptimizer, WithoutGil())
      .def("reset_optimizer", &KeyedTables::ResetOptimizer, WithoutGil())
      .def("set_start", &KeyedTables::SetStart, WithoutGil())
      .def("pull", Pull)
      .def("push", Push)
      .def("decay_rare_rows", &KeyedTables::DecayRareRows, WithoutGil())
      .def("cap_squares", &KeyedTables::CapSquares, WithoutGil())
      .def("begin_pass", &KeyedTables::BeginPass, WithoutGil())
      .def("begin_snapshot", &KeyedTables::BeginSnapshot, WithoutGil())
      .def("next_chunk", NextChunk)
      .def("end_snapshot", &KeyedTables::EndSnapshot, WithoutGil())
      .def("clear", &KeyedTables::Clear, WithoutGil())
      .def("load_chunk", &KeyedTables::LoadChunk, WithoutGil())
      .def("hash_of", HashOf)
      .def("keys", ReadRows<int64_t>)
      .def("weights", ReadRows<float>);
}

}  // namespace light
