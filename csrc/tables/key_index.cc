#include "tables/key_index.h"

#include <cstring>
#include <utility>

namespace light {
namespace {

// Past this share of full slots, a search for an absent key would read several cache lines.
constexpr double kFullest = 0.65;

}  // namespace

void KeyIndex::Add(int64_t key, uint32_t row) {
  if (size_ >= kFullest * Mask()) Grow();
  Place({Tag(key), row + 1});
  ++size_;
}

// Later slots move up into the gap, so that no search stops short of them.
void KeyIndex::Remove(int64_t key, uint32_t row) {
  Slot* const all = slots();
  uint32_t gap = Home(Tag(key));
  while (all[gap].row_plus_one != row + 1) gap = Next(gap);
  for (uint32_t at = Next(gap); all[at].row_plus_one; at = Next(at)) {
    const uint32_t from_home = (at - Home(all[at].tag)) & Mask(), from_gap = (at - gap) & Mask();
    if (from_home >= from_gap) all[std::exchange(gap, at)] = all[at];
  }
  all[gap] = {};
  --size_;
}

void KeyIndex::Clear() {
  std::memset(slots(), 0, bytes());
  size_ = 0;
}

void KeyIndex::Place(Slot slot) {
  uint32_t at = Home(slot.tag);
  while (slots()[at].row_plus_one) at = Next(at);
  slots()[at] = slot;
}

// Slots lie in the order of their tags, so this reads and writes memory from start to end.
void KeyIndex::Grow() {
  const Pages old = std::exchange(pages_, Pages(2 * bytes()));
  const Slot *slot = reinterpret_cast<const Slot*>(old.data()), *end = slot + Mask() + 1;
  ++bits_;
  pages_.PreferHuge();
  for (; slot != end; ++slot) {
    if (slot->row_plus_one) Place(*slot);
  }
}

}  // namespace light
