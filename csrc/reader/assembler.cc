#include "reader/assembler.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace light {
namespace {

constexpr size_t kTileBytes = 256 << 10;  // of records

Error Placed(const Row& row, const Error& error) {
  return {error.code, row.Place() + ": " + error.what()};
}

bool Equal(const Output& a, const Output& b) {
  if (a.count != b.count) return false;
  const auto equal = [&](auto type) {
    using T = decltype(type);
    const auto same = [](T x, T y) { return x == y || (x != x && y != y); };
    return std::equal(a.buffer.as<T>(), a.buffer.as<T>() + a.count, b.buffer.as<T>(), same);
  };
  if (a.type == Output::Type::kBytes) return equal(std::string_view{});
  return a.type == Output::Type::kFloat ? equal(float{}) : equal(int64_t{});
}

}  // namespace

Assembler::Assembler(const Plan& plan, Pool& pool)
    : plan_(plan),
      pool_(pool),
      decoder_(plan.source == Source::kTables ? MakeArrowDecoder()
                                              : MakeExampleDecoder(plan.columns)) {
  for (const Column& column : plan.columns) builders_.emplace_back(column, pool);
}

std::vector<Output> Assembler::Assemble(const Selection& selection) {
  const auto& [rows, splits] = std::tie(selection.rows, selection.request_splits);
  const size_t requests = splits.size() - 1;
  std::vector<Output> outputs;
  if (plan_.source == Source::kRecords) {
    Buffer views = pool_.Take(rows.size() * sizeof(std::string_view));
    for (size_t i = 0; i < rows.size(); ++i) views.as<std::string_view>()[i] = rows[i]->record;
    outputs.push_back({Output::Type::kBytes, std::move(views), rows.size()});
    return outputs;
  }

  for (Builder& builder : builders_)
    builder.Begin(builder.column().shared ? requests : rows.size());
  const size_t tile_rows = decoder_->tile_rows();
  for (size_t first = 0, end = 0; first < requests; first = end) {
    for (size_t bytes = 0; end < requests && bytes < kTileBytes; ++end) {
      if (size_t(splits[end] - splits[first]) >= tile_rows) break;
      bytes += rows[splits[end]]->record.size();
    }
    if (hash_share_.Due(splits[end] - splits[first])) {
      DecodeTimedTile(selection, first, end);
    } else {
      DecodeTile(selection, first, end);
    }
  }
  for (const auto& columns : plan_.aligned) CheckAligned(selection, columns);
  outputs.reserve(2 * builders_.size());
  for (Builder& builder : builders_) builder.Finish(outputs);
  if (plan_.request_splits) outputs.push_back(ToOutput(splits, pool_));
  if (plan_.places) {
    std::vector<int64_t> files, numbers;
    for (const Row* row : rows) {
      files.push_back(row->block->split->file);
      numbers.push_back(row->number);
    }
    outputs.push_back(ToOutput(files, pool_));
    outputs.push_back(ToOutput(numbers, pool_));
  }
  return outputs;
}

void Assembler::DecodeTile(const Selection& selection, size_t first_request, size_t end_request) {
  const int64_t* splits = selection.request_splits.data();
  const Row* const* tile = &selection.rows[splits[first_request]];
  all_rows_.resize(splits[end_request] - splits[first_request]);
  std::iota(all_rows_.begin(), all_rows_.end(), 0);
  first_rows_.clear();
  for (size_t i = first_request; i < end_request; ++i) {
    first_rows_.push_back(splits[i] - splits[first_request]);
  }

  try {
    decoder_->Load(tile, all_rows_.size());
  } catch (const RowError& error) {
    throw Placed(*tile[error.row], error);
  }
  for (size_t column = 0; column < builders_.size(); ++column) {
    const bool shared = plan_.columns[column].shared;
    try {
      decoder_->Decode(column, shared ? first_rows_ : all_rows_, builders_[column]);
      builders_[column].Flush();
    } catch (const RowError& error) {
      throw Placed(RowOfCell(selection, column, error.row), error);
    }
    if (shared && first_rows_.size() < all_rows_.size()) CheckShared(column, tile);
  }
}

void Assembler::DecodeTimedTile(const Selection& selection, size_t first_request,
                                size_t end_request) {
  for (Builder& builder : builders_) builder.hash_time = 0;
  Stopwatch wall = Stopwatch::Wall(), processor = Stopwatch::Processor();
  DecodeTile(selection, first_request, end_request);
  const int64_t busy = processor.Lap(), whole = wall.Lap();
  int64_t hashing = 0;
  for (Builder& builder : builders_) hashing += *std::exchange(builder.hash_time, std::nullopt);
  if (whole < 2 * busy) hash_share_.Record(hashing, whole);  // else the thread was preempted
}

const Row& Assembler::RowOfCell(const Selection& selection, size_t column, size_t cell) const {
  const size_t owner = builders_[column].OwnerOf(cell);
  return *selection.rows[plan_.columns[column].shared ? selection.request_splits[owner] : owner];
}

void Assembler::CheckShared(size_t column, const Row* const* tile) {
  auto next_request = first_rows_.begin();
  uint32_t first = 0;
  for (const uint32_t row : all_rows_) {
    if (next_request != first_rows_.end() && row == *next_request) {
      first = *next_request++;
      continue;
    }
    try {
      if (decoder_->Identical(column, first, row) || DecodeAlike(column, first, row)) continue;
      throw RowError(0, fmt::format("\"{}\" differs from the earlier rows with this \"{}\", but "
                                    "the rows of a request must share it.",
                                    plan_.columns[column].name, plan_.group_by));
    } catch (const RowError& error) {
      throw Placed(*tile[row], error);
    }
  }
}

bool Assembler::DecodeAlike(size_t column, uint32_t a, uint32_t b) {
  Column whole = plan_.columns[column];
  whole.buckets = INT64_MAX;  // two ids in one bucket still differ
  const auto decode = [&](uint32_t row) {
    std::vector<Output> outputs;
    Builder builder(whole, pool_);
    builder.Begin(1);
    decoder_->Decode(column, {row}, builder);
    builder.Finish(outputs);
    return outputs;
  };
  const std::vector<Output> x = decode(a), y = decode(b);
  return std::equal(x.begin(), x.end(), y.begin(), Equal);
}

void Assembler::CheckAligned(const Selection& selection,
                             const std::vector<int64_t>& columns) const {
  const Builder& lead = builders_[columns[0]];
  for (const int64_t column : columns) {
    const Builder& other = builders_[column];
    for (size_t cell = 0; cell < lead.cells(); ++cell) {
      const int a = std::max(lead.lengths()[cell], 0), b = std::max(other.lengths()[cell], 0);
      if (a == b) continue;
      const auto cause = fmt::format(
          "\"{}\" holds {} values and \"{}\" holds {}, but they are "
          "parallel lists and must be equally long.",
          lead.column().name, a, other.column().name, b);
      throw Placed(RowOfCell(selection, column, cell), {Code::kInvalidArgument, cause});
    }
  }
}

}  // namespace light
