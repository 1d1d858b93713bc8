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

class Locator {
 public:
  Locator(Section section, const std::vector<std::string>& names);

  // Where a name's message is put. Equal names share a slot; slot 0 takes the unwanted ones.
  size_t Slot(std::string_view name) const;
  size_t slots() const { return keys_.size(); }

  // Points found[slot * stride] at the last Feature or FeatureList of each name, and leaves the
  // slots of absent names alone. Returns false if the record is malformed.
  bool Locate(std::string_view record, std::string_view* found, size_t stride) const;

 private:
  // Most names are told apart by their size and their first and last eight bytes.
  struct Key {
    uint64_t head, tail;
    std::string name;
  };

  size_t Probe(std::string_view padded_name, uint64_t& head, uint64_t& tail) const;
  bool LocateEntries(std::string_view map, std::string_view* found, size_t stride) const;

  Section section_;
  std::vector<Key> keys_;
  std::vector<uint32_t> table_;  // open addressing, of slots
  int shift_;
};

bool IsExample(std::string_view record);

// The field numbers of the kinds that each feature has in these records. Malformed parts are left
// out.
std::map<std::string, std::set<int>> Survey(const std::vector<std::string>& records);

}  // namespace light
