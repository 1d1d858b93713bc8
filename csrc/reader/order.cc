#include "reader/order.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>
#include <utility>

#include "reader/schedule.h"

namespace light {
namespace {

// Without shuffling, a window only limits how many rows a restored reader reads again.
constexpr size_t kUnshuffledWindowRows = 128;

}  // namespace

Order::Order(std::shared_ptr<const Plan> plan, const Position& start, Pool& pool)
    : plan_(std::move(plan)),
      window_rows_(plan_->shuffle_buffer ? plan_->shuffle_buffer : kUnshuffledWindowRows),
      current_(std::make_shared<Window>()) {
  for (int64_t i = 0; i < plan_->streams; ++i) {
    streams_.push_back(std::make_unique<Stream>(plan_, i, start.epoch, start.cursors[i], pool));
  }
  Open(start);
}

void Order::Cancel() {
  for (const auto& stream : streams_) stream->Cancel();
}

void Order::Open(Position start) {
  filling_.reset();
  if (plan_->epochs >= 0 && start.epoch >= plan_->epochs) return;
  filling_ = std::make_shared<Window>();
  filling_->start = std::move(start);
  filling_->parts.resize(streams_.size());
  for (Window::Part& part : filling_->parts) {
    part.rows.reserve(kUnshuffledWindowRows);
    part.ends.reserve(kUnshuffledWindowRows);
  }
}

// Takes one request from each stream that has one. A restored window takes what it held before.
void Order::FillRound() {
  Window& window = *filling_;
  const std::vector<int64_t>& quota = window.start.taken;
  const size_t before = window.rows;
  bool waiting = false;
  try {
    for (size_t i = 0; i < streams_.size(); ++i) {
      Window::Part& part = window.parts[i];
      const size_t held = part.rows.size();
      if (!quota.empty() && int64_t(part.ends.size()) >= quota[i]) continue;
      if (quota.empty() && !plan_->deterministic && !streams_[i]->ready()) {
        waiting = true;
      } else if (streams_[i]->Take(part.rows, part.blocks)) {
        part.ends.push_back(part.rows.size());
        window.rows += part.rows.size() - held;
      }
    }
  } catch (const std::exception&) {
    window.error = std::current_exception();
  }
  const bool stalled = window.rows == before;
  if (stalled && waiting) std::this_thread::sleep_for(std::chrono::microseconds(200));
  window.full =
      window.error || (stalled && !waiting) || (quota.empty() && window.rows >= window_rows_);
}

// Puts the full window's requests in order and makes it the current one.
void Order::Seal() {
  Window& window = *filling_;
  std::vector<Window::Request> turns;
  size_t total = 0;
  window.start.taken.clear();
  for (const Window::Part& part : window.parts) {
    window.start.taken.push_back(part.ends.size());
    total += part.ends.size();
  }
  turns.reserve(total);
  for (size_t round = 0; turns.size() < total; ++round) {
    for (const Window::Part& part : window.parts) {
      if (round >= part.ends.size()) continue;
      const size_t begin = round ? part.ends[round - 1] : 0;
      turns.push_back({&part.rows[begin], part.ends[round] - begin});
    }
  }
  if (plan_->shuffle_buffer) {
    std::vector<uint32_t> permutation(total);
    std::iota(permutation.begin(), permutation.end(), 0);
    Shuffle(permutation, plan_->seed, window.start.epoch, window.start.window);
    for (const uint32_t index : permutation) window.requests.push_back(turns[index]);
  } else {
    window.requests = std::move(turns);
  }
  // A restored window that could not be filled again has another order, so none of it is used.
  if (window.error && window.start.used) window.requests.clear();
  used_ = window.start.used;
  current_ = std::move(filling_);
}

// Moves on to the next window, which may be empty. Returns false if there is none.
bool Order::Advance() {
  if (current_->error) std::rethrow_exception(std::exchange(current_->error, nullptr));
  if (!filling_) return false;
  while (!filling_->full) FillRound();
  Seal();

  const Position& last = current_->start;
  const bool epoch_over = std::all_of(streams_.begin(), streams_.end(), std::mem_fn(&Stream::done));
  empty_epochs_ = epoch_over && last.window == 0 && current_->rows == 0 ? empty_epochs_ + 1 : 0;
  // One pass may be empty by chance. So many in a row span a whole epoch: the log has no rows.
  if (current_->error || empty_epochs_ >= 2 * plan_->passes - 1) return true;
  Position next{last.version, last.order_id, last.epoch + epoch_over,
                epoch_over ? 0 : last.window + 1};
  for (const auto& stream : streams_) {
    if (epoch_over) stream->NextEpoch();
    next.cursors.push_back(stream->cursor());
  }
  Open(std::move(next));
  return true;
}

std::optional<Selection> Order::Next() {
  const size_t batch_size = plan_->batch_size;
  Selection batch;
  size_t used_after = 0;
  bool more = true;
  while (batch.rows.size() < batch_size) {
    if (used_ >= current_->requests.size()) {
      if (!(more = Advance())) break;
      continue;
    }
    const auto [rows, count] = current_->requests[used_];
    if (!batch.rows.empty() && batch.rows.size() + count > batch_size) break;
    if (batch.windows.empty() || batch.windows.back() != current_)
      batch.windows.push_back(current_);
    for (size_t i = 0; i < count; ++i) batch.rows.push_back(rows[i]);
    batch.request_splits.push_back(batch.rows.size());
    used_after = ++used_;
    // The next window fills as this one empties, so that the streams never stand still.
    if (plan_->shuffle_buffer && filling_ && !filling_->full && used_ % streams_.size() == 0)
      FillRound();
  }
  if (batch.rows.empty() || (!more && plan_->drop_remainder)) return std::nullopt;
  batch.after = batch.windows.back()->start;
  batch.after.used = used_after;
  return batch;
}

}  // namespace light
