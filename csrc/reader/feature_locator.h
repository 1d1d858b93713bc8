// Finds features by name in a serialized Example or SequenceExample, without decoding them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace light {

inline constexpr char kNotAnExample[] = "the record is not a tf.train.Example";

// The fields of a SequenceExample. An Example has just the first.
enum class Section { kFeatures = 1, kFeatureLists = 2 };

class FeatureLocator {
 public:
  FeatureLocator(Section section, const std::vector<std::string>& names);

  // Where a name's message is put. Equal names share a slot; slot 0 takes the unwanted ones.
  size_t Slot(std::string_view name) const;
  size_t slots() const { return names_.size(); }

  // Points found[slot * stride] at the last Feature or FeatureList of each name, and leaves the
  // slots of absent names alone. Returns false if the record is malformed.
  bool Locate(std::string_view record, std::string_view* found, size_t stride) const;

 private:
  // Most names are told apart by their size and their first sixteen bytes, filled up with zeros.
  struct Key {
    uint64_t first, second;
    uint32_t size, slot;
  };

  size_t Probe(std::string_view padded_name, Key& key) const;
  bool LocateEntries(std::string_view map, std::string_view* found, size_t stride) const;

  Section section_;
  std::vector<std::string> names_;  // by slot
  std::vector<Key> table_;          // open addressing
  int shift_;
};

bool IsExample(std::string_view record);

// The field numbers of the kinds that each feature has in these records, and kFeatureList if it is
// one. Malformed parts are left out.
inline constexpr int kFeatureList = -1;
std::map<std::string, std::set<int>> FeatureTypes(const std::vector<std::string_view>& records);

}  // namespace light
