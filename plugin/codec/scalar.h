// The operations that kernels.cc is written in, one byte at a time. This is their definition; the other
// instruction sets must agree with it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace braid::codec::scalar {

inline constexpr const char* kName = "scalar";

// One byte of each of 64 values. Bit i of a mask is about byte i.
using Vector = std::array<uint8_t, 64>;

inline Vector load(const uint8_t* from) {
  Vector vector;
  std::memcpy(vector.data(), from, vector.size());
  return vector;
}
inline void store(uint8_t* to, const Vector& vector) { std::memcpy(to, vector.data(), vector.size()); }

inline Vector add(Vector vector, uint8_t amount) {
  for (uint8_t& byte : vector) byte += amount;
  return vector;
}

inline uint32_t sum(const std::array<Vector, 4>& vectors) {
  uint32_t total = 0;
  for (const Vector& vector : vectors) {
    for (const uint8_t byte : vector) total += byte;
  }
  return total;
}

inline Vector either(Vector one, const Vector& other) {
  for (size_t i = 0; i < one.size(); ++i) one[i] |= other[i];
  return one;
}

// The bytes that have any of these bits.
inline uint64_t having(const Vector& vector, uint8_t bits) {
  uint64_t mask = 0;
  for (size_t i = 0; i < vector.size(); ++i) mask |= uint64_t{(vector[i] & bits) != 0} << i;
  return mask;
}

inline Vector addWhere(Vector vector, uint64_t mask, uint8_t amount) {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] += (mask >> i & 1) != 0 ? amount : 0;
  return vector;
}

// Writes the chosen bytes one after another, and perhaps others up to 64 in all.
inline void compress(uint8_t* to, const Vector& vector, uint64_t mask) {
  for (; mask != 0; mask &= mask - 1) *to++ = vector[__builtin_ctzll(mask)];
}

inline Vector expand(Vector vector, uint64_t mask, const uint8_t* from) {
  for (; mask != 0; mask &= mask - 1) vector[__builtin_ctzll(mask)] = *from++;
  return vector;
}

// Splits 64 values into their bytes. The top 16 bits are first rotated left by one, so that the last plane
// is the exponent of bf16 and fp32, and begins with that of fp16.
template <size_t kWidth>
std::array<Vector, kWidth> split(const uint8_t* from) {
  std::array<Vector, kWidth> planes;
  for (size_t i = 0; i < 64; ++i, from += kWidth) {
    for (size_t plane = 0; plane < kWidth - 2; ++plane) planes[plane][i] = from[plane];
    planes[kWidth - 2][i] = from[kWidth - 2] << 1 | from[kWidth - 1] >> 7;
    planes[kWidth - 1][i] = from[kWidth - 1] << 1 | from[kWidth - 2] >> 7;
  }
  return planes;
}

template <size_t kWidth>
void merge(uint8_t* to, const std::array<Vector, kWidth>& planes) {
  for (size_t i = 0; i < 64; ++i, to += kWidth) {
    for (size_t plane = 0; plane < kWidth - 2; ++plane) to[plane] = planes[plane][i];
    to[kWidth - 2] = planes[kWidth - 2][i] >> 1 | planes[kWidth - 1][i] << 7;
    to[kWidth - 1] = planes[kWidth - 1][i] >> 1 | planes[kWidth - 2][i] << 7;
  }
}

// CRC-32C over the word's eight bytes.
inline uint32_t crc(uint32_t state, uint64_t word) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0x82f63b78;
    }
    return table;
  }();
  for (int byte = 0; byte < 8; ++byte, word >>= 8) state = state >> 8 ^ kTable[(state ^ word) & 0xff];
  return state;
}

}  // namespace braid::codec::scalar
