// The seeded choices that fix a reader's order. Saved positions rely on them never changing.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "reader/plan.h"

namespace light {

// Permutes `items` as a function of the three numbers alone; std::shuffle differs by library.
void Shuffle(std::vector<uint32_t>& items, uint64_t seed, int64_t epoch, int64_t window);

// The splits that one stream reads in one epoch. Lanes get about equally many bytes.
std::vector<uint32_t> SplitsOfStream(const Plan& plan, int64_t epoch, size_t stream);

// Whether a file's n-th request is in the split's share. Any share is spread evenly over the file.
bool InShare(const Split& split, int64_t request);

// Whether a request is in the plan's subset and part, and in this epoch's pass. One without a key
// goes by its row number.
bool IsChosen(const Plan& plan, const Split& split, int64_t epoch, std::string_view key,
              int64_t row);

}  // namespace light
