// The bytes of one TFRecord file, inflated if need be.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "reader/codecs.h"
#include "reader/fetch_queue.h"

namespace light {

class InflatedFile {
 public:
  // Reads from `queue` up to the file's end. A file entered at an offset is not compressed.
  InflatedFile(FetchQueue& queue, int64_t offset);

  bool compressed() const { return inflater_ != nullptr; }

  // Returns 0 only at the end. `fault()` then says whether that came too early.
  size_t Read(char* out, size_t room);
  const std::string& fault() const { return fault_; }

  // Throws the rest of the file away.
  void Drain();

 private:
  bool Refill();
  std::string_view Peek(size_t size);
  size_t Inflate(char* out, size_t room);
  void BeginMember();
  int64_t consumed() const { return fetched_ - input_.size() - later_.size(); }

  FetchQueue& queue_;
  std::string_view input_, later_;
  std::string joined_;  // holds input_ when that spans buffers; later_ then follows it
  int64_t fetched_;
  bool ended_ = false;

  std::unique_ptr<Inflater> inflater_;
  bool in_member_ = false;
  std::string fault_;
};

}  // namespace light
