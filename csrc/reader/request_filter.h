// Numbers the requests of one file, and keeps the rows that this reader is to see.
#pragma once

#include <optional>
#include <string>

#include "reader/block.h"
#include "reader/feature_locator.h"
#include "reader/fetch_queue.h"

namespace light {

class RequestFilter {
 public:
  RequestFilter(const Plan& plan, const FetchQueue::File& file);

  // Call it with the file's blocks in order.
  void Apply(Block& block, Pool& pool);

 private:
  std::string_view KeyOf(const Row& row) const;

  const Plan& plan_;
  const FetchQueue::File file_;
  std::optional<FeatureLocator> locator_;
  int64_t request_;        // the current one
  int64_t first_row_ = 0;  // of that request
  std::string key_;
  bool wanted_ = false;
};

}  // namespace light
