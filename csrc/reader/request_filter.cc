#include "reader/request_filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "reader/schedule.h"
#include "reader/wire.h"
#include "text/hash.h"

namespace light {
namespace {

constexpr int64_t kMostRequestRows = 100'000;  // a request is one batch, however large

// The stored bytes of a key; empty if it is missing, as an id would be.
std::string_view KeyInFeature(std::string_view feature) {
  if (feature.empty()) return {};
  const int kind = uint8_t(feature[0]) >> 3;
  std::string_view list, value;
  if (!wire::ReadField(feature, kind, list) || list.empty()) return {};
  if (list[0] != wire::Delimited(1)) {
    value = list.substr(1);  // not packed
  } else if (!wire::ReadField(list, 1, value)) {
    return {};
  }
  const bool missing =
      kind == 3 ? value.size() == 10 && int64_t(wire::Varint(value.data(), 10)) == kMissingId
                : kind == 2 && value.size() == 4 && std::isnan(Load<float>(value.data()));
  return missing ? std::string_view() : value;
}

std::string_view KeyInArray(const Array& keys, int64_t i) {
  const bool missing = !keys.valid(i) ||
                       (keys.type == Array::Type::kInt64 && keys.at<int64_t>(i) == kMissingId) ||
                       (keys.type == Array::Type::kFloat && std::isnan(keys.at<float>(i))) ||
                       (keys.type == Array::Type::kDouble && std::isnan(keys.at<double>(i)));
  return missing ? std::string_view() : keys.Bytes(i, i + 1);
}

// A shuffle window keeps whole blocks in memory, so one with few chosen rows is cut down to those.
void Shrink(Block& block, Pool& pool) {
  size_t size = Block::kSlack;
  for (const Row& row : block.rows) size += row.record.size();
  if (2 * size > block.bytes.capacity()) return;
  block.rows.shrink_to_fit();
  Buffer smaller = pool.Take(size);
  char* next = smaller.data();
  for (Row& row : block.rows) {
    row.record = {next, row.record.copy(next, row.record.size())};
    next += row.record.size();
  }
  block.bytes = std::move(smaller);
}

void ShrinkTable(Block& block) {
  if (3 * int64_t(block.rows.size()) > 2 * block.table->rows) return;
  block.rows.shrink_to_fit();
  std::vector<int64_t> kept;
  for (Row& row : block.rows) {
    kept.push_back(row.offset);
    row.offset = kept.size() - 1;
  }
  block.table->Keep(kept);
}

}  // namespace

RequestFilter::RequestFilter(const Plan& plan, const FetchQueue::File& file)
    : plan_(plan), file_(file), request_(file.start.request - 1) {
  if (!plan.group_by.empty()) locator_.emplace(Section::kFeatures, std::vector{plan.group_by});
}

std::string_view RequestFilter::KeyOf(const Row& row) const {
  if (const ArrowBatch* table = row.block->table.get()) {
    return KeyInArray(table->columns.back(), row.offset);
  }
  std::string_view found[2];
  locator_->Locate(row.record, found, 1);  // a malformed record is reported when it is decoded
  return KeyInFeature(found[1]);
}

void RequestFilter::Apply(Block& block, Pool& pool) {
  size_t kept = 0;
  for (Row& row : block.rows) {
    if (row.number < file_.start.row) continue;
    const std::string_view key = locator_ ? KeyOf(row) : std::string_view();
    if (key.empty() || key != key_) {
      ++request_;
      first_row_ = row.number;
      if (locator_) key_ = key;
      wanted_ = (plan_.fetch_shares || InShare(*file_.split, request_)) &&
                IsChosen(plan_, *file_.split, file_.epoch, key, row.number);
    }
    if (row.number - first_row_ >= kMostRequestRows) {
      throw Error(Code::kInvalidArgument,
                  fmt::format("{}: {} rows in a row have one value of \"{}\", which is more than "
                              "a request may have. That column does not tell requests apart.",
                              row.Place(), kMostRequestRows, plan_.group_by));
    }
    row.request = request_;
    if (wanted_) block.rows[kept++] = row;
  }
  block.rows.resize(kept);
  if (!block.table) Shrink(block, pool);
  if (block.table && plan_.shuffle_buffer) ShrinkTable(block);
}

}  // namespace light
