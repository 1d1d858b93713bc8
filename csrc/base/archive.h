// Turns structs into bytes and back. A struct takes part by listing its members:
//
//   auto Fields() { return std::tie(name, size); }
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace light {
namespace archive {

template <typename T>
inline constexpr bool kIsScalar = std::is_integral_v<T> || std::is_enum_v<T>;
template <typename T>
inline constexpr bool kIsVector = false;
template <typename T>
inline constexpr bool kIsVector<std::vector<T>> = true;

template <typename T>
void Write(T& value, std::string& out) {
  if constexpr (kIsScalar<T>) {
    const auto word = static_cast<uint64_t>(value);
    out.append(reinterpret_cast<const char*>(&word), sizeof word);
  } else if constexpr (std::is_same_v<T, std::string> || kIsVector<T>) {
    size_t size = value.size();
    Write(size, out);
    if constexpr (kIsVector<T>) {
      for (auto& item : value) Write(item, out);
    } else {
      out += value;
    }
  } else {
    std::apply([&](auto&... fields) { (Write(fields, out), ...); }, value.Fields());
  }
}

inline std::string_view Cut(std::string_view& in, size_t size) {
  if (size > in.size()) throw Error(Code::kInvalidArgument, "These bytes are no reader position.");
  const std::string_view head = in.substr(0, size);
  in.remove_prefix(size);
  return head;
}

template <typename T>
T Read(std::string_view& in) {
  T value{};
  if constexpr (kIsScalar<T>) {
    value = static_cast<T>(Load<uint64_t>(Cut(in, 8).data()));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = Cut(in, Read<size_t>(in));
  } else if constexpr (kIsVector<T>) {
    for (auto n = Read<size_t>(in); n > 0; --n) value.push_back(Read<typename T::value_type>(in));
  } else {
    const auto read = [&](auto& field) { field = Read<std::decay_t<decltype(field)>>(in); };
    std::apply([&](auto&... fields) { (read(fields), ...); }, value.Fields());
  }
  return value;
}

}  // namespace archive

template <typename T>
std::string Serialize(T value) {
  std::string out;
  archive::Write(value, out);
  return out;
}

template <typename T>
T Deserialize(std::string_view bytes) {
  return archive::Read<T>(bytes);
}

}  // namespace light
