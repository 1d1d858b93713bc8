// One feature's embeddings: a row for each key that training has met often enough.
#pragma once

#include <cstdint>

#include "tables/embedding.h"
#include "tables/keyed_rows.h"

namespace light {

struct TableConfig {
  int64_t min_count = 1;         // meetings in one pass over the log that earn a key its row
  int64_t max_rows = INT32_MAX;  // past this, the least used rows are evicted
  uint32_t threshold = 0;        // of id dropout, as in Bags
};

// A new row's weights lie evenly between two bounds, and depend only on its key and the seed.
struct RowStart {
  float low = 0, high = 0;
  uint64_t seed = 0;
};

// What all tables of a model have in common. A row holds its weights, the squares of its
// gradients, and under Adam their means, each `dim` floats.
struct RowFormat {
  int64_t dim, copies = 1;
  float familiar = 0;  // the squares' mean at which a decay halves a row; also their cap
};

// A table's state, apart from its rows. Checkpoints store these bytes.
struct TableTime {
  uint64_t met = 0;     // keys, with repeats, since the last halving
  Clock clock = {};     // of the rows
  uint32_t passes = 0;  // over the log
};

class KeyedTable {
 public:
  KeyedTable(const TableConfig& config, const RowFormat& format)
      : rows(format.dim * format.copies), waiting(0), config_(config), format_(format) {}

  // Writes the weights of distinct keys, and zeros for those with no row. `present` tells which
  // have one. With a `seed` the call is for training: then a key that the next push will admit is
  // present too, with the weights that it will start with, and id dropout gives zeros for some
  // keys.
  void Pull(const int64_t* keys, int64_t count, const uint32_t* seed, float* weights,
            uint32_t* found, char* present) const;

  // Counts distinct keys as met `times` each, admits, updates and evicts. Skips negative keys.
  // `found` is null, or the rows that `Pull` found, which spares looking for them again.
  void Push(const int64_t* keys, const uint32_t* found, const int32_t* times,
            const float* gradients, int64_t count, uint32_t seed, const Optimizer& optimizer);

  void ReadWeights(uint32_t row, float* weights) const;  // with the decays that it has missed
  void EvictIfFull();

  KeyedRows rows;
  KeyedRows waiting;  // keys that have no row yet. `uses` counts their meetings in one pass.
  TableTime time;
  RowStart start;

 private:
  void Start(int64_t key, float* weights) const;  // over zeros
  void Trim(KeyedRows& all, int64_t most, const KeyedRows::Worth& worth) const;
  bool IsDropped(int64_t key, uint32_t seed) const;
  int64_t Meetings(uint32_t waiting_row) const;
  uint32_t Admit(int64_t key, int64_t times);
  void Touch(uint32_t row, int64_t times);
  void Decay(const float* row, uint8_t decays, int64_t floats, float* out) const;
  float Uses(const RowHeader& header) const;
  int64_t MostWaiting() const;

  TableConfig config_;
  RowFormat format_;
};

}  // namespace light
