#include "tables/embedding.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/scratch.h"

namespace light {
namespace {

constexpr int64_t kEntriesAtOnce = 2048;  // these and their vectors stay in cache
constexpr int64_t kEntriesPerTask = 8192;

int64_t ExamplesFor(int64_t entries, int64_t examples, int64_t all_entries) {
  return std::max<int64_t>(1, entries * examples / std::max(examples + 1, all_entries));
}

// Numbers rows in the order in which they first appear.
class RowNumbers {
 public:
  explicit RowNumbers(int64_t most) : rows_(most + 2) {
    while ((int64_t{1} << (32 - shift_)) < 4 * most && shift_ > 0) --shift_;
    slots_.resize(int64_t{1} << (32 - shift_));
  }

  // Replaces each entry's row by its number.
  void Renumber(Entry* entries, int64_t size) {
    uint32_t *const slots = slots_.data(), *const rows = rows_.data(), count = count_;
    const uint32_t mask = slots_.size() - 1, shift = shift_;
    for (int64_t i = 0; i < size; ++i) {
      const uint32_t row = entries[i].row;
      rows[0] = row;  // so an empty slot ends the search as a match does, with no second branch
      uint32_t slot = row * 0x9e3779b1u >> shift;
      while (rows[slots[slot]] != row) slot = (slot + 1) & mask;
      const uint32_t fresh = slots[slot] == 0;
      rows[count + 1] = row;
      count += fresh;
      slots[slot] |= count & -fresh;
      entries[i].row = slots[slot] - 1;
    }
    count_ = count;
  }

  int64_t count() const { return count_; }
  const uint32_t* rows() const { return rows_.data() + 1; }

 private:
  std::vector<uint32_t> slots_;  // indices into rows_, or 0
  std::vector<uint32_t> rows_;
  uint32_t count_ = 0, shift_ = 28;
};

// Columns that may name the same rows, and which share of those rows one task merges.
struct Overlap {
  std::vector<size_t> columns;
  int64_t begin, end, entries;
  uint32_t shard, shards;
};

std::vector<Overlap> FindOverlaps(const std::vector<Bags>& columns) {
  std::vector<size_t> order(columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return columns[a].offset < columns[b].offset; });
  std::vector<Overlap> overlaps;
  for (const size_t index : order) {
    const Bags& bags = columns[index];
    if (overlaps.empty() || bags.offset >= overlaps.back().end) {
      overlaps.push_back({{}, bags.offset, 0, 0, 0, 1});
    }
    Overlap& overlap = overlaps.back();
    overlap.columns.push_back(index);
    overlap.end = std::max(overlap.end, bags.offset + bags.buckets);
    overlap.entries += bags.size();
  }
  return overlaps;
}

// Every shard reads all ids of its overlap, so one is only split to keep all threads busy.
std::vector<Overlap> PlanTasks(const std::vector<Bags>& columns, int threads) {
  int64_t all_entries = 0;
  for (const Bags& bags : columns) all_entries += bags.size();
  std::vector<Overlap> tasks;
  for (Overlap& overlap : FindOverlaps(columns)) {
    overlap.shards = CeilDiv(overlap.entries, std::max(kEntriesPerTask, all_entries / threads));
    for (; overlap.shard < overlap.shards; ++overlap.shard) tasks.push_back(overlap);
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](const Overlap& a, const Overlap& b) {
    return a.entries / a.shards > b.entries / b.shards;
  });
  return tasks;
}

}  // namespace

bool Lookup(const float* table, int64_t dim, const std::vector<Bags>& columns,
            const Threads& threads) {
  const Bags& first = columns.front();
  int64_t all_entries = 0;
  for (const Bags& bags : columns) all_entries += bags.size();
  const int64_t step = ExamplesFor(kEntriesPerTask, first.examples, all_entries);
  std::atomic<bool> valid = true;
  threads.run(CeilDiv(first.examples, step), [&](int64_t task) {
    const int64_t begin = task * step, end = std::min(begin + step, first.examples);
    thread_local Entries entries;
    entries.Clear();
    for (const Bags& bags : columns) {
      if (!entries.Add(bags, begin, end)) valid = false;
    }
    std::fill_n(first.vectors + begin * first.vector_step, (end - begin) * first.vector_step, 0.f);
    LIGHT_SIMD(AddFromRows)(entries.data(), entries.size(), table, dim);
  });
  return valid;
}

bool MergeRows(int64_t dim, const std::vector<Bags>& columns, const Threads& threads,
               const std::function<void(int64_t, const MergedRows&)>& take) {
  const std::vector<Overlap> tasks = PlanTasks(columns, threads.count);
  std::atomic<bool> valid = true;
  threads.run(tasks.size(), [&](int64_t index) {
    const Overlap& task = tasks[index];
    const int64_t most = std::min(task.entries, task.end - task.begin);
    RowNumbers numbers(most);
    const Scratch sums(most * dim);
    thread_local Entries entries;
    for (const size_t column : task.columns) {
      const Bags& bags = columns[column];
      const int64_t step = ExamplesFor(kEntriesAtOnce, bags.examples, bags.size());
      for (int64_t begin = 0; begin < bags.examples; begin += step) {
        entries.Clear();
        if (!entries.Add(bags, begin, std::min(begin + step, bags.examples))) valid = false;
        if (task.shards > 1) entries.KeepShard(task.shard, task.shards);
        const int64_t known = numbers.count();
        numbers.Renumber(entries.data(), entries.size());
        std::fill(sums.data() + known * dim, sums.data() + numbers.count() * dim, 0.f);
        LIGHT_SIMD(AddToRows)(entries.data(), entries.size(), sums.data(), dim);
      }
    }
    take(index, {numbers.count(), dim, numbers.rows(), sums.data()});
  });
  return valid;
}

}  // namespace light
