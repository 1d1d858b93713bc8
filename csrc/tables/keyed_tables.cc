#include "tables/keyed_tables.h"

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <numeric>

#include "base/bytes.h"
#include "base/error.h"
#include "tables/numbering.h"

namespace light {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;  // a push waits while so many are copied
constexpr int64_t kMostBytesAside = 32 << 20;

// A snapshot's chunk is these bytes, followed by rows.
struct ChunkHeader {
  uint32_t part, width;
  TableTime time;
};

struct Registry {
  std::mutex mutex;
  std::map<int64_t, std::weak_ptr<KeyedTables>> by_id;
  int64_t last_id = 0;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;  // outlives tables that are freed at exit
  return *registry;
}

// Runs `task` for each table, the largest first, and throws here what it threw on another thread.
void ForEachTable(const std::vector<int64_t>& work, const Threads& threads,
                  const std::function<void(int64_t)>& task) {
  std::vector<int64_t> order(work.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return work[a] > work[b]; });
  std::vector<std::exception_ptr> errors(work.size());
  threads.run(order.size(), [&](int64_t index) {
    try {
      if (work[order[index]]) task(order[index]);
    } catch (...) {
      errors[index] = std::current_exception();
    }
  });
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

// So that a key is not dropped from all tables in the same step.
uint32_t SeedOf(int64_t table, uint32_t seed) { return seed + uint32_t(table) * 0x85ebca6bu; }

}  // namespace

std::shared_ptr<KeyedTables> KeyedTables::Make(std::vector<TableConfig> configs, int64_t dim) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto tables = std::make_shared<KeyedTables>(std::move(configs), dim, ++registry.last_id);
  registry.by_id[tables->id()] = tables;
  return tables;
}

std::shared_ptr<KeyedTables> KeyedTables::WithId(int64_t id) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_id.find(id);
  if (auto tables = found == registry.by_id.end() ? nullptr : found->second.lock()) return tables;
  throw Error(Code::kNotFound, "This graph's keyed tables are gone, or belong to another process.");
}

KeyedTables::KeyedTables(std::vector<TableConfig> configs, int64_t dim, int64_t id)
    : configs_(std::move(configs)), dim_(dim), id_(id) {
  SetOptimizer(1, 0);
}

KeyedTables::~KeyedTables() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().by_id.erase(id_);
}

std::vector<std::pair<int64_t, int64_t>> KeyedTables::RowsAndBytes() const {
  const std::shared_lock lock(mutex_);
  std::vector<std::pair<int64_t, int64_t>> sizes;
  for (const KeyedTable& table : tables_) {
    sizes.emplace_back(table.rows.size(), table.rows.bytes() + table.waiting.bytes());
  }
  return sizes;
}

void KeyedTables::SetOptimizer(int64_t copies, float familiar) {
  const Lock lock = LockWithoutSnapshot();
  if (copies == copies_) return;
  for (const KeyedTable& table : tables_) {
    if (table.rows.size()) throw Error(Code::kInvalidArgument, "The rows have another optimizer.");
  }
  copies_ = copies;
  tables_.clear();
  for (const TableConfig& config : configs_) {
    tables_.emplace_back(config, RowFormat{dim_, copies, familiar});
  }
}

void KeyedTables::ResetOptimizer(int64_t copies) {
  const Lock lock = LockWithoutSnapshot();
  std::deque<KeyedTable> fresh;
  for (const KeyedTable& old : tables_) {
    KeyedTable& table = fresh.emplace_back(configs_[fresh.size()], RowFormat{dim_, copies});
    table.time = old.time, table.start = old.start;
    for (uint32_t row = 0; row < old.rows.end(); ++row) {
      if (old.rows.header(row).key < 0) continue;
      const uint32_t place = table.rows.Add(old.rows.header(row));
      std::copy_n(old.rows.floats(row), dim_, table.rows.floats(place));
    }
  }
  tables_.swap(fresh), copies_ = copies;
}

void KeyedTables::SetStart(const RowStart& start) {
  const Lock lock(mutex_);
  for (KeyedTable& table : tables_) table.start = start;
}

