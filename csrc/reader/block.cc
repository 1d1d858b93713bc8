#include "reader/block.h"

#include <fmt/format.h>

namespace light {

std::string PlaceOfRecord(const Split& split, int64_t number, int64_t offset, bool inflated) {
  return fmt::format("{}, record {} at {}offset {}", split.url, number + 1,
                     inflated ? "inflated " : "", offset);
}

std::string Row::Place() const {
  if (block->table) return fmt::format("{}, row {}", block->split->url, number + 1);
  return PlaceOfRecord(*block->split, number, offset, !block->seekable);
}

}  // namespace light
