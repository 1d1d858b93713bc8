#include "reader/stream.h"

#include <pthread.h>

#include "reader/frame.h"
#include "reader/records.h"
#include "reader/requests.h"

namespace light {
namespace {

constexpr int64_t kLeastTimedBytes = 256 << 10;

}  // namespace

Lane::Lane(std::shared_ptr<const Plan> plan, size_t index, int64_t epoch, Cursor start, Pool& pool)
    : feed_(std::make_shared<Feed>(std::move(plan), index, epoch, start)),
      pool_(pool),
      cursor_(start) {
  Errands().Push(feed_);
  thread_ = std::thread(&Lane::Run, this);
}

Lane::~Lane() {
  Cancel();
  thread_.join();
}

void Lane::Cancel() {
  feed_->Cancel();
  items_.Cancel();
}

void Lane::Run() {
  pthread_setname_np(pthread_self(), "light-inflate");
  // Reading this clock is a system call, so tiny files leave their time to a later one's count.
  Stopwatch processor = Stopwatch::Processor();
  int64_t untimed_bytes = 0;
  try {
    try {
      while (true) {
        const Feed::Piece piece = feed_->Take();
        if (const auto* file = std::get_if<Feed::File>(&piece)) {
          const bool timed = (untimed_bytes += file->split->size) >= kLeastTimedBytes;
          if (timed) untimed_bytes = 0;
          ReadFile(*file, timed ? &processor : nullptr);
        } else {
          Add(Counter::kInflate, processor.Lap());
          items_.Push(std::shared_ptr<const Block>());
        }
      }
    } catch (const std::exception&) {
      feed_->Cancel();
      items_.Push(std::current_exception());
    }
  } catch (const Error&) {  // cancelled: nobody is listening
  }
}

void Lane::ReadFile(const Feed::File& file, Stopwatch* processor) {
  RequestFilter filter(feed_->plan(), file);
  std::optional<RecordCutter> cutter;
  if (feed_->plan().source != Source::kTables) cutter.emplace(*feed_, file, pool_);
  while (std::unique_ptr<Block> block = cutter ? cutter->Next() : NextTable(file)) {
    if (processor) Add(Counter::kInflate, processor->Lap());
    filter.Apply(*block, pool_);
    if (processor) Add(Counter::kParse, processor->Lap());
    if (!block->rows.empty()) items_.Push(std::move(block));
  }
}

std::unique_ptr<Block> Lane::NextTable(const Feed::File& file) {
  Feed::Piece piece = feed_->Take();
  if (const auto* error = std::get_if<Error>(&piece)) throw *error;
  auto* table = std::get_if<std::unique_ptr<Table>>(&piece);
  if (!table) return nullptr;
  auto block = std::make_unique<Block>(Block{file.split, file.start.file});
  block->table = std::move(*table);
  block->rows.reserve(block->table->rows);
  for (int64_t i = 0; i < block->table->rows; ++i) {
    block->rows.push_back({block.get(), {}, block->table->first_row + i, i});
  }
  return block;
}

const Row* Lane::Peek() {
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

bool Lane::Take(std::vector<const Row*>& rows, std::vector<std::shared_ptr<const Block>>& blocks) {
  const bool grouped = !feed_->plan().group_by.empty();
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

void Lane::NextEpoch() {
  done_ = false;
  cursor_ = {};
}

}  // namespace light
