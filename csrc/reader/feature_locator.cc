#include "reader/feature_locator.h"

#include <algorithm>

#include "reader/block.h"
#include "reader/wire.h"

namespace light {
namespace {

using wire::Delimited;

std::string Padded(std::string_view name) { return std::string(name).append(Block::kSlack, '\0'); }

// One map entry in any form: long, or with its value before its key.
bool ReadEntry(std::string_view& map, std::string_view& name, std::string_view& value) {
  std::string_view entry;
  if (!wire::ReadField(map, 1, entry)) return false;
  name = value = entry.substr(0, 0);
  for (int field = 0; field < 2; ++field) {
    const bool is_name = entry.data()[0] == Delimited(1);
    if (!wire::ReadField(entry, is_name ? 1 : 2, is_name ? name : value)) return false;
  }
  return entry.empty();
}

}  // namespace

// The table index at which the name is, or would be put.
[[gnu::always_inline]] inline size_t FeatureLocator::Probe(std::string_view name, Key& key) const {
  static constexpr uint64_t kOnesThenZeros[] = {UINT64_MAX, UINT64_MAX, 0, 0};
  const size_t size = name.size();
  const char* mask =
      reinterpret_cast<const char*>(kOnesThenZeros) + 16 - std::min<size_t>(size, 16);
  key.first = Load<uint64_t>(name.data()) & Load<uint64_t>(mask);
  key.second = Load<uint64_t>(name.data() + 8) & Load<uint64_t>(mask + 8);
  uint64_t mixed = key.first + key.second * 0xc2b2ae3d27d4eb4f;
  if (size > 16) mixed ^= Load<uint64_t>(name.data() + size - 8);
  for (size_t index = mixed * 0x9e3779b97f4a7c15 >> shift_;; ++index) {
    const Key& other = table_[index];
    const uint64_t difference =
        (other.first ^ key.first) | (other.second ^ key.second) | (other.size ^ size);
    if (!other.slot || (!difference && (size <= 16 || names_[other.slot] == name))) return index;
  }
}

FeatureLocator::FeatureLocator(Section section, const std::vector<std::string>& names)
    : section_(section), names_(1), shift_(__builtin_clzll(32 * (names.size() + 8))) {
  table_.resize((size_t{1} << (64 - shift_)) + names.size() + 1);  // probes never wrap around
  for (const std::string& name : names) {
    Key key{0, 0, uint32_t(name.size()), uint32_t(names_.size())};
    Key& entry = table_[Probe({Padded(name).data(), name.size()}, key)];
    if (entry.slot) continue;
    entry = key;
    names_.push_back(name);
  }
}

size_t FeatureLocator::Slot(std::string_view name) const {
  Key key;
  return table_[Probe({Padded(name).data(), name.size()}, key)].slot;
}

bool FeatureLocator::LocateEntries(std::string_view map, std::string_view* found,
                                   size_t stride) const {
  const char *p = map.data(), *const end = p + map.size();
  while (p < end) {
    // Nearly every entry is: tag, size, tag, size, name, tag, size, value; each size one byte.
    const int size = uint8_t(p[1]), name_size = p[3] & 0x7f, value_size = size - name_size - 4;
    std::string_view name(p + 4, name_size), value(p + 6 + name_size, value_size);
    const char* next = p + 2 + size;
    if (__builtin_expect((Load<uint32_t>(p) & 0x80ff80ff) != (Delimited(1) << 16 | Delimited(1)) ||
                             Load<uint16_t>(p + 4 + name_size) != value_size * 256 + Delimited(2) ||
                             next > end,
                         false)) {
      std::string_view rest(p, end - p), long_name, long_value;
      if (!ReadEntry(rest, long_name, long_value)) return false;
      name = long_name, value = long_value, next = rest.data();
    }
    Key key;
    found[table_[Probe(name, key)].slot * stride] = value;
    p = next;
  }
  return true;
}

bool FeatureLocator::Locate(std::string_view record, std::string_view* found, size_t stride) const {
  while (!record.empty()) {
    std::string_view map;
    const bool valid = wire::ReadTag(record, Delimited(int(section_)))
                           ? wire::ReadBytes(record, map) && LocateEntries(map, found, stride)
                           : wire::SkipField(record);
    if (!valid) return false;
  }
  return true;
}

bool IsExample(std::string_view record) {
  static const auto* nothing = new FeatureLocator(Section::kFeatures, {});
  std::string_view unwanted;
  return nothing->Locate(record, &unwanted, 0);
}

std::map<std::string, std::set<int>> FeatureTypes(const std::vector<std::string_view>& records) {
  std::map<std::string, std::set<int>> kinds;
  for (const std::string_view record : records) {
    const std::string padded = Padded(record);
    std::string_view rest(padded.data(), record.size()), map, name, value, entry;
    while (!rest.empty()) {
      const bool lists = wire::ReadTag(rest, Delimited(int(Section::kFeatureLists)));
      const bool known = lists || wire::ReadTag(rest, Delimited(int(Section::kFeatures)));
      if (!(known ? wire::ReadBytes(rest, map) : wire::SkipField(rest))) break;
      while (known && ReadEntry(map, name, value)) {
        std::set<int>& seen = kinds[std::string(name)];
        if (lists) seen.insert(kFeatureList);
        if (!lists && !value.empty()) seen.insert(uint8_t(value[0]) >> 3);
        while (lists && wire::ReadField(value, 1, entry)) {
          if (!entry.empty()) seen.insert(uint8_t(entry[0]) >> 3);
        }
      }
    }
  }
  return kinds;
}

}  // namespace light
