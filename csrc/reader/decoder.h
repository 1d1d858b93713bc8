// Reads the cells of a plan's columns out of rows, one tile of rows at a time.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "reader/block.h"
#include "reader/builder.h"

namespace light {

class Decoder {
 public:
  virtual ~Decoder() = default;

  // How many rows fit the processor's cache, so that reading them column by column stays fast.
  virtual size_t tile_rows() const = 0;

  // Makes these rows the tile. The index in a RowError is that of a row in the tile.
  virtual void Load(const Row* const* rows, size_t count) = 0;

  // Gives `builder` the column's cells in the picked rows of the tile. The index in a RowError is
  // that of one of the builder's cells.
  virtual void Decode(size_t column, const std::vector<uint32_t>& picks, Builder& builder) = 0;

  // Whether two rows of the tile store the column alike. Equal cells may be stored differently.
  virtual bool Identical(size_t column, size_t a, size_t b) const = 0;
};

std::unique_ptr<Decoder> MakeExampleDecoder(const std::vector<Column>& columns);
std::unique_ptr<Decoder> MakeArrowDecoder();

}  // namespace light
