#include "core/feed.h"

#include "core/schedule.h"

namespace light {

Feed::Feed(std::shared_ptr<const Plan> plan, size_t lane, int64_t epoch, Cursor start)
    : plan_(std::move(plan)),
      lane_(lane),
      epoch_(epoch),
      next_(start),
      splits_(SplitsOfLane(*plan_, epoch, lane)),
      empty_(plan_->buffers),
      // Marks between files queue too. Tables bring their own memory, so only this bounds them.
      pieces_(plan_->source == Source::kTables ? plan_->buffers : 4 * plan_->buffers) {
  if (plan_->source == Source::kTables) return;
  const auto pool = std::make_shared<Pool>();
  for (int64_t i = 0; i < plan_->buffers; ++i) {
    empty_.Push(buffers_.emplace_back(pool->Take(plan_->buffer_size)).data());
  }
}

std::optional<Feed::File> Feed::NextFile() {
  while (plan_->epochs < 0 || epoch_ < plan_->epochs) {
    if (size_t(next_.file) < splits_.size()) {
      const File file{&plan_->splits[splits_[next_.file]], next_};
      next_ = {next_.file + 1};
      Put(file);
      return file;
    }
    Put(EndOfEpoch{});
    splits_ = SplitsOfLane(*plan_, ++epoch_, lane_);
    next_ = {};
  }
  return std::nullopt;
}

Feed::Bytes Feed::Acquire() { return {empty_.Pop(), size_t(plan_->buffer_size)}; }

void Feed::Warn(std::string message) {
  Errands().Push(Warning{std::move(message), logged_});
  logged_->Pop();
}

void Feed::Cancel() {
  pieces_.Cancel();
  empty_.Cancel();
  logged_->Cancel();
}

Channel<Errand>& Errands() {
  static auto* errands = new Channel<Errand>(SIZE_MAX);  // threads may still wait on it at exit
  return *errands;
}

}  // namespace light
