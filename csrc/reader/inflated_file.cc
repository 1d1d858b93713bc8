#include "reader/inflated_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "reader/frame.h"

namespace light {
namespace {

constexpr size_t kHeaderRoom = 1024;  // for a gzip header with a file name and a comment

// A plain file may begin like a compressed one, but then its first frame's checksum gives it away.
Compression Sniff(std::string_view head) {
  if (head.size() < 2 || frame::HasHeader(head)) return Compression::kNone;
  const uint8_t first = head[0], second = head[1];
  if (first == 0x1f && second == 0x8b) return Compression::kGzip;
  const bool zlib = (first & 0x8f) == 8 && (first * 256 + second) % 31 == 0;
  return zlib ? Compression::kZlib : Compression::kNone;
}

}  // namespace

InflatedFile::InflatedFile(FetchQueue& queue, int64_t offset) : queue_(queue), fetched_(offset) {
  const Compression compression = offset ? Compression::kNone : Sniff(Peek(frame::kHeader));
  if (compression != Compression::kNone) inflater_ = Inflater::Make(compression);
}

// Replaces input_, and returns false at the end of the file.
bool InflatedFile::Refill() {
  input_ = std::exchange(later_, {});
  while (input_.empty() && !ended_) {
    const FetchQueue::Piece piece = queue_.Take();
    if (const auto* error = std::get_if<Error>(&piece)) {
      ended_ = true;
      if (error->code != Code::kDataLoss) throw *error;
      fault_ = error->what();
    } else if (const auto* bytes = std::get_if<FetchQueue::Bytes>(&piece)) {
      input_ = {bytes->data, bytes->size};
      fetched_ += bytes->size;
    } else {
      ended_ = true;
    }
  }
  return !input_.empty();
}

// Makes input_ hold `size` bytes, unless the file ends sooner.
std::string_view InflatedFile::Peek(size_t size) {
  if (input_.empty()) Refill();
  if (input_.size() >= size) return input_;
  std::string joined(input_);
  while (joined.size() < size && Refill()) {
    const size_t count = std::min(size - joined.size(), input_.size());
    joined += input_.substr(0, count);
    later_ = input_.substr(count);
  }
  return input_ = joined_ = std::move(joined);
}

size_t InflatedFile::Read(char* out, size_t room) {
  if (inflater_) return Inflate(out, room);
  if (input_.empty()) Refill();
  const size_t count = input_.copy(out, room);
  input_.remove_prefix(count);
  return count;
}

// Zeros between and after members are padding, as gzip itself takes them.
void InflatedFile::BeginMember() {
  do {
    input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
  } while (input_.empty() && Refill());
  in_member_ = !Peek(kHeaderRoom).empty();
  inflater_->Reset();
}

size_t InflatedFile::Inflate(char* out, size_t room) {
  while (in_member_ || fault_.empty()) {
    if (!in_member_) BeginMember();
    if (!in_member_) break;
    const bool starved = input_.empty() && !Refill();
    const Inflater::Progress progress = inflater_->Run(input_, out, room);
    in_member_ = !progress.finished && !progress.fault && (progress.written || !starved);
    if (progress.fault) {
      fault_ = fmt::format("the compressed data is damaged at or before offset {} ({})", consumed(),
                           progress.fault);
    } else if (!in_member_ && !progress.finished) {
      fault_ =
          fmt::format("the file is cut: its compressed data stops short at offset {}", fetched_);
    } else if (!progress.surplus.empty()) {
      std::string rest = progress.surplus + std::string(input_);
      input_ = joined_ = std::move(rest);
    }
    if (progress.written) return progress.written;
  }
  return 0;
}

void InflatedFile::Drain() {
  while (Refill()) {
  }
}

}  // namespace light
