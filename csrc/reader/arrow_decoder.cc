// Decodes the rows of Arrow batches.
#include <algorithm>
#include <cstring>

#include "reader/convert.h"
#include "reader/decoder.h"

namespace light {
namespace {

using Type = Array::Type;

unsigned Bit(Type type) { return 1 << int(type); }

// Calls `visit` with a value of the C++ type of the array's elements.
template <typename Visit>
auto WithType(const Array& array, Visit visit) {
  if (array.type == Type::kInt64) return visit(int64_t{});
  if (array.type == Type::kIdHash) return visit(IdHash{});
  if (array.type == Type::kFloat) return visit(float{});
  return array.type == Type::kDouble ? visit(double{}) : visit(std::string_view{});
}

// A null inside a list is a missing value.
void DecodeCell(const Array& array, int64_t index, Builder& builder) {
  if (!array.valid(index)) return builder.Absent();
  const bool list = array.type == Type::kList;
  const Array& items = list ? array.items() : array;
  const int64_t begin = list ? array.offsets[index] : index;
  const int64_t count = list ? array.offsets[index + 1] - begin : 1;
  WithType(items, [&](auto type) {
    using T = decltype(type);
    T* __restrict out = builder.Open<T>(count);
    for (int64_t i = 0; i < count; ++i) out[i] = items.at<T>(begin + i);
    for (int64_t i = 0; items.validity && i < count; ++i) {
      if (!items.valid(begin + i)) out[i] = Missing<T>();
    }
  });
  builder.Close(count);
}

void DecodeSequence(const Array& array, int64_t index, Builder& builder) {
  if (!array.valid(index)) return builder.AbsentSequence();
  for (int64_t entry = array.offsets[index]; entry < array.offsets[index + 1]; ++entry) {
    DecodeCell(array.items(), entry, builder);
  }
  builder.CloseSequence();
}

bool SameRange(const Array& a, int64_t i, const Array& b, int64_t j, int64_t count) {
  if (a.type != b.type) return false;
  for (int64_t k = 0; (a.validity || b.validity) && k < count; ++k) {
    if (a.valid(i + k) != b.valid(j + k)) return false;
  }
  for (int64_t k = 1; a.offsets && k <= count; ++k) {
    if (a.offsets[i + k] - a.offsets[i] != b.offsets[j + k] - b.offsets[j]) return false;
  }
  if (a.type != Type::kList) return a.Bytes(i, i + count) == b.Bytes(j, j + count);
  return SameRange(a.items(), a.offsets[i], b.items(), b.offsets[j],
                   a.offsets[i + count] - a.offsets[i]);
}

class ArrowDecoder final : public Decoder {
 public:
  // A column is contiguous, so the processor prefetches it, and tiles can be large.
  size_t tile_rows() const override { return 1024; }

  void Load(const Row* const* rows, size_t count) override {
    spots_.resize(count);
    tables_.clear();
    for (size_t i = 0; i < count; ++i) {
      // Streams take turns, so a row's table is among the last few unless rows are shuffled.
      const Array* columns = rows[i]->block->table->columns.data();
      const auto recent = tables_.end() - std::min(tables_.size(), kRecentTables);
      const size_t table = std::find(recent, tables_.end(), columns) - tables_.begin();
      if (table == tables_.size()) tables_.push_back(columns);
      spots_[i] = {uint32_t(table), uint32_t(rows[i]->offset)};
    }
  }

  void Decode(size_t column, const std::vector<uint32_t>& picks, Builder& builder) override {
    unsigned types = 0;
    for (const Array* columns : tables_) types |= Bit(columns[column].type);
    const Array& first = tables_[0][column];
    if (types == Bit(first.type) && first.type != Type::kList) {
      return WithType(
          first, [&](auto type) { DecodeSingles<decltype(type), false>(column, picks, builder); });
    }
    // Some pieces of a file may come as text, and others decoded.
    if (types == (Bit(Type::kBytes) | Bit(Type::kIdHash))) {
      return DecodeSingles<IdHash, true>(column, picks, builder);
    }
    if (types == (Bit(Type::kBytes) | Bit(Type::kDouble)) &&
        builder.column().value == Value::kNumber) {
      return DecodeSingles<double, true>(column, picks, builder);
    }
    for (const uint32_t pick : picks) {
      const auto [table, index] = spots_[pick];
      const Array& array = tables_[table][column];
      const bool is_sequence = builder.column().sequence && array.type == Type::kList;
      is_sequence ? DecodeSequence(array, index, builder) : DecodeCell(array, index, builder);
    }
  }

  bool Identical(size_t column, size_t a, size_t b) const override {
    const Spot x = spots_[a], y = spots_[b];
    return SameRange(tables_[x.table][column], x.index, tables_[y.table][column], y.index, 1);
  }

 private:
  static constexpr size_t kRecentTables = 8;

  struct Spot {
    uint32_t table, index;
  };

  // The fast path, for rows that each hold a null or one value: a T, or with kOrText also text.
  template <typename T, bool kOrText>
  void DecodeSingles(size_t column, const std::vector<uint32_t>& picks, Builder& builder) {
    const size_t count = picks.size(), first_cell = builder.cells();
    T* __restrict out = builder.Open<T>(count);
    int32_t* __restrict lengths = builder.OpenSingles(count);
    arrays_.clear();
    bool has_nulls = false;
    for (const Array* columns : tables_) {
      arrays_.push_back(columns[column]);
      has_nulls |= columns[column].validity != nullptr;
    }
    const ArrayView* arrays = arrays_.data();
    const Spot* spots = spots_.data();
    const auto value = [&](size_t i) -> T {
      const auto [table, index] = spots[picks[i]];
      const ArrayView& array = arrays[table];
      if constexpr (kOrText) {
        if (array.offsets) {
          const auto text = array.valid(index) ? array.at<std::string_view>(index) : "";
          if constexpr (std::is_same_v<T, IdHash>) {
            return IdHash{Fingerprint(text)};
          } else {
            return convert::ToNumber(builder.column(), text, first_cell + i);
          }
        }
      }
      const T found = array.at<T>(index);
      // Shuffled rows lie all over memory. A tile's strings stay in cache until they are hashed.
      if constexpr (!std::is_scalar_v<T>) __builtin_prefetch(found.data());
      return found;
    };
    size_t values = 0;
    for (; !has_nulls && values < count; ++values) out[values] = value(values);
    for (size_t i = 0; has_nulls && i < count; ++i) {
      const auto [table, index] = spots[picks[i]];
      const bool valid = arrays[table].valid(index);
      out[values] = value(i);
      lengths[i] = valid ? 1 : Builder::kAbsent;
      values += valid;
    }
    builder.CloseSingles(0, values);
  }

  std::vector<const Array*> tables_;  // the columns of each
  std::vector<Spot> spots_;
  std::vector<ArrayView> arrays_;  // one column of each table
};

}  // namespace

std::unique_ptr<Decoder> MakeArrowDecoder() { return std::make_unique<ArrowDecoder>(); }

}  // namespace light
