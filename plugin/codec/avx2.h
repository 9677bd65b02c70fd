// The operations of scalar.h, for AVX2.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstdint>

#include "plugin/codec/shuffles.h"

namespace braid::codec::avx2 {

inline constexpr const char* kName = "AVX2";

struct Vector {
  __m256i low;
  __m256i high;
};

inline __m256i all(uint8_t byte) { return _mm256_set1_epi8(static_cast<char>(byte)); }
inline __m256i loadHalf(const uint8_t* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}
inline void storeHalf(uint8_t* to, __m256i half) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), half);
}

inline Vector load(const uint8_t* from) { return {loadHalf(from), loadHalf(from + 32)}; }
inline void store(uint8_t* to, const Vector& vector) {
  storeHalf(to, vector.low);
  storeHalf(to + 32, vector.high);
}

inline Vector add(const Vector& vector, uint8_t amount) {
  return {_mm256_add_epi8(vector.low, all(amount)), _mm256_add_epi8(vector.high, all(amount))};
}
inline Vector either(const Vector& one, const Vector& other) {
  return {one.low | other.low, one.high | other.high};
}

inline uint32_t sum(const std::array<Vector, 4>& vectors) {
  __m256i sums{};
  for (const Vector& vector : vectors)
    sums += _mm256_sad_epu8(vector.low, __m256i{}) + _mm256_sad_epu8(vector.high, __m256i{});
  return sums[0] + sums[1] + sums[2] + sums[3];
}

inline uint64_t topBits(__m256i low, __m256i high) {
  return static_cast<uint32_t>(_mm256_movemask_epi8(low)) |
         uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(high))} << 32;
}

inline uint64_t having(const Vector& vector, uint8_t bits) {
  if (__builtin_constant_p(bits) && __builtin_popcount(bits) == 1) {
    const int shift = 7 - __builtin_ctz(bits);
    return topBits(_mm256_slli_epi16(vector.low, shift), _mm256_slli_epi16(vector.high, shift));
  }
  return ~topBits(_mm256_cmpeq_epi8(vector.low & all(bits), __m256i{}),
                  _mm256_cmpeq_epi8(vector.high & all(bits), __m256i{}));
}

inline Vector addWhere(const Vector& vector, uint64_t mask, uint8_t amount) {
  constexpr int64_t kOnes = 0x0101010101010101;
  const __m256i bit = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
  const __m256i masks = _mm256_set1_epi64x(static_cast<int64_t>(mask));
  const auto half = [&](__m256i bytes, int64_t first) {
    const __m256i owners =
        _mm256_setr_epi64x(kOnes * first, kOnes * (first + 1), kOnes * (first + 2), kOnes * (first + 3));
    return _mm256_add_epi8(bytes,
                           _mm256_cmpeq_epi8(_mm256_shuffle_epi8(masks, owners) & bit, bit) & all(amount));
  };
  return {half(vector.low, 0), half(vector.high, 4)};
}

inline __m128i shuffled(const uint8_t* eight, const std::array<uint8_t, 8>& shuffle) {
  return _mm_shuffle_epi8(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(eight)),
                          _mm_loadl_epi64(reinterpret_cast<const __m128i*>(shuffle.data())));
}

inline void compress(uint8_t* to, const Vector& vector, uint64_t mask) {
  std::array<uint8_t, 64> bytes;
  store(bytes.data(), vector);
#pragma GCC unroll 8
  for (size_t group = 0; group < 8; ++group, mask >>= 8) {
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to),
                     shuffled(&bytes[8 * group], kShuffles<true>[mask & 0xff]));
    to += __builtin_popcount(mask & 0xff);
  }
}

inline Vector expand(const Vector& vector, uint64_t mask, const uint8_t* from) {
  const Vector chosen = addWhere(Vector(), mask, 0xff);
  const auto eight = [&] {
    const __m128i bytes = shuffled(from, kShuffles<false>[mask & 0xff]);
    from += __builtin_popcount(mask & 0xff);
    mask >>= 8;
    return bytes;
  };
  const auto half = [&] {
    const __m128i first = eight(), second = eight(), third = eight(), fourth = eight();
    return _mm256_setr_m128i(_mm_unpacklo_epi64(first, second), _mm_unpacklo_epi64(third, fourth));
  };
  const __m256i low = half();
  return {_mm256_andnot_si256(chosen.low, vector.low) | low,
          _mm256_andnot_si256(chosen.high, vector.high) | half()};
}

// The even and the odd bytes of two vectors, and back.
inline std::array<Vector, 2> unzip(const Vector& first, const Vector& second) {
  const auto pack = [](__m256i low, __m256i high) {
    return _mm256_permute4x64_epi64(_mm256_packus_epi16(low, high), 0xd8);
  };
  const __m256i lowBytes = _mm256_set1_epi16(0xff);
  const auto even = [&](const Vector& both) { return pack(both.low & lowBytes, both.high & lowBytes); };
  const auto odd = [&](const Vector& both) {
    return pack(_mm256_srli_epi16(both.low, 8), _mm256_srli_epi16(both.high, 8));
  };
  return {{{even(first), even(second)}, {odd(first), odd(second)}}};
}

inline std::array<Vector, 2> zip(const Vector& even, const Vector& odd) {
  const auto weave = [](__m256i evens, __m256i odds) {
    evens = _mm256_permute4x64_epi64(evens, 0xd8);
    odds = _mm256_permute4x64_epi64(odds, 0xd8);
    return Vector{_mm256_unpacklo_epi8(evens, odds), _mm256_unpackhi_epi8(evens, odds)};
  };
  return {weave(even.low, odd.low), weave(even.high, odd.high)};
}

// Of each value's top 16 bits.
template <size_t kWidth, int kBits>
Vector rotateLeft(const Vector& values) {
  const auto half = [](__m256i halves) {
    const __m256i rotated = _mm256_slli_epi16(halves, kBits) | _mm256_srli_epi16(halves, 16 - kBits);
    return kWidth == 2 ? rotated : _mm256_blend_epi16(halves, rotated, 0xaa);
  };
  return {half(values.low), half(values.high)};
}

template <size_t kWidth>
std::array<Vector, kWidth> split(const uint8_t* from) {
  const auto part = [from](size_t index) { return rotateLeft<kWidth, 1>(load(from + 64 * index)); };
  const auto first = unzip(part(0), part(1));
  if constexpr (kWidth == 2) {
    return first;
  } else {
    const auto second = unzip(part(2), part(3));
    const auto even = unzip(first[0], second[0]);
    const auto odd = unzip(first[1], second[1]);
    return {even[0], odd[0], even[1], odd[1]};
  }
}

template <size_t kWidth>
void merge(uint8_t* to, const std::array<Vector, kWidth>& planes) {
  const auto put = [&to](const std::array<Vector, 2>& parts) {
    store(to, rotateLeft<kWidth, 15>(parts[0]));
    store(to + 64, rotateLeft<kWidth, 15>(parts[1]));
    to += 128;
  };
  if constexpr (kWidth == 2) {
    put(zip(planes[0], planes[1]));
  } else {
    const auto even = zip(planes[0], planes[2]);
    const auto odd = zip(planes[1], planes[3]);
    put(zip(even[0], odd[0]));
    put(zip(even[1], odd[1]));
  }
}

inline uint32_t crc(uint32_t state, uint64_t word) { return _mm_crc32_u64(state, word); }

}  // namespace braid::codec::avx2
