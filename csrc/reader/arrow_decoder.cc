// Decodes the rows of Arrow batches.
#include <cstring>

#include "reader/convert.h"
#include "reader/decoder.h"

namespace light {
namespace {

using Type = Array::Type;

// Calls `visit` with a value of the C++ type of the array's elements.
template <typename Visit>
auto WithType(const Array& array, Visit visit) {
  if (array.type == Type::kInt64) return visit(int64_t{});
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
    for (size_t i = 0; i < count; ++i) {
      spots_[i] = {rows[i]->block->table->columns.data(), rows[i]->offset};
    }
  }

  void Decode(size_t column, const std::vector<uint32_t>& picks, Builder& builder) override {
    for (size_t i = 0; i < picks.size();) {
      const auto [columns, index] = spots_[picks[i]];
      const Array& array = columns[column];
      if (array.type != Type::kList) {
        i += WithType(array, [&](auto type) {
          return DecodeSingles<decltype(type)>(column, &picks[i], picks.size() - i, builder);
        });
      } else {
        (builder.column().sequence ? DecodeSequence : DecodeCell)(array, index, builder);
        ++i;
      }
    }
  }

  bool Identical(size_t column, size_t a, size_t b) const override {
    const Spot x = spots_[a], y = spots_[b];
    return SameRange(x.columns[column], x.index, y.columns[column], y.index, 1);
  }

 private:
  struct Spot {
    const Array* columns;
    int64_t index;
  };

  // The fast path: takes leading rows that hold a null or one value of the first one's type.
  template <typename T>
  size_t DecodeSingles(size_t column, const uint32_t* picks, size_t count, Builder& builder) {
    const Type type = spots_[picks[0]].columns[column].type;
    T* __restrict out = builder.Open<T>(count);
    int32_t* __restrict lengths = builder.OpenSingles(count);
    size_t done = 0, values = 0;
    for (; done < count; ++done) {
      const auto [columns, index] = spots_[picks[done]];
      const Array& array = columns[column];
      if (array.type != type) break;
      const bool valid = array.valid(index);
      out[values] = array.at<T>(index);
      // Shuffled rows lie all over memory. A tile's strings stay in cache until they are hashed.
      if constexpr (!std::is_arithmetic_v<T>) __builtin_prefetch(out[values].data());
      lengths[done] = valid ? 1 : Builder::kAbsent;
      values += valid;
    }
    builder.CloseSingles(count - done, values);
    return done;
  }

  std::vector<Spot> spots_;
};

}  // namespace

std::unique_ptr<Decoder> MakeArrowDecoder() { return std::make_unique<ArrowDecoder>(); }

}  // namespace light
