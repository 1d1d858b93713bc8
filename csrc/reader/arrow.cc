#include "reader/arrow.h"

#include <algorithm>

#include "base/error.h"

namespace light {
namespace {

constexpr const char* kFormats[] = {"l", "f", "g", "L", "u", "+l"};  // in the order of Array::Type

Array::Type TypeOf(const std::string& format) {
  if (format == "z") return Array::Type::kBytes;
  const auto found = std::find(std::begin(kFormats), std::end(kFormats), format);
  if (found != std::end(kFormats)) return Array::Type(found - kFormats);
  throw Error(Code::kInternal, "An Arrow array of format " + format + " was not cast.");
}

size_t SizeOf(Array::Type number) { return number == Array::Type::kFloat ? 4 : 8; }

}  // namespace

const char* FormatOf(Array::Type type) { return kFormats[int(type)]; }

Array::Array(const ArrowSchema& schema, const ArrowArray& array)
    : ArrayView{array.null_count ? static_cast<const uint8_t*>(array.buffers[0]) : nullptr,
                array.offset},
      type(TypeOf(schema.format)) {
  if (type != Type::kBytes && type != Type::kList) {
    data = static_cast<const char*>(array.buffers[1]) + array.offset * SizeOf(type);
    return;
  }
  offsets = static_cast<const int32_t*>(array.buffers[1]) + array.offset;
  if (type == Type::kBytes) data = array.buffers[2];
  if (type == Type::kList) children.emplace_back(*schema.children[0], *array.children[0]);
}

std::string_view Array::Bytes(int64_t begin, int64_t end) const {
  const auto at = [&](int64_t i) { return offsets ? size_t(offsets[i]) : i * SizeOf(type); };
  return {static_cast<const char*>(data) + at(begin), at(end) - at(begin)};
}

void Array::Keep(const std::vector<int64_t>& indices) {
  std::vector<int64_t> items;
  if (validity) own_validity_.resize(indices.size() / 8 + 1);
  if (offsets) own_offsets_.reserve(indices.size() + 1), own_offsets_.push_back(0);
  size_t size = 8;  // so that even no bytes have an address
  if (type != Type::kList) {
    for (const int64_t i : indices) size += Bytes(i, i + 1).size();
  }
  own_data_.resize(size);
  char* next = own_data_.data();
  for (size_t kept = 0; kept < indices.size(); ++kept) {
    const int64_t i = indices[kept];
    if (validity) own_validity_[kept / 8] |= valid(i) << (kept % 8);
    if (offsets) own_offsets_.push_back(own_offsets_.back() + offsets[i + 1] - offsets[i]);
    if (type == Type::kList) {
      for (int64_t item = offsets[i]; item < offsets[i + 1]; ++item) items.push_back(item);
    } else {
      const std::string_view bytes = Bytes(i, i + 1);
      next = std::copy(bytes.begin(), bytes.end(), next);
    }
  }
  if (type == Type::kList) children.front().Keep(items);
  if (validity) validity = own_validity_.data();
  if (offsets) offsets = own_offsets_.data();
  data = own_data_.data();
  first_bit = 0;
}

ArrowBatch::ArrowBatch(const ArrowSchema& schema, ArrowArray& array, int64_t first_row)
    : first_row(first_row), rows(array.length), owned_(array) {
  for (int64_t i = 0; i < schema.n_children; ++i) {
    columns.emplace_back(*schema.children[i], *array.children[i]);
  }
  array.release = nullptr;
}

void ArrowBatch::Keep(const std::vector<int64_t>& indices) {
  for (Array& column : columns) column.Keep(indices);
  Release();
}

void ArrowBatch::Release() {
  if (owned_.release) owned_.release(&owned_);  // which sets it to null
}

}  // namespace light
