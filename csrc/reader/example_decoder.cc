// Decodes tf.train.Example and SequenceExample as tf.io.parse_example does, quirks included.
#include <fmt/format.h>

#include "base/error.h"
#include "reader/convert.h"
#include "reader/decoder.h"
#include "reader/feature_locator.h"
#include "reader/wire.h"
#include "text/cells.h"

namespace light {
namespace {

using wire::Delimited;

// The tags of a Feature's three kinds.
constexpr char kBytesList = Delimited(1), kFloatList = Delimited(2), kInt64List = Delimited(3);

// Each of these reads the body of a list message and returns its length, or -1 if it is malformed.
// Like stock TensorFlow, they read a packed list's first run only.

int64_t ReadList(std::string_view list, int64_t* out) {
  constexpr char kUnpacked = 1 << 3;
  std::string_view packed;
  if (wire::ReadTag(list, Delimited(1))) {
    if (!wire::ReadBytes(list, packed)) return -1;
    return LIGHT_SIMD(UnpackVarints)(packed.data(), packed.size(), out);
  }
  int64_t count = 0;
  for (uint64_t value; !list.empty(); out[count++] = value) {
    if (!wire::ReadTag(list, kUnpacked) || !wire::ReadVarint(list, value)) return -1;
  }
  return count;
}

int64_t ReadList(std::string_view list, float* out) {
  constexpr char kUnpacked = 1 << 3 | 5;
  std::string_view packed;
  if (wire::ReadTag(list, Delimited(1))) {
    if (!wire::ReadBytes(list, packed) || packed.size() % 4) return -1;
    return packed.copy(reinterpret_cast<char*>(out), packed.size()) / 4;
  }
  int64_t count = 0;
  for (; !list.empty(); list.remove_prefix(4)) {
    if (!wire::ReadTag(list, kUnpacked) || list.size() < 4) return -1;
    out[count++] = Load<float>(list.data());
  }
  return count;
}

int64_t ReadList(std::string_view list, std::string_view* out) {
  int64_t count = 0;
  while (!list.empty()) {
    if (!wire::ReadField(list, 1, out[count++])) return -1;
  }
  return count;
}

[[noreturn]] void ThrowMalformed(const Builder& builder) {
  const auto cause = fmt::format("{}: \"{}\" is malformed.", kNotAnExample, builder.column().name);
  throw RowError(builder.cells(), cause, Code::kDataLoss);
}

// tf.io's specs each take one kind. Light's take what they can convert.
bool Accepts(Value value, char kind) {
  if (value == Value::kInt64) return kind == kInt64List;
  if (value == Value::kFloat) return kind == kFloatList;
  return value != Value::kBytes || kind == kBytesList;
}

// The list message in a feature that has a kind.
std::string_view ListOf(std::string_view feature, const Builder& builder) {
  const Column& column = builder.column();
  const char kind = feature[0];
  std::string_view list;
  feature.remove_prefix(1);
  if ((kind != kBytesList && kind != kFloatList && kind != kInt64List) ||
      !wire::ReadBytes(feature, list)) {
    ThrowMalformed(builder);
  }
  if (!Accepts(column.value, kind)) {
    const char* held = kind == kBytesList ? "strings" : kind == kFloatList ? "floats" : "integers";
    const char* asked = column.value == Value::kBytes   ? "string"
                        : column.value == Value::kFloat ? "float32"
                                                        : "int64";
    throw RowError(builder.cells(),
                   fmt::format("\"{}\" holds {}, but is read as tf.{}.", column.name, held, asked));
  }
  return list;
}

void DecodeTextList(std::string_view cell, Builder& builder) {
  thread_local std::vector<std::string_view> entries;
  const Column& column = builder.column();
  entries.clear();
  if (!text::Split(cell, column.separators, column.weighted, entries)) {
    throw RowError(builder.cells(), fmt::format("\"{}\" {}.", column.name, text::kShortened));
  }
  std::string_view* out = builder.Open<std::string_view>(entries.size());
  for (const std::string_view entry : entries) {
    *out++ = column.verbatim ? entry : text::WithoutZeroFraction(entry);
  }
  builder.Close(entries.size());
}

void DecodeFeature(std::string_view feature, Builder& builder) {
  if (feature.empty()) return builder.Absent();
  const char kind = feature[0];
  const std::string_view list = ListOf(feature, builder);
  if (kind == kBytesList && !builder.column().separators.empty()) {
    std::string_view rest = list, cell;
    if (wire::ReadField(rest, 1, cell) && rest.empty()) return DecodeTextList(cell, builder);
  }
  const size_t size = list.size();
  const int64_t count = kind == kInt64List ? ReadList(list, builder.Open<int64_t>(size + 8))
                        : kind == kFloatList
                            ? ReadList(list, builder.Open<float>(size / 4))
                            : ReadList(list, builder.Open<std::string_view>(size / 2 + 1));
  if (count < 0) ThrowMalformed(builder);
  builder.Close(count);
}

void DecodeFeatureList(std::string_view sequence, Builder& builder) {
  if (!sequence.data()) return builder.AbsentSequence();
  for (std::string_view feature; !sequence.empty(); DecodeFeature(feature, builder)) {
    if (!wire::ReadField(sequence, 1, feature)) ThrowMalformed(builder);
  }
  builder.CloseSequence();
}

// The values of a whole feature list as one cell. An empty entry is a missing value.
template <typename T>
void JoinSequence(std::string_view sequence, char kind, Builder& builder) {
  T* const out = builder.Open<T>(sequence.size() + 8);
  int64_t count = 0;
  for (std::string_view entry; !sequence.empty();) {
    if (!wire::ReadField(sequence, 1, entry)) ThrowMalformed(builder);
    if (!entry.empty() && entry[0] != kind) {
      throw RowError(builder.cells(),
                     fmt::format("the entries of \"{}\" differ in type.", builder.column().name));
    }
    const int64_t read = entry.empty() ? 0 : ReadList(ListOf(entry, builder), out + count);
    if (read < 0) ThrowMalformed(builder);
    if (read == 0) out[count++] = Missing<T>();
    count += read;
  }
  builder.Close(count);
}

void DecodeJoinedSequence(std::string_view sequence, Builder& builder) {
  std::string_view rest = sequence, entry;
  while (entry.empty() && wire::ReadField(rest, 1, entry)) continue;
  const char unknown = builder.column().value == Value::kBytes ? kBytesList : kInt64List;
  const char kind = entry.empty() ? unknown : entry[0];
  const auto join = kind == kBytesList   ? JoinSequence<std::string_view>
                    : kind == kFloatList ? JoinSequence<float>
                                         : JoinSequence<int64_t>;
  join(sequence, kind, builder);
}

// The fast path: takes leading features that are absent or hold one short value of type T, and
// returns how many.
template <typename T, char kKind>
size_t DecodeSingles(const std::string_view* features, const uint32_t* picks, size_t count,
                     Builder& builder) {
  T* out = builder.Open<T>(count);
  int32_t* const lengths = builder.OpenSingles(count);
  size_t done = 0, values = 0;
  for (; done < count; ++done) {
    if (done + 8 < count) __builtin_prefetch(features[picks[done + 8]].data());
    if (features[picks[done]].empty()) {
      lengths[done] = Builder::kAbsent;
      continue;
    }
    const char* p = features[picks[done]].data();
    const size_t size = features[picks[done]].size() - 4;  // after: kind, size, tag, size
    constexpr uint32_t kHeadOfEmpty = kKind | 2 << 8 | Delimited(1) << 16;
    if (size > 125 || Load<uint32_t>(p) != kHeadOfEmpty + size * 0x01000100) break;
    if constexpr (kKind == kInt64List) {
      if (size > 10 || wire::VarintSize(p + 4) != size) break;
      out[values++] = wire::Varint(p + 4, size);
    } else if constexpr (kKind == kFloatList) {
      if (size != 4) break;
      out[values++] = Load<float>(p + 4);
    } else {
      out[values++] = {p + 4, size};
    }
  }
  builder.CloseSingles(count - done, values);
  return done;
}

class ExampleDecoder final : public Decoder {
 public:
  explicit ExampleDecoder(const std::vector<Column>& columns) {
    std::vector<std::string> features, lists;
    for (const Column& column : columns) {
      if (!column.sequence) features.push_back(column.name);
      if (column.sequence || column.or_sequence) lists.push_back(column.name);
    }
    locators_.emplace_back(Section::kFeatures, features);
    if (!lists.empty()) locators_.emplace_back(Section::kFeatureLists, lists);
    for (const Column& column : columns) {
      const bool has_sequence = column.sequence || column.or_sequence;
      slot_of_.push_back(
          {column.sequence ? 0 : locators_[0].Slot(column.name),
           has_sequence ? locators_[0].slots() + locators_[1].Slot(column.name) : 0});
    }
    for (const FeatureLocator& locator : locators_) slots_ += locator.slots();
  }

