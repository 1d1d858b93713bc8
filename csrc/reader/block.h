// Consecutive rows of one file, checked but not yet decoded.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "reader/arrow.h"
#include "reader/plan.h"

namespace light {

struct Block;

struct Row {
  const Block* block;
  std::string_view record;  // empty in a table
  int64_t number;           // in its file, from 0
  int64_t offset;           // of the record's frame in the inflated file; in a table, its index
  int64_t request;          // in its file, from 0

  // "part-00017.gz, record 40211 at offset 60316500"
  std::string Place() const;
};

struct Block {
  // Parsers load whole words, so this many bytes after any record can be read.
  static constexpr size_t kSlack = 256;

  const Split* split;
  int64_t file;           // among the stream's splits in this epoch
  bool seekable = false;  // offsets are those of the stored file
  std::vector<Row> rows;
  Buffer bytes;
  std::unique_ptr<ArrowBatch> table;
};

// How errors say where a record is. Records count from 1.
std::string PlaceOfRecord(const Split& split, int64_t number, int64_t offset, bool inflated);

}  // namespace light
