// Cuts one TFRecord file into blocks of checked records.
#pragma once

#include <memory>
#include <string>

#include "reader/block.h"
#include "reader/fetch_queue.h"
#include "reader/inflated_file.h"

namespace light {

class RecordCutter {
 public:
  RecordCutter(FetchQueue& queue, const FetchQueue::File& file, Pool& pool);

  // Null at the end. Damage is thrown after the rows before it were returned, unless the plan
  // says to skip it: then it is logged, and reading goes on at the next intact frame.
  std::unique_ptr<Block> Next();

 private:
  // Adds the whole frames of `bytes` to the block and returns what is left.
  std::string_view Cut(std::string_view bytes, Block& block);
  void Finish();
  void Damaged(const std::string& cause);
  void ReportLoss(const std::string& extent);

  FetchQueue& queue_;
  const Plan& plan_;
  const FetchQueue::File file_;
  Pool& pool_;
  InflatedFile bytes_;

  std::string carry_;  // the start of a frame that the last block did not hold whole
  size_t wanted_ = 0;  // that frame's size
  int64_t offset_;     // of the next frame
  int64_t number_;     // of the next record
  bool ended_ = false;
  std::string damage_;  // set from where damage begins until the next intact frame
  int64_t damage_offset_ = 0;
};

}  // namespace light