  size_t tile_rows() const override { return 64; }

  void Load(const Row* const* rows, size_t count) override {
    stride_ = count | 4;  // keeps one row's slots out of one cache set
    found_.resize(slots_ * stride_);
    std::memset(static_cast<void*>(found_.data()), 0, found_.size() * sizeof found_[0]);
    for (size_t i = 0; i < count; ++i) {
      if (i + 2 < count) Prefetch(rows[i + 2]->record);
      std::string_view* found = &found_[i];
      if (const std::string& folders = rows[i]->block->split->folders; !folders.empty()) {
        locators_[0].Locate({folders.data(), folders.size() - Block::kSlack}, found, stride_);
      }
      for (const FeatureLocator& locator : locators_) {
        if (!locator.Locate(rows[i]->record, found, stride_)) {
          throw RowError(i, fmt::format("{}.", kNotAnExample), Code::kDataLoss);
        }
        found += locator.slots() * stride_;
      }
    }
  }

  void Decode(size_t column, const std::vector<uint32_t>& picks, Builder& builder) override {
    const std::string_view* found = &found_[slot_of_[column].feature * stride_];
    const std::string_view* sequence = &found_[slot_of_[column].sequence * stride_];
    if (builder.column().sequence) {
      for (const uint32_t pick : picks) DecodeFeatureList(sequence[pick], builder);
      return;
    }
    if (builder.column().or_sequence) {
      for (const uint32_t pick : picks) {
        const bool joined = found[pick].empty() && sequence[pick].data();
        joined ? DecodeJoinedSequence(sequence[pick], builder)
               : DecodeFeature(found[pick], builder);
      }
      return;
    }
    const bool single = builder.column().width == 1 && builder.column().layout != Layout::kRagged;
    for (size_t i = 0; i < picks.size();) {
      const std::string_view feature = found[picks[i]];
      const char kind = feature.empty() ? 0 : feature[0];
      size_t done = 0;
      if (single && kind && Accepts(builder.column().value, kind)) {
        const auto decode = kind == kInt64List   ? DecodeSingles<int64_t, kInt64List>
                            : kind == kFloatList ? DecodeSingles<float, kFloatList>
                                                 : DecodeSingles<std::string_view, kBytesList>;
        done = decode(found, &picks[i], picks.size() - i, builder);
      }
      if (!done) DecodeFeature(feature, builder);
      i += done ? done : 1;
    }
  }

  bool Identical(size_t column, size_t a, size_t b) const override {
    const auto same = [&](size_t slot) {
      return !slot || found_[slot * stride_ + a] == found_[slot * stride_ + b];
    };
    return same(slot_of_[column].feature) && same(slot_of_[column].sequence);
  }

 private:
  struct Slots {  // 0 where the column is not looked for
    size_t feature, sequence;
  };

  std::vector<FeatureLocator> locators_;
  std::vector<Slots> slot_of_;  // by column
  size_t slots_ = 0, stride_ = 0;
  std::vector<std::string_view> found_;  // [slot][row]
};

}  // namespace

std::unique_ptr<Decoder> MakeExampleDecoder(const std::vector<Column>& columns) {
  return std::make_unique<ExampleDecoder>(columns);
}

}  // namespace light
