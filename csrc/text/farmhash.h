// The arithmetic of FarmHash's Fingerprint64 for up to 32 bytes, over words already loaded.
// `Word` is uint64_t, or a vector of them to hash several texts at once.
#pragma once

#include <cstdint>

namespace light::farmhash {

inline constexpr uint64_t k0 = 0xc3a5c85c97cb3127;
inline constexpr uint64_t k1 = 0xb492b66fbe98f273;
inline constexpr uint64_t k2 = 0x9ae16a3b2f90404f;

template <typename Word>
[[gnu::always_inline]] inline Word Rotate(Word x, int bits) {
  return (x >> bits) | (x << (64 - bits));
}

template <typename Word>
[[gnu::always_inline]] constexpr Word ShiftMix(Word x) {
  return x ^ (x >> 47);
}

// What every length from 4 up is reduced to, before Finish.
template <typename Word>
struct Pair {
  Word u, v;
};

template <typename Word>
[[gnu::always_inline]] inline Word Multiplier(Word length) {
  return k2 + length * 2;
}

template <typename Word>
[[gnu::always_inline]] inline Word Finish(Pair<Word> pair, Word mul) {
  const Word a = ShiftMix((pair.u ^ pair.v) * mul);
  return ShiftMix((pair.v ^ a) * mul) * mul;
}

// The bytes at 0, length / 2 and length - 1.
template <typename Word>
[[gnu::always_inline]] constexpr Word Hash1To3(Word length, Word first, Word middle, Word last) {
  return ShiftMix((first + (middle << 8)) * k2 ^ (length + (last << 2)) * k0) * k2;
}

// The first and last four bytes.
template <typename Word>
[[gnu::always_inline]] inline Pair<Word> Reduce4To7(Word length, Word first, Word last) {
  return {length + (first << 3), last};
}

// The first and last eight bytes.
template <typename Word>
[[gnu::always_inline]] inline Pair<Word> Reduce8To16(Word mul, Word first, Word last) {
  const Word a = first + k2;
  return {Rotate(last, 37) * mul + a, (Rotate(a, 25) + last) * mul};
}

// The first and last sixteen bytes; `head` is the first word, already multiplied.
template <typename Word>
[[gnu::always_inline]] inline Pair<Word> Reduce17To32(Word mul, Word head, Word second,
                                                      Word before_last, Word last) {
  const Word c = last * mul;
  return {Rotate(head + second, 43) + Rotate(c, 30) + before_last * k2,
          head + Rotate(second + k2, 18) + c};
}

}  // namespace light::farmhash
