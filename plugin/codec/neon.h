// The operations of scalar.h, for NEON with the CRC extension.
#pragma once

#if defined(__aarch64__)
#include <arm_acle.h>
#include <arm_neon.h>

#include <array>
#include <cstdint>

#include "plugin/codec/shuffles.h"

namespace braid::codec::neon {

inline constexpr const char* kName = "NEON";

using Vector = uint8x16x4_t;

template <class Quarter>
Vector each(Quarter quarter) {
  return {{quarter(0), quarter(1), quarter(2), quarter(3)}};
}

inline uint8x16_t bitOfEachByte() { return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)); }

inline Vector load(const uint8_t* from) { return vld1q_u8_x4(from); }
inline void store(uint8_t* to, const Vector& vector) { vst1q_u8_x4(to, vector); }

inline Vector add(const Vector& vector, uint8_t amount) {
  return each([&](int i) { return vaddq_u8(vector.val[i], vdupq_n_u8(amount)); });
}
inline Vector either(const Vector& one, const Vector& other) {
  return each([&](int i) { return vorrq_u8(one.val[i], other.val[i]); });
}

inline uint32_t sum(const std::array<Vector, 4>& vectors) {
  uint16x8_t sums = vdupq_n_u16(0);
  for (const Vector& vector : vectors) {
    for (const uint8x16_t quarter : vector.val) sums = vpadalq_u8(sums, quarter);
  }
  return vaddlvq_u16(sums);
}

inline uint64_t having(const Vector& vector, uint8_t bits) {
  const Vector marks =
      each([&](int i) { return vandq_u8(vtstq_u8(vector.val[i], vdupq_n_u8(bits)), bitOfEachByte()); });
  const uint8x16_t nibbles =
      vpaddq_u8(vpaddq_u8(marks.val[0], marks.val[1]), vpaddq_u8(marks.val[2], marks.val[3]));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(nibbles, nibbles)), 0);
}

inline uint8x16_t chosenIn(uint64_t mask, int quarter) {
  const uint8x16_t owners = vcombine_u8(vdup_n_u8(2 * quarter), vdup_n_u8(2 * quarter + 1));
  return vtstq_u8(vqtbl1q_u8(vreinterpretq_u8_u64(vdupq_n_u64(mask)), owners), bitOfEachByte());
}

inline Vector addWhere(const Vector& vector, uint64_t mask, uint8_t amount) {
  return each(
      [&](int i) { return vaddq_u8(vector.val[i], vandq_u8(chosenIn(mask, i), vdupq_n_u8(amount))); });
}

inline void compress(uint8_t* to, const Vector& vector, uint64_t mask) {
  for (const uint8x16_t quarter : vector.val) {
    for (const uint8x8_t eight : {vget_low_u8(quarter), vget_high_u8(quarter)}) {
      vst1_u8(to, vtbl1_u8(eight, vld1_u8(kShuffles<true>[mask & 0xff].data())));
      to += __builtin_popcount(mask & 0xff);
      mask >>= 8;
    }
  }
}

inline Vector expand(const Vector& vector, uint64_t mask, const uint8_t* from) {
  const auto eight = [&](uint8x8_t others) {
    const uint8x8_t bytes = vtbx1_u8(others, vld1_u8(from), vld1_u8(kShuffles<false>[mask & 0xff].data()));
    from += __builtin_popcount(mask & 0xff);
    mask >>= 8;
    return bytes;
  };
  return each([&](int i) {
    const uint8x8_t low = eight(vget_low_u8(vector.val[i]));
    return vcombine_u8(low, eight(vget_high_u8(vector.val[i])));
  });
}

template <size_t kWidth>
std::array<Vector, kWidth> split(const uint8_t* from) {
  std::array<Vector, kWidth> planes;
  for (int i = 0; i < 4; ++i, from += 16 * kWidth) {
    const auto bytes = [from] {
      if constexpr (kWidth == 2) {
        return vld2q_u8(from);
      } else {
        return vld4q_u8(from);
      }
    }();
    for (size_t plane = 0; plane < kWidth - 2; ++plane) planes[plane].val[i] = bytes.val[plane];
    const uint8x16_t low = bytes.val[kWidth - 2];
    const uint8x16_t high = bytes.val[kWidth - 1];
    planes[kWidth - 2].val[i] = vsriq_n_u8(vshlq_n_u8(low, 1), high, 7);
    planes[kWidth - 1].val[i] = vsriq_n_u8(vshlq_n_u8(high, 1), low, 7);
  }
  return planes;
}

template <size_t kWidth>
void merge(uint8_t* to, const std::array<Vector, kWidth>& planes) {
  for (int i = 0; i < 4; ++i, to += 16 * kWidth) {
    const uint8x16_t low = vsliq_n_u8(vshrq_n_u8(planes[kWidth - 2].val[i], 1), planes[kWidth - 1].val[i], 7);
    const uint8x16_t high =
        vsliq_n_u8(vshrq_n_u8(planes[kWidth - 1].val[i], 1), planes[kWidth - 2].val[i], 7);
    if constexpr (kWidth == 2) {
      vst2q_u8(to, (uint8x16x2_t{{low, high}}));
    } else {
      vst4q_u8(to, (uint8x16x4_t{{planes[0].val[i], planes[1].val[i], low, high}}));
    }
  }
}

inline uint32_t crc(uint32_t state, uint64_t word) { return __crc32cd(state, word); }

}  // namespace braid::codec::neon
#endif
