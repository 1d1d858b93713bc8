#include "reader/fetch_queue.h"

#include <pthread.h>

#include <new>

#include "reader/schedule.h"

namespace light {
namespace {

// Pieces that may wait for each buffer. A buffer can hold many small files, each with its marks.
constexpr size_t kPiecesOfBuffer = 64;

// Lets a forked child read. It has none of its parent's threads, but the channel still counts the
// one that waited on it, may be locked, and may hold the parent's requests. The old channel is not
// destroyed, since that would wait for the missing thread.
void RenewFetchRequests() { new (&FetchRequests()) Channel<FetchRequest>(SIZE_MAX); }

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, RenewFetchRequests);

}  // namespace

FetchQueue::FetchQueue(std::shared_ptr<const Plan> plan, size_t stream, int64_t epoch, Cursor start)
    : plan_(std::move(plan)),
      stream_(stream),
      epoch_(epoch),
      next_(start),
      splits_(SplitsOfStream(*plan_, epoch, stream)),
      empty_(plan_->most_buffers),
      // Arrow batches use no buffers, so only this limits their memory.
      pieces_((plan_->source == Source::kTables ? 1 : kPiecesOfBuffer) * plan_->most_buffers) {}

std::optional<FetchQueue::File> FetchQueue::NextFile() {
  while (plan_->epochs < 0 || epoch_ < plan_->epochs) {
    if (size_t(next_.file) < splits_.size()) {
      const File file{&plan_->splits[splits_[next_.file]], next_, epoch_};
      next_ = {next_.file + 1};
      Put(file);
      return file;
    }
    Put(EndOfEpoch{});
    splits_ = SplitsOfStream(*plan_, ++epoch_, stream_);
    next_ = {};
  }
  return std::nullopt;
}

// If the fetch thread and the stream have each had to wait for the other, the store is fast enough
// but stalls for longer than the buffers last. Only then does one more buffer help.
FetchQueue::Bytes FetchQueue::Room() {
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

void FetchQueue::Commit(size_t size) {
  Put(Bytes{room_.data, size});
  room_ = {room_.data + size, room_.size - size};
  if (!room_.size) Put(Spent{room_.data - plan_->buffer_size});
}

FetchQueue::Piece FetchQueue::Take() {
  while (true) {
    if (!pieces_.ready()) ran_dry_ = true;
    Piece piece = pieces_.Pop();
    const auto* spent = std::get_if<Spent>(&piece);
    if (!spent) return piece;
    empty_.Push(spent->buffer);
  }
}

void FetchQueue::Warn(std::string message) {
  FetchRequests().Push(Warning{std::move(message), logged_});
  logged_->Pop();
}

void FetchQueue::Cancel() {
  pieces_.Cancel();
  empty_.Cancel();
  logged_->Cancel();
}

Channel<FetchRequest>& FetchRequests() {
  // Never destroyed, since threads may still wait on it at exit.
  static auto* requests = new Channel<FetchRequest>(SIZE_MAX);
  return *requests;
}

}  // namespace light
