// Columns that core decoded, on their way to pyarrow by Arrow's C Data Interface.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.h"
#include "reader/arrow.h"

namespace light {

struct OwnArray {
  // Marks as null each element whose level is not `present`.
  void SetValidity(const uint8_t* levels, uint8_t present, Pool& pool);

  Array::Type type;
  int64_t length = 0, null_count = 0;
  Buffer validity, offsets, data;
  std::vector<OwnArray> children;  // a list has one
};

// The calling thread's. A fetch thread's pieces are of much the same size from file to file.
Pool& ThreadPool();

// Fills in a record batch that owns the columns. Its memory is freed without Python.
void Export(std::vector<OwnArray> columns, int64_t rows, ArrowSchema& schema, ArrowArray& array);

}  // namespace light
