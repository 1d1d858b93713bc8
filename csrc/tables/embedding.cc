#include "tables/embedding.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/scratch.h"
#include "tables/numbering.h"

namespace light {
namespace {

constexpr int64_t kEntriesAtOnce = 2048;  // these and their vectors stay in cache
constexpr int64_t kEntriesPerTask = 8192;
constexpr int64_t kValuesPerEntry = 32;  // of a dense array, which take about as long as an entry

int64_t ExamplesFor(int64_t entries, int64_t examples, int64_t all_entries) {
  return std::max<int64_t>(1, entries * examples / std::max(examples + 1, all_entries));
}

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
std::vector<Overlap> PlanTasks(std::vector<Overlap> overlaps, int threads) {
  int64_t all_entries = 0;
  for (const Overlap& overlap : overlaps) all_entries += overlap.entries;
  std::vector<Overlap> tasks;
  for (Overlap& overlap : overlaps) {
    overlap.shards = CeilDiv(overlap.entries, std::max(kEntriesPerTask, all_entries / threads));
    for (; overlap.shard < overlap.shards; ++overlap.shard) tasks.push_back(overlap);
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](const Overlap& a, const Overlap& b) {
    return a.entries / a.shards > b.entries / b.shards;
  });
  return tasks;
}

// Calls `visit` with the task's entries, a few at a time.
template <typename Visit>
bool ForEntries(const Overlap& task, const std::vector<Bags>& columns, Visit visit) {
  thread_local Entries entries;
  for (const size_t column : task.columns) {
    const Bags& bags = columns[column];
    const int64_t step = ExamplesFor(kEntriesAtOnce, bags.examples, bags.size());
    for (int64_t begin = 0; begin < bags.examples; begin += step) {
      entries.Clear();
      if (!entries.Add(bags, begin, std::min(begin + step, bags.examples))) return false;
      if (task.shards > 1) entries.KeepShard(task.shard, task.shards);
      visit(entries.data(), entries.size());
    }
  }
  return true;
}

// Sorts a task's entries by row, so that each row's sums are made while it is updated.
bool UpdateShare(const Optimizer& optimizer, const VariableGradient& gradient,
                 const Overlap& task) {
  Numbering<uint32_t> rows(std::min(task.entries, task.end - task.begin));
  const std::unique_ptr<Entry[]> all(new Entry[2 * task.entries]);
  std::vector<uint32_t> ends(std::min(task.entries, task.end - task.begin));
  Entry* next = all.get();
  const bool valid = ForEntries(task, gradient.columns, [&](const Entry* entries, int64_t count) {
    rows.Number(
        count, [=](int64_t i) { return entries[i].row; },
        [=, counts = ends.data()](int64_t i, uint32_t number) {
          next[i] = {entries[i].vector, number, entries[i].share};
          ++counts[number];
        });
    next += count;
  });
  if (!valid) return false;
  std::exclusive_scan(ends.begin(), ends.begin() + rows.count(), ends.begin(), 0u);
  for (const Entry* entry = all.get(); entry != next; ++entry) next[ends[entry->row]++] = *entry;
  const int64_t dim = gradient.columns.front().gathering->dim;
  const GroupedEntries grouped{rows.count(), dim, rows.values(), ends.data(), next};
  LIGHT_SIMD(UpdateGroupedRows)(optimizer, gradient.state, grouped);
  return true;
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

int64_t Gather(const std::vector<const float*>& tables, const std::vector<Bags>& columns,
               const Threads& threads) {
  const Bags& first = columns.front();
  int64_t gathered = 0, copied = 0;
  for (const Bags& bags : columns) (bags.gathering ? gathered : copied) += bags.size();
  const int64_t work = gathered + copied / kValuesPerEntry;
  const int64_t step = ExamplesFor(kEntriesPerTask, first.examples, work);
  std::atomic<int64_t> invalid = -1;
  threads.run(CeilDiv(first.examples, step), [&](int64_t task) {
    const int64_t begin = task * step, end = std::min(begin + step, first.examples);
    const bool only_copies = copied == first.examples * first.vector_step;
    std::fill_n(first.vectors + begin * first.vector_step,
                only_copies ? 0 : (end - begin) * first.vector_step, 0.f);
    thread_local Entries entries;
    for (size_t i = 0; i < columns.size(); ++i) {
      const Bags& bags = columns[i];
      for (int64_t row = begin; row < end && !bags.gathering; ++row) {
        std::copy_n(tables[i] + row * bags.length, bags.length,
                    bags.vectors + row * bags.vector_step);
      }
      if (!bags.gathering) continue;
      entries.Clear();
      if (!entries.Add(bags, begin, end)) invalid = i;
      LIGHT_SIMD(AddFromRows)(entries.data(), entries.size(), tables[i], bags.gathering->dim);
    }
  });
  return invalid;
}

bool MergeRows(int64_t dim, const std::vector<Bags>& columns, const Threads& threads,
               const std::function<void(int64_t, const MergedRows&)>& take) {
  const std::vector<Overlap> tasks = PlanTasks(FindOverlaps(columns), threads.count);
  std::atomic<bool> valid = true;
  threads.run(tasks.size(), [&](int64_t index) {
    const Overlap& task = tasks[index];
    const int64_t most = std::min(task.entries, task.end - task.begin);
    Numbering<uint32_t> rows(most);
    const Scratch sums(most * dim);
    const auto add = [&](Entry* entries, int64_t count) {
      const int64_t known = rows.count();
      rows.Number(
          count, [=](int64_t i) { return entries[i].row; },
          [=](int64_t i, uint32_t number) { entries[i].row = number; });
      std::fill(sums.data() + known * dim, sums.data() + rows.count() * dim, 0.f);
      LIGHT_SIMD(AddToRows)(entries, count, sums.data(), dim);
    };
    if (!ForEntries(task, columns, add)) valid = false;
    take(index, {rows.count(), dim, rows.values(), sums.data()});
  });
  return valid;
}

bool ApplyGradients(const Optimizer& optimizer, const std::vector<VariableGradient>& gradients,
                    const Threads& threads) {
  constexpr int64_t kValuesPerTask = 1 << 15;
  std::atomic<bool> valid = true;
  const auto apply = [&](const VariableGradient& gradient, const Threads& lent) {
    lent.run(CeilDiv(gradient.size, kValuesPerTask), [&](int64_t task) {
      const int64_t at = task * kValuesPerTask,
                    count = std::min(kValuesPerTask, gradient.size - at);
      LIGHT_SIMD(UpdateValues)(optimizer, gradient.state.At(at), gradient.dense + at, count);
    });
    if (gradient.columns.empty()) return;
    const std::vector<Overlap> tasks = PlanTasks(FindOverlaps(gradient.columns), lent.count);
    lent.run(tasks.size(), [&](int64_t task) {
      if (!UpdateShare(optimizer, gradient, tasks[task])) valid = false;
    });
  };

  // A variable that is more than one thread's share gets all threads; the others get one each.
  std::vector<std::pair<int64_t, const VariableGradient*>> by_work;
  int64_t all_work = 0;
  for (const VariableGradient& gradient : gradients) {
    int64_t work = gradient.size / kValuesPerEntry;
    for (const Bags& bags : gradient.columns) work += bags.size();
    by_work.emplace_back(work, &gradient);
    all_work += work;
  }
  std::sort(by_work.begin(), by_work.end());
  const Threads alone{1, [](int64_t tasks, const std::function<void(int64_t)>& task) {
                        for (int64_t index = 0; index < tasks; ++index) task(index);
                      }};
  for (; !by_work.empty() && by_work.back().first > all_work / threads.count; by_work.pop_back()) {
    apply(*by_work.back().second, threads);
  }
  threads.run(by_work.size(), [&](int64_t task) { apply(*by_work.rbegin()[task].second, alone); });
  return valid;
}

bool SumRows(int64_t dim, const std::vector<Bags>& columns, const std::vector<int64_t>& tables,
             const Threads& threads, int64_t rows, float* gradient) {
  std::vector<Overlap> overlaps(*std::max_element(tables.begin(), tables.end()) + 1);
  for (size_t column = 0; column < columns.size(); ++column) {
    overlaps[tables[column]].columns.push_back(column);
    overlaps[tables[column]].entries += columns[column].size();
  }
  const std::vector<Overlap> tasks = PlanTasks(std::move(overlaps), threads.count);
  threads.run(CeilDiv(rows, kEntriesPerTask), [&](int64_t task) {
    const int64_t begin = task * kEntriesPerTask;
    std::fill_n(gradient + begin * dim, std::min(kEntriesPerTask, rows - begin) * dim, 0.f);
  });
  std::atomic<bool> valid = true;
  threads.run(tasks.size(), [&](int64_t index) {
    const auto add = [&](Entry* entries, int64_t count) {
      LIGHT_SIMD(AddToRows)(entries, count, gradient, dim);
    };
    if (!ForEntries(tasks[index], columns, add)) valid = false;
  });
  return valid;
}

}  // namespace light
