// Formats a vector of numbers at once, with no branch on their lengths.
#include "text/format.h"

#include <cstring>

#include "text/digits.h"

namespace light::LIGHT_ISA {
namespace {

// Each lane's ShortText.
struct Texts {
  U64 words[3];
};

// A number to spell. Its integer `digits` has zeros in the places of a point, an "e" and its sign.
struct Numeral {
  U64 digits;
  I64 negative;
  I64 places;  // characters after the point; 0 for no point
  U64 suffix;  // turns zeros among the last eight characters into others, by xor
};

// `byte` where it belongs in word `index` of a text, if its offset `at` (in bits) lies there.
U64 ByteAt(U64 byte, I64 at, int index) { return byte << U64(at & 63) & U64(at >> 6 == index); }

// `digits` are the numeral's, right-aligned. Offsets in them are counted in bits.
template <bool kSpaces>
Texts LayOut(const Numeral& numeral, Texts digits, int width) {
  U64* words = digits.words;
  const I64 in_first = words[0] != 0, in_second = words[1] != 0, has_point = numeral.places != 0;
  const I64 point = 184 - (numeral.places << 3);
  I64 start = I64(LeadingZeroBits(in_first ? words[0] : in_second ? words[1] : words[2]));
  start += in_first ? I64{} : in_second ? I64{} + 64 : I64{} + 128;
  start = (has_point & (start >= point) ? point - 8 : start) - (numeral.negative & 8);
  const I64 padded = start < 192 - 8 * width ? start : 192 - 8 * width;

  const U64 sign = U64(numeral.negative) & ('0' ^ '-');
  words[2] ^= numeral.suffix;
  for (int i = 0; i < 3; ++i) {
    words[i] ^= kZeros ^ ByteAt(U64(has_point) & ('0' ^ '.'), point, i);
    if (!kSpaces) continue;
    const U64 before = (ByteAt(U64{} + 1, start, i) - 1) & U64(start >= 64 * i);
    words[i] ^= ByteAt(sign, start, i) | (before & 0x1010101010101010);  // '0' ^ ' '
  }

  // Shift the text to the second byte. The first is for its size.
  const I64 shift = padded - 8, by_one = shift >= 64, by_two = shift >= 128;
  const U64 first = by_two ? words[2] : by_one ? words[1] : words[0];
  const U64 second = (by_one ? words[2] : words[1]) & ~U64(by_two), third = words[2] & ~U64(by_one);
  const U64 bits = U64(shift) & 63;
  const U64 head = (Straddle(first, second, bits) >> 8 ^ (kSpaces ? U64{} : sign)) << 8;
  return {head | U64(192 - padded) >> 1, Straddle(second, third, bits), third >> bits};
}

// Spells the Numeral that `read(bits, done)` makes of each 64-bit value, unless it clears `done`.
template <bool kSpaces, typename Read>
[[gnu::flatten]] bool SpellAll(const void* values, size_t count, int width, ShortText* out,
                               Read read) {
  // One long chain of dependent instructions would leave the processor waiting. In several short
  // loops over a block, it overlaps the work of many vectors.
  constexpr size_t kBlock = 16;
  U64 bits[kBlock];
  I64 done[kBlock], all = ~I64{};
  Numeral numerals[kBlock];
  Texts texts[kBlock];
  for (size_t first = 0; first < count; first += kBlock * kLanes) {
    const size_t size = count - first < kBlock * kLanes ? count - first : kBlock * kLanes;
    const size_t vectors = (size + kLanes - 1) / kLanes;
    bits[vectors - 1] = U64{};
    std::memcpy(bits, static_cast<const char*>(values) + 8 * first, 8 * size);
    for (size_t i = 0; i < vectors; ++i) {
      done[i] = ~I64{};
      numerals[i] = read(bits[i], done[i]);
      all &= done[i];
    }
    for (size_t i = 0; i < vectors; ++i) {
      U64 low = numerals[i].digits, middle = Divide1e8(low);
      const U64 high = Divide1e8(middle);
      texts[i] = {high, middle, low};
    }
    for (size_t i = 0; i < vectors; ++i) {
      for (U64& word : texts[i].words) word = Digits(word);
    }
    for (size_t i = 0; i < vectors; ++i) {
      texts[i] = LayOut<kSpaces>(numerals[i], texts[i], width);
      texts[i].words[0] &= U64(done[i]);
    }
    const auto store = [&](size_t i, size_t lane) {
      char* to = reinterpret_cast<char*>(out + first + i * kLanes + lane);
      for (int k = 0; k < 3; ++k) {
        const uint64_t word = texts[i].words[k][lane];
        std::memcpy(to + 8 * k, &word, 8);
      }
    };
    for (size_t i = 0; i < size / kLanes; ++i) {
      for (size_t lane = 0; lane < kLanes; ++lane) store(i, lane);
    }
    for (size_t lane = 0; lane < size % kLanes; ++lane) store(size / kLanes, lane);
  }
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (!all[lane]) return false;
  }
  return true;
}

template <typename Read>
bool SpellAll(const void* values, size_t count, const Style& style, ShortText* out, Read read) {
  return style.width && style.flag != '0' ? SpellAll<true>(values, count, style.width, out, read)
                                          : SpellAll<false>(values, count, style.width, out, read);
}

// These three are for 0 <= x < 2^52. Halves go to the even neighbour.
F64 Round(F64 x) { return x + 0x1p52 - 0x1p52; }
F64 Floor(F64 x) { return Round(x) > x ? Round(x) - 1 : Round(x); }
U64 ToInteger(F64 whole) { return U64(whole + 0x1p52) ^ kBitsOf2p52; }
F64 Abs(F64 x) { return F64(U64(x) << 1 >> 1); }

F64 Powers(const double* power_of_10, I64 exponents) {
  F64 powers;
  for (size_t lane = 0; lane < kLanes; ++lane) powers[lane] = power_of_10[exponents[lane]];
  return powers;
}

bool FormatFixed(const double* values, size_t count, const Style& style, ShortText* out) {
  const int places = style.precision;
  const double scale = PowersOf10()[places];
  const uint64_t unit = places ? 10 * scale : 1;
  const double limit = places < 4 ? 1e15 : 1.8e19 / unit;
  return SpellAll(values, count, style, out, [=](U64 bits, I64& done) {
    const F64 x = Abs(F64(bits)), whole = places ? Floor(x) : F64{};
    const F64 scaled = (x - whole) * scale, fraction = Round(scaled);
    // Scaling a float's 24 bits is exact. Other values may have been rounded onto a half.
    done = ((Abs(scaled - fraction) < 0.5) | (bits << 35 == 0)) & (x < limit);
    const U64 rest = fraction == scale ? U64{} + unit : ToInteger(fraction);
    return Numeral{ToInteger(whole) * unit + rest, I64(bits) < 0, I64{} + places};
  });
}

template <bool kGeneral>
bool FormatSignificant(const double* values, size_t count, const Style& style, ShortText* out) {
  const double* power_of_10 = PowersOf10();
  const int last = style.precision - kGeneral;  // digits after the first
  const double one = power_of_10[last], ten = 10 * one;
  return SpellAll(values, count, style, out, [=](U64 bits, I64& done) {
    const F64 x = Abs(F64(bits));
    const I64 usual = (x > 1e-98) & (x < 1e99);  // the exponent has two digits
    const U64 biased = usual ? U64(x) >> 52 : U64{} + 1023;
    // The binary exponent times log10(2) is the decimal one, or one less.
    I64 exponent = I64((MultiplyLow(biased, 315653) + ((400 << 20) - 1023 * 315653)) >> 20) - 400;
    F64 scaled = x * Powers(power_of_10, last - exponent);
    const I64 too_long = scaled >= ten;
    scaled = too_long ? scaled * 0.1 : scaled;
    F64 digits = Round(scaled);
    done = (usual | (x == 0)) & (0.5 - Abs(scaled - digits) > scaled * 0x1p-50);
    const I64 carried = digits == ten;
    digits = carried ? F64{} + one : digits;
    exponent -= too_long + carried;

    const I64 plain = kGeneral ? (exponent >= -4) & (exponent <= last) : I64{};
    I64 places = last - (exponent & plain);
    for (int zeros = 8; kGeneral && zeros; zeros /= 2) {
      const F64 shorter = Round(digits * power_of_10[-zeros]);
      const I64 drop = (shorter * power_of_10[zeros] == digits) & (places >= zeros);
      digits = drop ? shorter : digits;
      places -= drop & zeros;
    }
    const F64 unit = kGeneral ? Powers(power_of_10, places) : F64{} + one;
    const F64 gap = places != 0 ? Floor(digits / unit) * unit * 9 : F64{};
    const U64 mantissa = ToInteger(digits + gap);

    const U64 size = U64(exponent < 0 ? -exponent : exponent);
    const U64 sign = exponent < 0 ? U64{} + ('0' ^ '-') : U64{} + ('0' ^ '+');
    const U64 suffix = (sign << 8 | ('0' ^ 'e')) << 32;
    done &= plain | (places != 0) | (digits != 0);  // 0e+00 would lose its first digit
    return Numeral{plain ? mantissa : mantissa * 10000 + size, I64(bits) < 0,
                   places + (~plain & (places != 0) & 4), suffix & ~U64(plain)};
  });
}

}  // namespace

void FormatIntegers(const uint64_t* values, size_t count, bool is_signed, const Style& style,
                    ShortText* out) {
  const int64_t may_be_negative = is_signed ? -1 : 0;
  SpellAll(values, count, style, out, [=](U64 bits, I64&) {
    const I64 negative = (I64(bits) < 0) & may_be_negative;
    return Numeral{negative ? -bits : bits, negative};
  });
}

bool FormatReals(const double* values, size_t count, const Style& style, ShortText* out) {
  if (style.notation == 'f') return FormatFixed(values, count, style, out);
  return style.notation == 'e' ? FormatSignificant<false>(values, count, style, out)
                               : FormatSignificant<true>(values, count, style, out);
}

}  // namespace light::LIGHT_ISA
