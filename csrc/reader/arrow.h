// A record batch that arrived by Arrow's C Data Interface.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Laid out as the interface's specification says.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

namespace light {

// What reading one element of an array takes.
struct ArrayView {
  bool valid(int64_t i) const {
    const uint64_t bit = first_bit + i;
    return !validity || (validity[bit / 8] >> bit % 8 & 1);
  }

  template <typename T>
  T at(int64_t i) const {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return {static_cast<const char*>(data) + offsets[i], size_t(offsets[i + 1] - offsets[i])};
    } else {
      return static_cast<const T*>(data)[i];
    }
  }

  const uint8_t* validity;
  int64_t first_bit;
  const int32_t* offsets = nullptr;  // of bytes and lists
  const void* data = nullptr;
};

// One array of the few types that light.data.formats.arrow_types casts everything to, or of the
// hashes that core's own decoders make of ids.
struct Array : ArrayView {
  enum class Type { kInt64, kFloat, kDouble, kIdHash, kBytes, kList };

  Array(const ArrowSchema& schema, const ArrowArray& array);

  const Array& items() const { return children.front(); }

  // The memory of the elements from `begin` to `end`. Not for lists.
  std::string_view Bytes(int64_t begin, int64_t end) const;

  // Makes it a copy of these elements, in memory of its own.
  void Keep(const std::vector<int64_t>& indices);

  Type type;
  std::vector<Array> children;  // a list has one

 private:
  std::vector<uint8_t> own_validity_;
  std::vector<int32_t> own_offsets_;
  std::vector<char> own_data_;
};

// As the interface writes the type.
const char* FormatOf(Array::Type type);

// The plan's columns in order, then its group_by column if it has one.
class ArrowBatch {
 public:
  // Takes `array` over.
  ArrowBatch(const ArrowSchema& schema, ArrowArray& array, int64_t first_row);
  ArrowBatch(const ArrowBatch&) = delete;
  ~ArrowBatch() { Release(); }

  // Lets go of all but these rows, which then count from 0.
  void Keep(const std::vector<int64_t>& indices);

  std::vector<Array> columns;
  const int64_t first_row;  // in its file
  const int64_t rows;

 private:
  void Release();

  ArrowArray owned_;
};

}  // namespace light
