#include "reader/arrow_export.h"

#include <cstring>

namespace light {
namespace {

// What an exported schema or array owns. The interface lets a consumer move a child out.
template <typename Node>
struct Holder {
  explicit Holder(size_t count) : children(count) {
    for (Node& child : children) pointers.push_back(&child);
  }
  static void Release(Node* node) {
    auto* holder = static_cast<Holder*>(node->private_data);
    for (Node& child : holder->children) {
      if (child.release) child.release(&child);
    }
    delete holder;
    node->release = nullptr;
  }

  std::vector<Node> children;
  std::vector<Node*> pointers;
  OwnArray array;
  const void* buffers[3] = {};
};

void ExportNode(OwnArray own, const char* format, ArrowSchema& schema, ArrowArray& array) {
  constexpr int64_t kNullable = 2;
  const int64_t count = own.children.size();
  auto* types = new Holder<ArrowSchema>(count);
  auto* values = new Holder<ArrowArray>(count);
  for (int64_t i = 0; i < count; ++i) {
    const char* child_format = FormatOf(own.children[i].type);
    ExportNode(std::move(own.children[i]), child_format, types->children[i], values->children[i]);
  }
  int64_t buffers = 0;
  values->buffers[buffers++] = own.validity.data();
  if (own.offsets.data()) values->buffers[buffers++] = own.offsets.data();
  if (own.data.data()) values->buffers[buffers++] = own.data.data();
  schema = {format,         "",   nullptr, kNullable, count, types->pointers.data(), nullptr,
            types->Release, types};
  array = {own.length,      own.null_count,          0,       buffers,         count,
           values->buffers, values->pointers.data(), nullptr, values->Release, values};
  values->array = std::move(own);
}

}  // namespace

void OwnArray::SetValidity(const uint8_t* levels, uint8_t present, Pool& pool) {
  uint32_t nulls = 0;
  for (int64_t i = 0; i < length; ++i) nulls += levels[i] != present;
  if (!(null_count = nulls)) return;
  validity = pool.Take(length / 8 + 1);
  uint8_t* bits = validity.as<uint8_t>();
  constexpr uint64_t kOnes = 0x0101010101010101, kGather = 0x0102040810204080;
  for (int64_t i = 0; i < length; i += 8) {
    uint64_t eight = 0;
    if (i + 8 <= length) std::memcpy(&eight, levels + i, 8);
    if (i + 8 > length) std::memcpy(&eight, levels + i, length - i);
    const uint64_t differs = ((eight ^ kOnes * present) + kOnes * 127) >> 7 & kOnes;
    bits[i / 8] = ~(differs * kGather >> 56);
  }
}

Pool& ThreadPool() {
  thread_local const auto pool = std::make_shared<Pool>();
  return *pool;
}

void Export(std::vector<OwnArray> columns, int64_t rows, ArrowSchema& schema, ArrowArray& array) {
  OwnArray batch{};
  batch.length = rows, batch.children = std::move(columns);
  ExportNode(std::move(batch), "+s", schema, array);
}

}  // namespace light
