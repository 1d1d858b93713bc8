#include "reader/feed.h"

#include "reader/schedule.h"

namespace light {
namespace {

constexpr size_t kPiecesOfBuffer = 64;  // with the marks between small files

}  // namespace

Feed::Feed(std::shared_ptr<const Plan> plan, size_t lane, int64_t epoch, Cursor start)
    : plan_(std::move(plan)),
      lane_(lane),
      epoch_(epoch),
      next_(start),
      splits_(SplitsOfLane(*plan_, epoch, lane)),
      empty_(plan_->most_buffers),
      // Tables bring their own memory, so only this bounds them.
      pieces_((plan_->source == Source::kTables ? 1 : kPiecesOfBuffer) * plan_->most_buffers) {}

std::optional<Feed::File> Feed::NextFile() {
  while (plan_->epochs < 0 || epoch_ < plan_->epochs) {
    if (size_t(next_.file) < splits_.size()) {
      const File file{&plan_->splits[splits_[next_.file]], next_, epoch_};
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

// If the fetch thread and the lane have each had to wait for the other, the store is fast enough
// but stalls for longer than the buffers last. Only then does one more buffer help.
Feed::Bytes Feed::Room() {
  if (room_.size) return room_;
  const int64_t held = buffers_.size();
  bool grow = held < plan_->buffers;
  if (!grow && !empty_.ready()) {
    grow = ran_dry_.exchange(false) && was_ahead_ && held < plan_->most_buffers;
    was_ahead_ = true;
  }
  const size_t size = plan_->buffer_size;
  return room_ = {grow ? buffers_.emplace_back(pool_->Take(size)).data() : empty_.Pop(), size};
}

void Feed::Commit(size_t size) {
  Put(Bytes{room_.data, size});
  room_ = {room_.data + size, room_.size - size};
  if (!room_.size) Put(Spent{room_.data - plan_->buffer_size});
}

Feed::Piece Feed::Take() {
  while (true) {
    if (!pieces_.ready()) ran_dry_ = true;
    Piece piece = pieces_.Pop();
    const auto* spent = std::get_if<Spent>(&piece);
    if (!spent) return piece;
    empty_.Push(spent->buffer);
  }
}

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
