#include "core/wire.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace light::wire {
namespace {

// One bit for each of 64 bytes, set where a varint ends.
uint64_t Ends(const char* p) {
  uint64_t more = 0;
#if defined(__SSE2__)
  for (int i = 0; i < 64; i += 16) more |= uint64_t(_mm_movemask_epi8(Load<__m128i>(p + i))) << i;
#else
  for (int i = 0; i < 64; i += 8) {
    more |= ((Load<uint64_t>(p + i) & kHighBits) * 0x0002040810204081 >> 56) << i;
  }
#endif
  return ~more;
}

}  // namespace

bool SkipField(std::string_view& in) {
  uint64_t tag, number;
  std::string_view bytes;
  if (!ReadVarint(in, tag)) return false;
  if (tag % 8 == 0) return ReadVarint(in, number);
  if (tag % 8 == 2) return ReadBytes(in, bytes);
  const size_t size = tag % 8 == 1 ? 8 : tag % 8 == 5 ? 4 : SIZE_MAX;
  if (size > in.size()) return false;
  in.remove_prefix(size);
  return true;
}

// Finding all ends first frees each value from waiting for the size of the one before.
int64_t UnpackVarints(std::string_view packed, int64_t* out) {
  const char *start = packed.data(), *const end = start + packed.size();
  int64_t* next = out;
  for (const char* chunk = start; chunk < end; chunk += 64) {
    uint64_t ends = Ends(chunk);
    if (end - chunk < 64) ends &= (uint64_t{1} << (end - chunk)) - 1;
    for (; ends; ends &= ends - 1) {
      const char* stop = chunk + __builtin_ctzll(ends) + 1;
      if (stop - start > 10) return -1;
      *next++ = Varint(start, stop - start);
      start = stop;
    }
  }
  return start == end ? next - out : -1;
}

}  // namespace light::wire
