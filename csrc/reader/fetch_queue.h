// Carries files from a Python fetch thread to a stream: the thread fills one buffer while the
// stream empties another. Native code never calls Python, so no native thread ever waits for the
// GIL.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <variant>

#include "base/buffer.h"
#include "base/channel.h"
#include "reader/arrow.h"
#include "reader/plan.h"
#include "reader/position.h"

namespace light {

class FetchQueue {
 public:
  struct File {
    const Split* split;
    Cursor start;
    int64_t epoch;
  };
  struct Bytes {
    char* data;
    size_t size;
  };
  struct Spent {  // follows the last bytes of a buffer, which can then be filled again
    char* buffer;
  };
  struct EndOfFile {};
  struct EndOfEpoch {};
  // An epoch is (File, Bytes or ArrowBatch..., EndOfFile or Error)..., EndOfEpoch.
  using Piece =
      std::variant<File, Bytes, Spent, std::unique_ptr<ArrowBatch>, EndOfFile, Error, EndOfEpoch>;

  FetchQueue(std::shared_ptr<const Plan> plan, size_t stream, int64_t epoch, Cursor start);

  // For the fetch thread. After Cancel, these throw.
  std::optional<File> NextFile();
  Bytes Room();  // what is left of the buffer being filled; waits for another if nothing is
  void Commit(size_t size);  // hands on its first bytes, so the stream need not wait for all
  void Put(Piece piece) { pieces_.Push(std::move(piece)); }
  bool cancelled() const { return pieces_.cancelled(); }
  const Plan& plan() const { return *plan_; }

  // For the stream.
  Piece Take();                    // never Spent; earlier Bytes become invalid
  void Warn(std::string message);  // returns once it is logged
  void Cancel();

 private:
  const std::shared_ptr<const Plan> plan_;
  const size_t stream_;
  int64_t epoch_;
  Cursor next_;
  std::vector<uint32_t> splits_;

  const std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
  std::vector<Buffer> buffers_;
  Bytes room_{};
  bool was_ahead_ = false;             // the fetch thread has waited for an empty buffer
  std::atomic<bool> ran_dry_ = false;  // the stream has waited for bytes
  Channel<char*> empty_;
  Channel<Piece> pieces_;
  const std::shared_ptr<Channel<bool>> logged_ = std::make_shared<Channel<bool>>(1);
};

struct Warning {
  std::string message;
  std::shared_ptr<Channel<bool>> logged;
};

struct InterruptCheck {};

// What native code asks of Python: a fetch thread for a new queue, a log line for a warning, or
// whether a SIGINT means KeyboardInterrupt.
using FetchRequest = std::variant<std::shared_ptr<FetchQueue>, Warning, InterruptCheck>;
Channel<FetchRequest>& FetchRequests();

}  // namespace light
