#include "reader/record_cutter.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "reader/feature_locator.h"
#include "reader/frame.h"

namespace light {
namespace {

constexpr size_t kBlockSize = 512 << 10;

}  // namespace

RecordCutter::RecordCutter(FetchQueue& queue, const FetchQueue::File& file, Pool& pool)
    : queue_(queue),
      plan_(queue.plan()),
      file_(file),
      pool_(pool),
      bytes_(queue, file.start.offset),
      offset_(file.start.offset),
      number_(file.start.offset ? file.start.row : 0) {}

std::unique_ptr<Block> RecordCutter::Next() {
  if (!damage_.empty() && !plan_.skip_corrupt) throw Error(Code::kDataLoss, damage_ + ".");
  if (ended_) return Finish(), nullptr;

  auto block = std::make_unique<Block>(Block{file_.split, file_.start.file, !bytes_.compressed()});
  block->bytes = pool_.Take(std::max(kBlockSize, wanted_ + Block::kSlack));
  char* const data = block->bytes.data();
  const size_t room = block->bytes.capacity() - Block::kSlack;
  size_t size = carry_.copy(data, carry_.size());
  while (size < room && !ended_) {
    const size_t count = bytes_.Read(data + size, room - size);
    size += count;
    ended_ = count == 0;
  }
  carry_ = Cut({data, size}, *block);
  return block;
}

std::string_view RecordCutter::Cut(std::string_view bytes, Block& block) {
  const auto advance = [&](size_t count) { bytes.remove_prefix(count), offset_ += count; };
  const bool check_examples = plan_.skip_corrupt && plan_.only_examples;
  wanted_ = 0;
  while (bytes.size() >= frame::kHeader && (damage_.empty() || plan_.skip_corrupt)) {
    const auto length = Load<uint64_t>(bytes.data());
    if (!frame::HasHeader(bytes)) {
      Damaged(offset_ ? "the record's length fails its checksum"
                      : "this is not a TFRecord file, or its first bytes are damaged");
      advance(1);
      continue;
    }
    if (length > uint64_t(plan_.max_record_size)) {
      Damaged(fmt::format("the record has {} bytes, and max_record_size is {}", length,
                          plan_.max_record_size));
      advance(frame::kHeader);
      continue;
    }
    if (length + frame::kOverhead > bytes.size()) {
      wanted_ = length + frame::kOverhead;
      break;
    }
    const std::string_view record = bytes.substr(frame::kHeader, length);
    if (!frame::Intact(record.data(), length)) {
      Damaged("the record fails its checksum");
    } else if (check_examples && !IsExample(record)) {
      Damaged(kNotAnExample);
    } else {
      if (!damage_.empty()) ReportLoss(fmt::format("{} bytes", offset_ - damage_offset_));
      block.rows.push_back({&block, record, number_, offset_});
    }
    ++number_;
    advance(length + frame::kOverhead);
  }
  return bytes;
}

void RecordCutter::Finish() {
  std::string fault = bytes_.fault();
  if (fault.empty() && !carry_.empty()) {
    fault = offset_ || wanted_ ? "the file is cut: it ends inside this record"
                               : "this is not a TFRecord file, or it is cut";
  }
  if (!fault.empty()) Damaged(fault);
  if (!damage_.empty() && !plan_.skip_corrupt) throw Error(Code::kDataLoss, damage_ + ".");
  if (!damage_.empty()) ReportLoss("the rest of the file");
  bytes_.Drain();
}

void RecordCutter::Damaged(const std::string& cause) {
  if (!damage_.empty()) return;
  damage_ = PlaceOfRecord(*file_.split, number_, offset_, bytes_.compressed()) + ": " + cause;
  damage_offset_ = offset_;
}

void RecordCutter::ReportLoss(const std::string& extent) {
  queue_.Warn(fmt::format("{}. Skipped {}.", std::exchange(damage_, {}), extent));
}

}  // namespace light
