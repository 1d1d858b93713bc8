// Decides which rows go into which batch: streams take turns to fill a window, a request at a time,
// and each window is permuted. Nothing here depends on threads, buffers or the batch size.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "reader/position.h"
#include "reader/stream.h"

namespace light {

struct Window {
  struct Request {
    const Row* const* rows;
    size_t count;
  };
  struct Part {  // what one stream gave
    std::vector<const Row*> rows;
    std::vector<uint32_t> ends;  // of its requests
    std::vector<std::shared_ptr<const Block>> blocks;
  };

  Position start;
  std::vector<Part> parts;
  size_t rows = 0;
  bool full = false;
  std::vector<Request> requests;  // once full, in their final order
  std::exception_ptr error;       // what comes after them, if not the next window
};

// The rows of one batch.
struct Selection {
  std::vector<const Row*> rows;
  std::vector<int64_t> request_splits{0};
  std::vector<std::shared_ptr<const Window>> windows;  // they own the rows
  Position after;
};

class Order {
 public:
  Order(std::shared_ptr<const Plan> plan, const Position& start, Pool& pool);

  void Cancel();  // from any thread

  // Empty at the end, and after it has thrown.
  std::optional<Selection> Next();

 private:
  void Open(Position start);
  void FillRound();
  void Seal();
  bool Advance();

  const std::shared_ptr<const Plan> plan_;
  const size_t window_rows_;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::shared_ptr<Window> current_, filling_;  // filling_ is null after the last
  size_t used_ = 0;                            // requests of current_ that were handed out
  int64_t empty_epochs_ = 0;                   // consecutive ones
};

}  // namespace light
