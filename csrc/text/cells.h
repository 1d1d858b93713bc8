// What a cell of text means as a list, a number or a label. Every file format goes through this.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace light::text {

// Appends the entries of a list such as `a|b`, `1 2 3`, `['a', None]` or `{1,2}`. A missing entry
// is empty. With no `separators`, each usual one counts. `weighted` takes `a:0.5` for `a`.
// Returns false for a list that NumPy shortened.
bool Split(std::string_view cell, std::string_view separators, bool weighted,
           std::vector<std::string_view>& entries);

inline constexpr char kShortened[] =
    "has \"...\" in place of most of its list. Save Python lists rather than NumPy arrays, or use "
    "Parquet";

// Without the ".0" that pandas gives to the integers of a column with nulls.
std::string_view CutZeroFraction(std::string_view id);
inline std::string_view WithoutZeroFraction(std::string_view id) {
  if (id.size() < 2) return id;
  const char last = id.back(), before = id[id.size() - 2];  // which rule out nearly all other ids
  const bool may_have = (last == '.') | ((last == '0') & ((before == '0') | (before == '.')));
  return may_have ? CutZeroFraction(id) : id;
}

// NaN for the spellings of a missing value; nothing for text that is no number.
std::optional<double> ToNumber(std::string_view cell);

// The same, and words such as "yes" and "no".
std::optional<double> ToLabel(std::string_view cell);

}  // namespace light::text
