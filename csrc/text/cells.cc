#include "text/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <string>

namespace light::text {
namespace {

using std::string_view;
constexpr size_t kNowhere = string_view::npos;

constexpr string_view kSpaces = " \t\r\n";
constexpr string_view kUsualSeparators = "|^,;\x02";  // the last is Hive's

bool Among(char c, string_view set) { return std::find(set.begin(), set.end(), c) != set.end(); }
bool IsDigit(char c) { return '0' <= c && c <= '9'; }

bool Consume(string_view& text, string_view start) {
  if (text.substr(0, start.size()) != start) return false;
  text.remove_prefix(start.size());
  return true;
}

void Skip(string_view& text, string_view set) {
  while (!text.empty() && Among(text.front(), set)) text.remove_prefix(1);
}

string_view Trimmed(string_view text, string_view set = kSpaces) {
  Skip(text, set);
  while (!text.empty() && Among(text.back(), set)) text.remove_suffix(1);
  return text;
}

// `words` are in lower case.
bool IsOneOf(string_view text, std::initializer_list<string_view> words) {
  const auto same = [](char a, char b) { return ('A' <= a && a <= 'Z' ? a + 32 : a) == b; };
  return std::any_of(words.begin(), words.end(), [&](string_view word) {
    return std::equal(text.begin(), text.end(), word.begin(), word.end(), same);
  });
}

bool IsNullEntry(string_view entry) {
  return entry == "None" || entry == "nan" || entry == "null" || entry == "NULL" || entry == "\\N";
}

// Takes off what Python, JSON, SQL or Scala puts around a list, and says whether there was any.
bool Unwrap(string_view& cell, bool has_commas) {
  string_view inner = cell;
  bool opened = false;
  if (cell.size() >= 2 && cell.back() == ']') opened = Consume(inner, "[");
  if (cell.size() >= 2 && cell.back() == '}' && has_commas) opened = Consume(inner, "{");
  if (cell.size() >= 2 && cell.back() == ')' && has_commas) {
    for (const string_view start : {"(", "WrappedArray(", "ArraySeq(", "ArrayBuffer(", "List("}) {
      opened = opened || Consume(inner, start);
    }
  }
  if (opened) cell = Trimmed(inner.substr(0, inner.size() - 1));
  return opened;
}

bool HasOnlyNumbersAndSpaces(string_view cell) {
  while (!cell.empty()) {
    if (IsDigit(cell[0]) || Among(cell[0], "-+.e \t\r\n")) {
      cell.remove_prefix(1);
    } else if (!Consume(cell, "nan") && !Consume(cell, "None")) {
      return false;
    }
  }
  return true;
}

// Cuts 'a', "a" or b'a' from the start of `rest`, and returns what is between the quotes.
std::optional<string_view> CutQuoted(string_view& rest) {
  const size_t open = rest.size() > 1 && Among(rest[0], "bu");
  if (rest.empty() || !Among(rest[open], "'\"")) return std::nullopt;
  for (size_t end = open + 1; end < rest.size(); end += 1 + (rest[end] == '\\')) {
    if (rest[end] != rest[open]) continue;
    const string_view entry = rest.substr(open + 1, end - open - 1);
    rest.remove_prefix(end + 1);
    return entry;
  }
  return std::nullopt;
}

// NumPy puts only spaces between the entries of ['a' None 'b'].
size_t SizeOfSpacedNull(string_view rest) {
  const size_t size = rest.size();
  if (!Consume(rest, "None") && !Consume(rest, "nan")) return kNowhere;
  const size_t word = size - rest.size();
  Skip(rest, kSpaces);
  const bool spaced = size - rest.size() > word;
  const bool entry = Consume(rest, "'") || Consume(rest, "\"") || Consume(rest, "None") ||
                     Consume(rest, "nan");
  return spaced && entry ? word : kNowhere;
}

// Cuts one entry from the start of a list that was in brackets, and the separator after it.
string_view CutWrappedEntry(string_view& rest, string_view separators) {
  Skip(rest, "[ \t\r\n");
  // NumPy 2 prints the entries of a Python list as np.int64(7).
  const size_t call = rest.substr(0, 3) == "np." ? rest.substr(0, 16).find('(') : kNowhere;
  if (call != kNowhere) rest.remove_prefix(call + 1);
  std::optional<string_view> entry = CutQuoted(rest);
  if (!entry) {
    const string_view ends = call == kNowhere ? separators : ")";
    const size_t end = std::min({rest.find_first_of(ends), SizeOfSpacedNull(rest), rest.size()});
    entry = Trimmed(rest.substr(0, end), "] \t\r\n");
    if (IsNullEntry(*entry)) entry = "";
    rest.remove_prefix(end);
  }
  Skip(rest, ")] \t\r\n");
  if (!rest.empty() && Among(rest[0], separators)) rest.remove_prefix(1);
  return *entry;
}

// "24 660", with any of the spaces that locales put between thousands.
std::optional<double> WithSpacedThousands(string_view text) {
  std::string joined(Consume(text, "-") ? "-" : "");
  const size_t first = text.find_first_not_of("0123456789");
  if (first < 1 || first > 3) return std::nullopt;
  joined += text.substr(0, first);
  text.remove_prefix(first);
  const size_t before = joined.size();
  while (Consume(text, " ") || Consume(text, "\u00a0") || Consume(text, "\u202f")) {
    if (std::min(text.find_first_not_of("0123456789"), text.size()) != 3) return std::nullopt;
    joined += text.substr(0, 3);
    text.remove_prefix(3);
  }
  if (joined.size() == before || (!text.empty() && text[0] != '.')) return std::nullopt;
  joined += text;
  return ToNumber(joined);
}

// Digits with perhaps a sign and a point. With up to 15, they and the power of ten are exact as
// doubles, so their quotient is rounded correctly.
bool ParseShortDecimal(string_view text, double& value) {
  static constexpr double kPowers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const bool negative = text[0] == '-';
  const char *next = text.data() + negative, *const end = text.data() + text.size();
  if (next == end || end - next > 15 || !IsDigit(*next)) return false;
  int64_t digits = 0;
  for (; next < end && IsDigit(*next); ++next) digits = digits * 10 + (*next - '0');
  if (next < end && *next++ != '.') return false;
  const double divisor = kPowers[end - next];
  for (; next < end; ++next) {
    if (!IsDigit(*next)) return false;
    digits = digits * 10 + (*next - '0');
  }
  value = digits / (negative ? -divisor : divisor);
  return true;
}

}  // namespace

bool Split(string_view cell, string_view separators, bool weighted,
           std::vector<string_view>& entries) {
  if (separators.empty()) separators = kUsualSeparators;
  cell = Trimmed(cell);
  const bool wrapped = Unwrap(cell, Among(',', separators));
  if (separators == " " || HasOnlyNumbersAndSpaces(cell)) {
    separators = kSpaces;
  } else if (wrapped && cell.find_first_of(separators) == kNowhere) {
    separators = ",";
  }
  const size_t first = entries.size();
  for (bool more = !cell.empty(); more;) {
    if (wrapped) {
      entries.push_back(CutWrappedEntry(cell, separators));
      more = !cell.empty();
      continue;
    }
    const auto end = std::find_first_of(cell.begin(), cell.end(), separators.begin(),
                                        separators.end());
    const string_view entry = Trimmed(cell.substr(0, end - cell.begin()));
    entries.push_back(IsNullEntry(entry) ? "" : entry);
    more = end != cell.end();
    cell.remove_prefix(end - cell.begin() + more);
    Skip(cell, kSpaces);
  }
  for (size_t i = first; weighted && i < entries.size(); ++i) {
    const size_t colon = entries[i].rfind(':');
    if (colon != kNowhere && ToNumber(entries[i].substr(colon + 1))) {
      entries[i] = entries[i].substr(0, colon);
    }
  }
  return !wrapped || separators != kSpaces ||
         std::find(entries.begin() + first, entries.end(), "...") == entries.end();
}

string_view CutZeroFraction(string_view id) {
  const size_t point = id.find_last_not_of('0');
  if (point == kNowhere || id[point] != '.') return id;
  const string_view digits = id.substr(id[0] == '-', point - (id[0] == '-'));
  constexpr size_t kExactDigits = 15;  // of a double
  const bool whole = !digits.empty() && digits.size() <= kExactDigits &&
                     std::all_of(digits.begin(), digits.end(), IsDigit);
  return whole ? id.substr(0, point) : id;
}

std::optional<double> ToNumber(string_view cell) {
  const auto parse = [](string_view text) -> std::optional<double> {
    double value;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size()) return value;
    return std::nullopt;
  };
  if (cell.empty()) return NAN;
  if (double value; ParseShortDecimal(cell, value)) return value;
  if (const auto value = parse(cell)) return value;
  cell = Trimmed(cell);
  if (IsOneOf(cell, {"", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?", "-"})) return NAN;
  if (IsOneOf(cell, {"true", "false"})) return cell.size() == 4;
  Consume(cell, "+");
  if (const auto value = parse(cell)) return value;
  return WithSpacedThousands(cell);
}

std::optional<double> ToLabel(string_view cell) {
  if (const auto value = ToNumber(cell)) return value;
  if (IsOneOf(Trimmed(cell), {"yes", "y", "t"})) return 1;
  if (IsOneOf(Trimmed(cell), {"no", "n", "f"})) return 0;
  return std::nullopt;
}

}  // namespace light::text
