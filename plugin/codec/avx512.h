// The operations of scalar.h, for AVX-512 with VBMI2.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstdint>

namespace braid::codec::avx512 {

inline constexpr const char* kName = "AVX-512";

struct Vector {
  __m512i bytes;
};

inline __m512i all(uint8_t byte) { return _mm512_set1_epi8(static_cast<char>(byte)); }

inline Vector load(const uint8_t* from) { return {_mm512_loadu_si512(from)}; }
inline void store(uint8_t* to, Vector vector) { _mm512_storeu_si512(to, vector.bytes); }
inline Vector add(Vector vector, uint8_t amount) { return {_mm512_add_epi8(vector.bytes, all(amount))}; }
inline Vector either(Vector one, Vector other) { return {one.bytes | other.bytes}; }
inline uint64_t having(Vector vector, uint8_t bits) { return _mm512_test_epi8_mask(vector.bytes, all(bits)); }

inline uint32_t sum(const std::array<Vector, 4>& vectors) {
  __m512i sums{};
  for (const Vector& vector : vectors) sums += _mm512_sad_epu8(vector.bytes, __m512i{});
  const __m128i words = _mm512_maskz_cvtepi64_epi16(0xff, sums);
  const auto quarters = static_cast<uint64_t>(words[0] + words[1]);
  return quarters * 0x0001000100010001 >> 48;
}

inline Vector addWhere(Vector vector, uint64_t mask, uint8_t amount) {
  return {_mm512_mask_add_epi8(vector.bytes, mask, vector.bytes, all(amount))};
}

// By way of a register, since compressing into memory is very slow on Zen 4.
inline void compress(uint8_t* to, Vector vector, uint64_t mask) {
  _mm512_storeu_si512(to, _mm512_maskz_compress_epi8(mask, vector.bytes));
}

inline Vector expand(Vector vector, uint64_t mask, const uint8_t* from) {
  return {_mm512_mask_expand_epi8(vector.bytes, mask, _mm512_loadu_si512(from))};
}

template <class Index>
__m512i indices(Index index) {
  std::array<uint8_t, 64> bytes;
#pragma GCC unroll 64
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = index(i);
  return _mm512_loadu_si512(bytes.data());
}

// The even and the odd bytes of two vectors, and back.
inline std::array<Vector, 2> unzip(__m512i first, __m512i second) {
  return {{{_mm512_permutex2var_epi8(first, indices([](size_t i) { return 2 * i; }), second)},
           {_mm512_permutex2var_epi8(first, indices([](size_t i) { return 2 * i + 1; }), second)}}};
}

inline std::array<Vector, 2> zip(__m512i even, __m512i odd) {
  return {{{_mm512_permutex2var_epi8(even, indices([](size_t i) { return i / 2 + i % 2 * 64; }), odd)},
           {_mm512_permutex2var_epi8(even, indices([](size_t i) { return 32 + i / 2 + i % 2 * 64; }), odd)}}};
}

inline __m512i rotateLeft(__m512i halves) { return _mm512_shldi_epi16(halves, halves, 1); }
inline __m512i rotateRight(__m512i halves) { return _mm512_shrdi_epi16(halves, halves, 1); }

inline constexpr uint32_t kTopHalves = 0xaaaaaaaa;

template <size_t kWidth>
std::array<Vector, kWidth> split(const uint8_t* from) {
  const auto part = [from](size_t index) {
    const __m512i values = _mm512_loadu_si512(from + 64 * index);
    return kWidth == 2 ? rotateLeft(values) : _mm512_mask_shldi_epi16(values, kTopHalves, values, values, 1);
  };
  const auto first = unzip(part(0), part(1));
  if constexpr (kWidth == 2) {
    return first;
  } else {
    const auto second = unzip(part(2), part(3));
    const auto even = unzip(first[0].bytes, second[0].bytes);
    const auto odd = unzip(first[1].bytes, second[1].bytes);
    return {even[0], odd[0], even[1], odd[1]};
  }
}

template <size_t kWidth>
void merge(uint8_t* to, const std::array<Vector, kWidth>& planes) {
  const auto put = [&to](const std::array<Vector, 2>& parts) {
    for (const auto& [values] : parts) {
      _mm512_storeu_si512(to, kWidth == 2 ? rotateRight(values)
                                          : _mm512_mask_shrdi_epi16(values, kTopHalves, values, values, 1));
      to += 64;
    }
  };
  if constexpr (kWidth == 2) {
    put(zip(planes[0].bytes, planes[1].bytes));
  } else {
    const auto even = zip(planes[0].bytes, planes[2].bytes);
    const auto odd = zip(planes[1].bytes, planes[3].bytes);
    put(zip(even[0].bytes, odd[0].bytes));
    put(zip(even[1].bytes, odd[1].bytes));
  }
}

inline uint32_t crc(uint32_t state, uint64_t word) { return _mm_crc32_u64(state, word); }

}  // namespace braid::codec::avx512
