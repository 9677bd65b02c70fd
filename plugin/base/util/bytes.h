// Plain values in unaligned bytes, as the wire has them.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace braid {

// Takes a value from the front of `rest`, unless that is too short.
template <class T>
bool takeFrom(std::span<const std::byte>& rest, T& value) {
  if (rest.size() < sizeof value) return false;
  std::memcpy(&value, rest.data(), sizeof value);
  rest = rest.subspan(sizeof value);
  return true;
}

// Gives the end of what it wrote.
template <class T>
std::byte* put(std::byte* to, const T& value) {
  return static_cast<std::byte*>(mempcpy(to, &value, sizeof value));
}

}  // namespace braid