void KeyedTables::Pull(const std::vector<KeyColumn>& columns, const uint32_t* seed,
                       const Threads& threads, int64_t* sizes,
                       const std::function<PulledRows(int64_t)>& allocate) const {
  std::vector<std::vector<KeyColumn>> own(count());
  std::vector<int64_t> work(count());
  for (const KeyColumn& column : columns) {
    own.at(column.table).push_back(column);
    work[column.table] += column.size;
  }
  std::vector<std::vector<int64_t>> distinct(count());
  std::fill_n(sizes, count(), 0);
  ForEachTable(work, threads, [&](int64_t table) {
    Numbering<int64_t> numbering(work[table]);
    for (const KeyColumn& column : own[table]) {
      numbering.Number(
          column.size, [keys = column.keys](int64_t i) { return keys[i]; },
          [places = column.places](int64_t i, uint32_t number) { places[i] = number; });
    }
    sizes[table] = numbering.count();
    distinct[table].assign(numbering.values(), numbering.values() + numbering.count());
  });

  std::vector<int64_t> starts(count());
  std::exclusive_scan(sizes, sizes + count(), starts.begin(), int64_t{1});
  const PulledRows block = allocate(starts.back() + sizes[count() - 1]);
  block.keys[0] = -1, block.times[0] = 0, block.found[0] = kNoRow;
  std::fill_n(block.weights, dim_, 0.f);
  const std::shared_lock lock(mutex_);
  ForEachTable({sizes, sizes + count()}, threads, [&](int64_t table) {
    const int64_t start = starts[table], size = sizes[table];
    const uint32_t own_seed = seed ? SeedOf(table, *seed) : 0;
    std::vector<char> present(size);
    std::copy_n(distinct[table].data(), size, block.keys + start);
    tables_[table].Pull(block.keys + start, size, seed ? &own_seed : nullptr,
                        block.weights + start * dim_, block.found + start, present.data());
    int32_t* const times = block.times + start;
    std::fill_n(times, size, 0);
    for (const KeyColumn& column : own[table]) {
      for (int64_t *place = column.places, *end = place + column.size; place != end; ++place) {
        ++times[*place];
        *place = (start + *place) | (present[*place] - int64_t{1});
      }
    }
  });
  ++sizes[0];
}

void KeyedTables::Push(const PushedRows& pushed, uint32_t seed, const Optimizer& optimizer,
                       const Threads& threads) {
  std::vector<int64_t> starts(pushed.blocks * count()), work(count());
  std::exclusive_scan(pushed.sizes, pushed.sizes + starts.size(), starts.begin(), int64_t{0});
  for (size_t run = 0; run < starts.size(); ++run) work[run % count()] += pushed.sizes[run];
  Lock lock(mutex_);
  if (copies_ != int64_t(optimizer.rule)) {
    throw Error(Code::kInvalidArgument, "The rows have another optimizer.");
  }
  snapshot_moved_.wait(lock, [&] { return !snapshot_open_ || BytesAside() < kMostBytesAside; });
  ForEachTable(work, threads, [&](int64_t table) {
    PushTable(table, pushed, starts, SeedOf(table, seed), optimizer);
  });
}

void KeyedTables::PushTable(int64_t table, const PushedRows& pushed,
                            const std::vector<int64_t>& starts, uint32_t seed,
                            const Optimizer& optimizer) {
  if (pushed.blocks == 1) {
    const int64_t start = starts[table];
    return tables_[table].Push(pushed.keys + start, pushed.found ? pushed.found + start : nullptr,
                               pushed.times + start, pushed.gradients + start * dim_,
                               pushed.sizes[table], seed, optimizer);
  }
  int64_t most = 0;
  for (size_t run = table; run < starts.size(); run += count()) most += pushed.sizes[run];
  Numbering<int64_t> distinct(most);
  std::vector<int32_t> times(most);
  std::vector<float> sums(most * dim_);
  std::vector<Entry> entries;
  entries.reserve(most);
  for (size_t run = table; run < starts.size(); run += count()) {
    const int64_t start = starts[run];
    distinct.Number(
        pushed.sizes[run], [&](int64_t i) { return pushed.keys[start + i]; },
        [&](int64_t i, uint32_t number) {
          times[number] += pushed.times[start + i];
          entries.push_back({const_cast<float*>(pushed.gradients) + (start + i) * dim_, number, 1});
        });
  }
  LIGHT_SIMD(AddToRows)(entries.data(), entries.size(), sums.data(), dim_);
  tables_[table].Push(distinct.values(), nullptr, times.data(), sums.data(), distinct.count(), seed,
                      optimizer);
}

void KeyedTables::DecayRareRows() {
  ChangeTimes([](TableTime& time) { ++time.clock.decays; });
}

void KeyedTables::CapSquares() {
  ChangeTimes([](TableTime& time) { ++time.clock.caps; });
}

void KeyedTables::BeginPass() {
  ChangeTimes([](TableTime& time) { ++time.passes; });
}

