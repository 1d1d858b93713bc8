// Turns the rows chosen for a batch into its arrays.
#pragma once

#include <memory>
#include <vector>

#include "base/counters.h"
#include "reader/builder.h"
#include "reader/decoder.h"
#include "reader/order.h"

namespace light {

// One for each decoding thread.
class Assembler {
 public:
  Assembler(const Plan& plan, Pool& pool);

  // Each column's outputs in turn, or the records themselves; then the request splits, if asked.
  std::vector<Output> Assemble(const Selection& selection);

  // The share of its time that goes to hashing.
  double hash_share() const { return hash_share_.value(); }

 private:
  void DecodeTile(const Selection& selection, size_t first_request, size_t end_request);
  void DecodeTimedTile(const Selection& selection, size_t first_request, size_t end_request);
  void CheckShared(size_t column, const Row* const* tile);
  bool DecodeAlike(size_t column, uint32_t a, uint32_t b);
  void CheckAligned(const Selection& selection, const std::vector<int64_t>& columns) const;
  const Row& RowOfCell(const Selection& selection, size_t column, size_t cell) const;

  const Plan& plan_;
  Pool& pool_;
  std::unique_ptr<Decoder> decoder_;
  std::vector<Builder> builders_;
  HashShare hash_share_;
  std::vector<uint32_t> all_rows_, first_rows_;  // of the tile
};

}  // namespace light
