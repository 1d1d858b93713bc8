// Where a Python fetch thread meets a lane: it fills one buffer while the lane empties the other.
// Core never calls Python, so no native thread ever waits for the GIL.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <variant>

#include "reader/arrow.h"
#include "base/buffer.h"
#include "base/channel.h"
#include "reader/plan.h"
#include "reader/position.h"

namespace light {

class Feed {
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
  struct Spent {  // follows the last bytes of a buffer
    char* buffer;
  };
  struct EndOfFile {};
  struct EndOfEpoch {};
  // An epoch is (File, Bytes or Table..., EndOfFile or Error)..., EndOfEpoch.
  using Piece =
      std::variant<File, Bytes, Spent, std::unique_ptr<Table>, EndOfFile, Error, EndOfEpoch>;

  Feed(std::shared_ptr<const Plan> plan, size_t lane, int64_t epoch, Cursor start);

  // For the fetch thread. After Cancel, these throw.
  std::optional<File> NextFile();
  Bytes Room();  // what is left of the buffer being filled; waits for another if nothing is
  void Commit(size_t size);  // hands on its first bytes, so the lane need not wait for all
  void Put(Piece piece) { pieces_.Push(std::move(piece)); }
  bool cancelled() const { return pieces_.cancelled(); }
  const Plan& plan() const { return *plan_; }

  // For the lane.
  Piece Take();                    // never Spent; ends the use of earlier Bytes
  void Warn(std::string message);  // returns once it is logged
  void Cancel();

 private:
  const std::shared_ptr<const Plan> plan_;
  const size_t lane_;
  int64_t epoch_;
  Cursor next_;
  std::vector<uint32_t> splits_;

  const std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
  std::vector<Buffer> buffers_;
  Bytes room_{};
  bool was_ahead_ = false;             // the fetch thread has had to wait for a buffer
  std::atomic<bool> ran_dry_ = false;  // and the lane for bytes
  Channel<char*> empty_;
  Channel<Piece> pieces_;
  const std::shared_ptr<Channel<bool>> logged_ = std::make_shared<Channel<bool>>(1);
};

struct Warning {
  std::string message;
  std::shared_ptr<Channel<bool>> logged;
};

// What core asks of Python: a thread for each new feed, and a log line for each warning.
using Errand = std::variant<std::shared_ptr<Feed>, Warning>;
Channel<Errand>& Errands();

}  // namespace light