void KeyedTables::ChangeTimes(const std::function<void(TableTime&)>& change) {
  const Lock lock(mutex_);
  for (KeyedTable& table : tables_) change(table.time);
}

void KeyedTables::BeginSnapshot() {
  const Lock lock = LockWithoutSnapshot();
  snapshot_open_ = true;
  next_part_ = 0;
  snapshot_times_.clear();
  for (const KeyedTable& table : tables_) snapshot_times_.push_back(table.time);
  for (size_t part = 0; part < 2 * tables_.size(); ++part) Part(part).BeginSnapshot();
}

// The shared lock keeps pushes out, and pulls never look at a snapshot's state.
bool KeyedTables::NextChunk(std::string& chunk) {
  const std::shared_lock lock(mutex_);
  if (!snapshot_open_ || next_part_ == 2 * tables_.size()) return false;
  size_t part = next_part_;
  if (BytesAside() >= kMostBytesAside / 2) {
    for (size_t other = part; other < 2 * tables_.size(); ++other) {
      if (Part(other).bytes_aside() > Part(part).bytes_aside()) part = other;
    }
  }
  const ChunkHeader header{uint32_t(part), uint32_t(Part(part).width()), snapshot_times_[part / 2]};
  chunk.assign(reinterpret_cast<const char*>(&header), sizeof header);
  Part(part).TakeRowsAside(chunk);
  if (part == next_part_ && !Part(part).TakeNextRows(kChunkBytes, chunk)) {
    Part(next_part_++).EndSnapshot();
  }
  snapshot_moved_.notify_all();
  return true;
}

void KeyedTables::EndSnapshot() {
  const Lock lock(mutex_);
  for (size_t part = 0; part < 2 * tables_.size(); ++part) Part(part).EndSnapshot();
  snapshot_open_ = false;
  snapshot_moved_.notify_all();
}

void KeyedTables::Clear() {
  const Lock lock = LockWithoutSnapshot();
  for (KeyedTable& table : tables_) {
    table.rows.Clear();
    table.waiting.Clear();
    table.time = {};
  }
}

void KeyedTables::LoadChunk(std::string_view chunk) {
  const Lock lock = LockWithoutSnapshot();
  const Error misfit(Code::kDataLoss, "The stored rows do not fit these tables.");
  if (chunk.size() < sizeof(ChunkHeader)) throw misfit;
  const auto header = Load<ChunkHeader>(chunk.data());
  chunk.remove_prefix(sizeof header);
  if (header.part >= 2 * tables_.size()) throw misfit;
  KeyedRows& rows = Part(header.part);
  if (header.width != rows.width() || chunk.size() % rows.record_bytes()) throw misfit;
  tables_[header.part / 2].time = header.time;
  rows.Load(chunk.data(), chunk.size() / rows.record_bytes());
  tables_[header.part / 2].EvictIfFull();
}

PerfectHash KeyedTables::HashOf(int64_t table) const {
  const std::shared_lock lock(mutex_);
  return BuildPerfectHash(tables_.at(table).rows);
}

void KeyedTables::ReadRows(int64_t index, const uint32_t* rows, int64_t count, int64_t* keys,
                           float* weights) const {
  constexpr int64_t kAhead = 16;
  const std::shared_lock lock(mutex_);
  const KeyedTable& table = tables_.at(index);
  const uint32_t end = table.rows.end();
  for (int64_t i = 0; i < count; ++i) {
    if (i + kAhead < count && rows[i + kAhead] < end) {
      __builtin_prefetch(&table.rows.header(rows[i + kAhead]));
      if (weights) __builtin_prefetch(table.rows.floats(rows[i + kAhead]));
    }
    if (keys) keys[i] = rows[i] < end ? table.rows.header(rows[i]).key : kNoKey;
    if (weights && rows[i] < end) table.ReadWeights(rows[i], weights + i * dim_);
    if (weights && rows[i] >= end) std::fill_n(weights + i * dim_, dim_, 0.f);
  }
}

KeyedTables::Lock KeyedTables::LockWithoutSnapshot() {
  Lock lock(mutex_);
  snapshot_moved_.wait(lock, [&] { return !snapshot_open_; });
  return lock;
}

KeyedRows& KeyedTables::Part(size_t index) {
  return index % 2 ? tables_[index / 2].waiting : tables_[index / 2].rows;
}

int64_t KeyedTables::BytesAside() {
  int64_t bytes = 0;
  for (size_t part = 0; part < 2 * tables_.size(); ++part) bytes += Part(part).bytes_aside();
  return bytes;
}

}  // namespace light
