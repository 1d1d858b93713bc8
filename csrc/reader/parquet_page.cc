#include "reader/parquet_page.h"

#include <algorithm>
#include <array>

#include "base/bytes.h"

namespace light::parquet {
namespace {

struct Cut {};  // thrown where the bytes end

uint8_t TakeByte(std::string_view& bytes) {
  if (bytes.empty()) throw Cut{};
  const uint8_t byte = bytes[0];
  bytes.remove_prefix(1);
  return byte;
}

uint64_t TakeVarint(std::string_view& bytes, int bits) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const uint64_t byte = TakeByte(bytes);
    Require(shift + 7 < bits || byte >> (bits - shift) == 0);
    value |= (byte & 127) << shift;
    if (byte < 128) return value;
  }
}

// A struct in Thrift's compact protocol: its int32s and booleans by field number.
struct Fields {
  static constexpr size_t kMost = 16;

  int32_t Count(size_t field) const {
    Require(numbers[field].value_or(-1) >= 0);
    return *numbers[field];
  }

  std::array<std::optional<int32_t>, kMost> numbers;
  std::array<bool, kMost> is_false{};
  size_t inner_field = 0;  // the one that holds a struct
};

// A header holds the struct of its type, and that may hold statistics.
using Nested = std::array<Fields, 3>;

void TakeStruct(std::string_view& bytes, Nested& structs, size_t depth) {
  enum { kTrue = 1, kFalse = 2, kInt32 = 5, kInt64 = 6, kBinary = 8, kStruct = 12 };
  Require(depth < structs.size());
  Fields& fields = structs[depth];
  size_t field = 0;
  while (const uint8_t tag = TakeByte(bytes)) {
    const int step = tag >> 4, type = tag & 15;
    Require(step > 0 && (field += step) < Fields::kMost);
    if (type == kInt32) {
      const uint32_t zigzag = TakeVarint(bytes, 32);
      fields.numbers[field] = int32_t(zigzag >> 1 ^ -(zigzag & 1));
    } else if (type == kInt64) {
      TakeVarint(bytes, 64);
    } else if (type == kBinary) {
      const size_t size = TakeVarint(bytes, 31);
      if (size > bytes.size()) throw Cut{};
      bytes.remove_prefix(size);
    } else if (type == kStruct) {
      Require(!fields.inner_field);
      fields.inner_field = field;
      TakeStruct(bytes, structs, depth + 1);
    } else {
      Require(type == kTrue || type == kFalse);
      fields.is_false[field] = type == kFalse;
    }
  }
}

}  // namespace

// The numbers of fields and encodings are those of parquet.thrift.
std::optional<PageHeader> PageHeader::Parse(std::string_view bytes) {
  enum { kPlain = 0, kPlainDictionary = 2, kRle = 3, kRleDictionary = 8 };
  Nested structs;
  std::string_view rest = bytes;
  try {
    TakeStruct(rest, structs, 0);
  } catch (Cut) {
    return std::nullopt;
  }
  const Fields &outer = structs[0], &inner = structs[1];
  PageHeader header{Type(outer.Count(1)), int64_t(bytes.size() - rest.size()),
                    outer.Count(3),       outer.Count(2),
                    outer.numbers[4],     inner.Count(1)};
  const int32_t encoding = inner.Count(header.type == Type::kDataV2 ? 4 : 2);
  header.has_indices = encoding != kPlain && header.type != Type::kDictionary;
  Require(encoding == kPlain || encoding == kPlainDictionary ||
          (encoding == kRleDictionary && header.has_indices));
  if (header.type == Type::kData) {
    Require(outer.inner_field == 5);
    header.rle_definitions = inner.Count(3) == kRle,
    header.rle_repetitions = inner.Count(4) == kRle;
  } else if (header.type == Type::kDataV2) {
    Require(outer.inner_field == 8 && std::max(inner.Count(2), inner.Count(3)) <= header.values);
    header.definition_size = inner.Count(5), header.repetition_size = inner.Count(6);
    header.compressed = !inner.is_false[7];
    Require(int64_t{header.definition_size} + header.repetition_size <=
            std::min(header.stored_size, header.plain_size));
  } else {
    Require(header.type == Type::kDictionary && outer.inner_field == 7);
  }
  return header;
}

Runs::Run Runs::Next() {
  uint64_t head = 0;
  try {
    head = TakeVarint(bytes_, 28);
  } catch (Cut) {
  }
  Run run{head >> 1};
  const bool packed = head & 1;
  size_t size = packed ? run.count * width_ : (width_ + 7) / 8;
  if (packed && width_) {  // some writers leave out the padding of the last run
    Require(size < bytes_.size() + width_);
    size = std::min(size, bytes_.size());
    run = {size * 8 / width_, bytes_.data()};
  } else if (packed) {
    run.count *= 8;
  } else {
    Require(size <= bytes_.size());
    if (size) run.value = Load<uint32_t>(bytes_.data()) & ((uint64_t{1} << 8 * size) - 1);
    Require(uint64_t{run.value} >> width_ == 0);
  }
  Require(run.count > 0);
  bytes_.remove_prefix(size);
  return run;
}

void DecodeLevels(std::string_view bytes, uint8_t most, size_t count, uint8_t* out) {
  const int width = most > 1 ? 2 : 1;
  const uint64_t fours = ((1 << 4 * width) - 1) * 0x0000000100000001;
  const uint64_t twos = ((1 << 2 * width) - 1) * 0x0001000100010001;
  const uint64_t ones = ((1 << width) - 1) * 0x0101010101010101;
  Runs runs(bytes, width);
  for (size_t done = 0; done < count;) {
    const Runs::Run run = runs.Next();
    const size_t taken = std::min(run.count, count - done);
    if (!run.packed) std::memset(out + done, run.value, taken);
    for (size_t i = 0; run.packed && i < taken; i += 8) {  // moves eight levels to a byte each
      uint64_t eight = Load<uint16_t>(run.packed + i / 8 * width);
      eight = (eight | eight << (32 - 4 * width)) & fours;
      eight = (eight | eight << (16 - 2 * width)) & twos;
      eight = (eight | eight << (8 - width)) & ones;
      std::memcpy(out + done + i, &eight, 8);
    }
    done += taken;
  }
  uint8_t highest = 0;
  for (size_t i = 0; i < count; ++i) highest = std::max(highest, out[i]);
  Require(highest <= most);
}

}  // namespace light::parquet
