#include "reader/stream.h"

#include <pthread.h>

#include "reader/frame.h"
#include "reader/record_cutter.h"
#include "reader/request_filter.h"

namespace light {
namespace {

// Reading the processor clock is a system call, so it is read once for at least so many bytes.
constexpr int64_t kLeastTimedBytes = 256 << 10;

}  // namespace

Stream::Stream(std::shared_ptr<const Plan> plan, size_t index, int64_t epoch, Cursor start,
               Pool& pool)
    : queue_(std::make_shared<FetchQueue>(std::move(plan), index, epoch, start)),
      pool_(pool),
      cursor_(start) {
  // Python counts its references apart, so the queue's own count is only changed by this library.
  // ThreadSanitizer, which does not see into the bindings, would else take its end for a race.
  FetchRequests().Push(std::shared_ptr<FetchQueue>(queue_.get(), [queue = queue_](FetchQueue*) {}));
  thread_ = std::thread(&Stream::Run, this);
}

Stream::~Stream() {
  Cancel();
  thread_.join();
}

void Stream::Cancel() {
  queue_->Cancel();
  items_.Cancel();
}

void Stream::Run() {
  pthread_setname_np(pthread_self(), "light-inflate");
  Stopwatch processor = Stopwatch::Processor();
  int64_t untimed_bytes = 0;
  try {
    try {
      while (true) {
        const FetchQueue::Piece piece = queue_->Take();
        if (const auto* file = std::get_if<FetchQueue::File>(&piece)) {
          const bool timed = (untimed_bytes += file->split->size) >= kLeastTimedBytes;
          if (timed) untimed_bytes = 0;
          ReadFile(*file, timed ? &processor : nullptr);
        } else {
          Add(Counter::kInflate, processor.Lap());
          items_.Push(std::shared_ptr<const Block>());
        }
      }
    } catch (const std::exception&) {
      queue_->Cancel();
      items_.Push(std::current_exception());
    }
  } catch (const Error&) {  // cancelled: nobody is listening
  }
}

void Stream::ReadFile(const FetchQueue::File& file, Stopwatch* processor) {
  RequestFilter filter(queue_->plan(), file);
  std::optional<RecordCutter> cutter;
  if (queue_->plan().source != Source::kTables) cutter.emplace(*queue_, file, pool_);
  while (std::unique_ptr<Block> block = cutter ? cutter->Next() : NextTable(file)) {
    if (processor) Add(Counter::kInflate, processor->Lap());
    filter.Apply(*block, pool_);
    if (processor) Add(Counter::kParse, processor->Lap());
    if (!block->rows.empty()) items_.Push(std::move(block));
  }
}

std::unique_ptr<Block> Stream::NextTable(const FetchQueue::File& file) {
  FetchQueue::Piece piece = queue_->Take();
  if (const auto* error = std::get_if<Error>(&piece)) throw *error;
  auto* table = std::get_if<std::unique_ptr<ArrowBatch>>(&piece);
  if (!table) return nullptr;
  auto block = std::make_unique<Block>(Block{file.split, file.start.file});
  block->table = std::move(*table);
  block->rows.reserve(block->table->rows);
  for (int64_t i = 0; i < block->table->rows; ++i) {
    block->rows.push_back({block.get(), {}, block->table->first_row + i, i});
  }
  return block;
}

const Row* Stream::Peek() {
  if (!has_row() && !done_) {
    block_.reset();
    Item item = items_.Pop();
    if (const auto* error = std::get_if<std::exception_ptr>(&item)) std::rethrow_exception(*error);
    block_ = std::get<0>(std::move(item));
    next_ = 0;
    done_ = !block_;
  }
  return done_ ? nullptr : &block_->rows[next_];
}

bool Stream::Take(std::vector<const Row*>& rows,
                  std::vector<std::shared_ptr<const Block>>& blocks) {
  const bool grouped = !queue_->plan().group_by.empty();
  const Row* row = Peek();
  if (!row) {
    cursor_ = {INT64_MAX};  // so that a restart need not read the last file again
    return false;
  }
  const Row* last;
  do {
    if (blocks.empty() || blocks.back() != block_) blocks.push_back(block_);
    rows.push_back(last = row);
    ++next_;
    row = grouped ? Peek() : nullptr;
  } while (row && row->request == last->request && row->block->file == last->block->file);
  const int64_t end = last->offset + last->record.size() + frame::kOverhead;
  cursor_ = {last->block->file, last->number + 1, last->request + 1,
             last->block->seekable ? end : 0};
  return true;
}

void Stream::NextEpoch() {
  done_ = false;
  cursor_ = {};
}

}  // namespace light
