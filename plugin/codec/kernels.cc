// The coder, written once and built for each instruction set. BRAID_KERNELS names the result.
//
// A block is 256 values, split into planes of one byte from each. A plane is zero, raw or packed. Packing
// keeps a field of a few bits of each byte, as bit planes, and the whole byte only where that field cannot
// tell it. Which field suits a plane is chosen once for a piece, from a sample.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "plugin/base/util/ordered_copy.h"
#include "plugin/codec/codec.h"

#if defined(BRAID_SCALAR)
#include "plugin/codec/scalar.h"
#define BRAID_OPERATIONS scalar
#elif defined(__AVX512VBMI2__)
#include "plugin/codec/avx512.h"
#define BRAID_OPERATIONS avx512
#elif defined(__AVX2__)
#include "plugin/codec/avx2.h"
#define BRAID_OPERATIONS avx2
#else
#include "plugin/codec/neon.h"
#define BRAID_OPERATIONS neon
#endif

namespace braid::codec {
namespace {

using namespace BRAID_OPERATIONS;

constexpr size_t kBlockValues = 256;
constexpr size_t kSampledBlocks = 6;
constexpr int kEscapesWorthABit = 6;
// Memory is asked for this far ahead, since the processor stops at the end of a page.
constexpr size_t kPrefetchBytes = 4096;
// A piece that would not save this share is not worth decoding.
constexpr size_t kMinSavingOneIn = 32;

using Plane = std::array<Vector, kBlockValues / 64>;
template <size_t kWidth>
using Block = std::array<Plane, kWidth>;

// A block's first byte has two bits of this for each plane.
enum Form : uint8_t { kZero, kRaw, kPacked, kPackedWider };

// How a piece packs a plane. A number from 1 to 6 is the width of the field. In the last plane, that of the
// exponents, it is the low bits of the distance from a base near the block's mean. In the others it is the
// high bits, since the mantissas of rounded values end in zeros.
using Field = uint8_t;
constexpr Field kNoField = 0;
constexpr Field kMaxFieldBits = 6;
constexpr Field kNonZero = 7;  // the plane is sparse

struct Shape {
  int bits;
  int lowest;
  bool hasBase;

  constexpr uint8_t mask() const { return ((1 << bits) - 1) << lowest; }
  constexpr uint8_t others() const { return ~mask(); }
};

constexpr Shape shapeOf(Field field, bool isLast) { return {field, isLast ? 0 : 8 - field, isLast}; }

// Exponents tail off towards the small, so the field reaches further down from the mean than up.
uint8_t baseFor(uint32_t sum, int bits) {
  const uint32_t values = (1 << bits) - 1;
  return (sum + kBlockValues - values * (kBlockValues * 9 / 16)) / kBlockValues;
}

// Calls `use` with the field as a constant, so that its loops unroll.
template <class Use>
auto withField(Field field, Use use) {
  switch (field) {
    case 1:
      return use.template operator()<1>();
    case 2:
      return use.template operator()<2>();
    case 3:
      return use.template operator()<3>();
    case 4:
      return use.template operator()<4>();
    case 5:
      return use.template operator()<5>();
    default:
      return use.template operator()<kMaxFieldBits>();
  }
}

template <bool kForWriting>
void prefetch(const void* place, size_t bytes) {
#pragma GCC unroll 16
  for (size_t line = 0; line < bytes; line += 64)
    __builtin_prefetch(static_cast<const char*>(place) + kPrefetchBytes + line, kForWriting);
}

template <size_t kWidth>
void splitBlock(const uint8_t* in, Block<kWidth>& block) {
#pragma GCC unroll 4
  for (size_t vector = 0; vector < 4; ++vector) {
    const std::array<Vector, kWidth> planes = split<kWidth>(in + vector * 64 * kWidth);
#pragma GCC unroll 4
    for (size_t plane = 0; plane < kWidth; ++plane) block[plane][vector] = planes[plane];
  }
}

bool isZero(const Plane& plane) {
  return having(either(either(plane[0], plane[1]), either(plane[2], plane[3])), 0xff) == 0;
}

// All ones in the field mean that the whole byte follows.
template <Shape kShape>
uint8_t* pack(const Plane& plane, uint8_t* out) {
  const uint8_t base = kShape.hasBase ? baseFor(sum(plane), kShape.bits) : 0;
  if (kShape.hasBase) *out++ = base;
  uint8_t* escapes = out + kShape.bits * kBlockValues / 8;
#pragma GCC unroll 4
  for (const Vector& bytes : plane) {
    const Vector distances = kShape.hasBase ? add(bytes, -base) : bytes;
    const uint64_t outside = having(distances, kShape.others());
    uint64_t escaped = ~uint64_t{0};
#pragma GCC unroll 6
    for (int bit = 0; bit < kShape.bits; ++bit, out += sizeof escaped) {
      const uint64_t bits = having(distances, 1 << (kShape.lowest + bit)) | outside;
      std::memcpy(out, &bits, sizeof bits);
      escaped &= bits;
    }
    compress(escapes, bytes, escaped);
    escapes += std::popcount(escaped);
  }
  return escapes;
}

template <Shape kShape>
const uint8_t* unpack(const uint8_t* in, Plane& plane) {
  const Vector bases = add(Vector{}, kShape.hasBase ? *in++ : 0);
  const uint8_t* escapes = in + kShape.bits * kBlockValues / 8;
#pragma GCC unroll 4
  for (Vector& bytes : plane) {
    Vector values = bases;
    uint64_t escaped = ~uint64_t{0};
#pragma GCC unroll 6
    for (int bit = 0; bit < kShape.bits; ++bit, in += sizeof escaped) {
      uint64_t bits = 0;
      std::memcpy(&bits, in, sizeof bits);
      values = addWhere(values, bits, 1 << (kShape.lowest + bit));
      escaped &= bits;
    }
    bytes = expand(values, escaped, escapes);
    escapes += std::popcount(escaped);
  }
  return escapes;
}

// A map has a bit for each byte that is not zero. The map's own zeros are left out in the same way.
using Map = std::array<uint64_t, 8>;

uint8_t* packSparse(const Plane& plane, uint8_t* out) {
  Map map{};
#pragma GCC unroll 4
  for (size_t vector = 0; vector < plane.size(); ++vector) map[vector] = having(plane[vector], 0xff);
  const Vector mapBytes = load(reinterpret_cast<const uint8_t*>(map.data()));
  const auto summary = static_cast<uint32_t>(having(mapBytes, 0xff));
  std::memcpy(std::exchange(out, out + sizeof summary), &summary, sizeof summary);
  compress(std::exchange(out, out + std::popcount(summary)), mapBytes, summary);
#pragma GCC unroll 4
  for (size_t vector = 0; vector < plane.size(); ++vector)
    compress(std::exchange(out, out + std::popcount(map[vector])), plane[vector], map[vector]);
  return out;
}

const uint8_t* unpackSparse(const uint8_t* in, Plane& plane) {
  uint32_t summary = 0;
  std::memcpy(&summary, std::exchange(in, in + sizeof summary), sizeof summary);
  Map map;
  store(reinterpret_cast<uint8_t*>(map.data()),
        expand(Vector{}, summary, std::exchange(in, in + std::popcount(summary))));
#pragma GCC unroll 4
  for (size_t vector = 0; vector < plane.size(); ++vector)
    plane[vector] = expand(Vector{}, map[vector], std::exchange(in, in + std::popcount(map[vector])));
  return in;
}

// About what pack() would write, from the plane's first and third vectors.
template <Shape kShape>
size_t packedSize(const Plane& plane, uint32_t sum) {
  const uint8_t base = kShape.hasBase ? baseFor(sum, kShape.bits) : 0;
  size_t size = kShape.bits * kBlockValues / 8;
  for (const size_t vector : {0, 2}) {
    const Vector distances = add(plane[vector], -base);
    size += 2 * std::popcount(having(distances, kShape.others()) |
                              ~having(add(distances, kShape.others() + 1), 0xff));
  }
  return std::min(size, kBlockValues);
}

// The bytes that the sampled blocks of one plane take with each field.
using Sizes = std::array<size_t, kNonZero + 1>;

template <bool kIsLast>
void addSizes(const Plane& plane, Sizes& sizes) {
  if (isZero(plane)) return;
  // Most planes are noise down to their low bits, which no field helps.
  if (!kIsLast && std::popcount(having(plane[0], 0x06)) > 36) {
    for (size_t& size : sizes) size += kBlockValues;
    return;
  }
  const uint32_t total = kIsLast ? sum(plane) : 0;
  sizes[kNoField] += kBlockValues * 31 / 32;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ((sizes[kIndex + 1] += packedSize<shapeOf(kIndex + 1, kIsLast)>(plane, total)), ...);
  }
  (std::make_index_sequence<kMaxFieldBits>());
  const size_t present = 2 * (std::popcount(having(plane[0], 0xff)) + std::popcount(having(plane[2], 0xff)));
  sizes[kNonZero] += std::min(sizeof(uint32_t) + std::min(present, kBlockValues / 8) + present, kBlockValues);
}

// False if the piece will not shrink.
template <size_t kWidth>
bool chooseFields(const uint8_t* in, size_t blocks, std::array<Field, kWidth>& fields) {
  std::array<Sizes, kWidth> sizes{};
  const size_t samples = std::min(blocks, kSampledBlocks);
  for (size_t sample = 0; sample < samples; ++sample) {
    Block<kWidth> block;
    splitBlock<kWidth>(in + (2 * sample + 1) * blocks / (2 * samples) * kBlockValues * kWidth, block);
    for (size_t plane = 0; plane < kWidth - 1; ++plane) addSizes<false>(block[plane], sizes[plane]);
    addSizes<true>(block[kWidth - 1], sizes[kWidth - 1]);
  }
  size_t total = 0;
  for (size_t plane = 0; plane < kWidth; ++plane) {
    const auto best = std::ranges::min_element(sizes[plane]);
    fields[plane] = best - sizes[plane].begin();
    // The sample has met only zeros, and the rest may be anything.
    if (*best == 0) fields[plane] = plane == kWidth - 1 ? 3 : kNonZero;
    total += fields[plane] == kNoField ? std::min(*best * 32 / 31, samples * kBlockValues) : *best;
  }
  const size_t raw = samples * kBlockValues * kWidth;
  return total < raw - raw / kMinSavingOneIn;
}

template <bool kIsLast>
Form encodePlane(const Plane& plane, Field field, uint8_t*& out) {
  if (isZero(plane)) return kZero;
  for (Form form = kPacked; field != kNoField; form = kPackedWider, ++field) {
    uint8_t* end = field == kNonZero ? packSparse(plane, out) : withField(field, [&]<Field kField>() {
      return pack<shapeOf(kField, kIsLast)>(plane, out);
    });
    // So many bytes have escaped that a further bit will pay.
    if (form == kPacked && field < kMaxFieldBits && end - out > (field + 1) * 32 + kEscapesWorthABit)
      continue;
    if (end >= out + kBlockValues) break;
    out = end;
    return form;
  }
#pragma GCC unroll 4
  for (const Vector& bytes : plane) store(std::exchange(out, out + 64), bytes);
  return kRaw;
}

template <bool kIsLast>
void decodePlane(const uint8_t*& in, unsigned form, Field field, Plane& plane) {
  if (form == kRaw) {
#pragma GCC unroll 4
    for (Vector& bytes : plane) bytes = load(std::exchange(in, in + 64));
  } else if (form == kZero) {
    plane = {};
  } else if (field == kNonZero) {
    in = unpackSparse(in, plane);
  } else {
    in = withField(field + form - kPacked,
                   [&]<Field kField>() { return unpack<shapeOf(kField, kIsLast)>(in, plane); });
  }
}

// The stream is the width, a field for each plane, the blocks, and the bytes that fill no block.
template <size_t kWidth>
[[gnu::flatten]] size_t encodeValues(const uint8_t* in, size_t size, uint8_t* const start) {
  constexpr size_t kBlockBytes = kBlockValues * kWidth;
  std::array<Field, kWidth> fields;
  if (!chooseFields<kWidth>(in, size / kBlockBytes, fields)) return 0;
  uint8_t* out = start;
  *out++ = kWidth;
  out = std::copy(fields.begin(), fields.end(), out);
  const uint8_t* const limit = start + size - size / kMinSavingOneIn;
  for (; size >= kBlockBytes && out < limit; size -= kBlockBytes, in += kBlockBytes) {
    Block<kWidth> block;
    prefetch<false>(in, kBlockBytes);
    splitBlock<kWidth>(in, block);
    prefetch<true>(out, kBlockBytes * 3 / 4);
    uint8_t* const first = out++;
    unsigned forms = 0;
#pragma GCC unroll 3
    for (size_t plane = 0; plane < kWidth - 1; ++plane)
      forms |= encodePlane<false>(block[plane], fields[plane], out) << 2 * plane;
    *first = forms | encodePlane<true>(block[kWidth - 1], fields[kWidth - 1], out) << 2 * (kWidth - 1);
  }
  if (static_cast<ptrdiff_t>(size) >= limit - out) return 0;
  return std::copy_n(in, size, out) - start;
}

// A block reads less than the slack, so one check for each block keeps all reads in bounds.
template <size_t kWidth>
[[gnu::flatten]] bool decodeValues(const uint8_t* in, const uint8_t* const end, std::byte* out, size_t size) {
  constexpr size_t kBlockBytes = kBlockValues * kWidth;
  static_assert(2 + kWidth + kWidth * (1 + kMaxFieldBits * kBlockValues / 8 + kBlockValues) + 64 <
                kSlackBytes);
  std::array<Field, kWidth> fields;
  std::memcpy(fields.data(), in, kWidth);
  in += kWidth;
  for (; size >= kBlockBytes; size -= kBlockBytes, out += kBlockBytes) {
    Block<kWidth> block;
    prefetch<true>(out, kBlockBytes);
    prefetch<false>(in, kBlockBytes * 3 / 4);
    const unsigned forms = *in++;
#pragma GCC unroll 3
    for (size_t plane = 0; plane < kWidth - 1; ++plane)
      decodePlane<false>(in, forms >> 2 * plane & 3, fields[plane], block[plane]);
    decodePlane<true>(in, forms >> 2 * (kWidth - 1) & 3, fields[kWidth - 1], block[kWidth - 1]);
    if (in > end) return false;

    // Wide stores may land in any order, and LL's flags must not show before their data.
    alignas(64) std::array<uint8_t, kBlockBytes> values;
#pragma GCC unroll 4
    for (size_t vector = 0; vector < 4; ++vector) {
      std::array<Vector, kWidth> planes;
#pragma GCC unroll 4
      for (size_t plane = 0; plane < kWidth; ++plane) planes[plane] = block[plane][vector];
      merge<kWidth>(&values[vector * 64 * kWidth], planes);
    }
    copyInOrder(out, reinterpret_cast<const std::byte*>(values.data()), kBlockBytes);
  }
  if (end - in != static_cast<ptrdiff_t>(size)) return false;
  copyInOrder(out, reinterpret_cast<const std::byte*>(in), size);
  return true;
}

// Neighbouring 16-bit values have like exponents. The two halves of a 32-bit value do not.
bool looksNarrow(const uint8_t* in, size_t size) {
  constexpr size_t kSamples = 48;
  int votes = 0;
  for (size_t sample = 0; sample < kSamples; ++sample) {
    const uint8_t* word = in + sample * (size / 4 / kSamples) * 4;
    const int first = word[1] & 0x7f;
    const int second = word[3] & 0x7f;
    if (first != 0 && second != 0) votes += std::abs(first - second) <= 12 ? 1 : -1;
    if (first == 0 && second > 12 && word[0] == 0) --votes;
    if (first > 12 && second == 0 && word[2] == 0) ++votes;
  }
  return votes >= 0;
}

size_t encode(const std::byte* in, size_t size, std::byte* out) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(in);
  auto* coded = reinterpret_cast<uint8_t*>(out);
  if (size < 4 * kBlockValues) return 0;
  return looksNarrow(bytes, size) ? encodeValues<2>(bytes, size, coded) : encodeValues<4>(bytes, size, coded);
}

bool decode(const std::byte* in, size_t codedSize, std::byte* out, size_t size) {
  const auto* coded = reinterpret_cast<const uint8_t*>(in);
  if (codedSize == 0) return false;
  return coded[0] == 2 ? decodeValues<2>(coded + 1, coded + codedSize, out, size)
                       : coded[0] == 4 && decodeValues<4>(coded + 1, coded + codedSize, out, size);
}

// Four CRCs take the words in turn, so that none waits for the one before.
[[gnu::flatten]] uint32_t checksum(const std::byte* in, size_t size, uint32_t seed) {
  std::array<uint32_t, 4> states{~seed, ~seed, ~seed, ~seed};
  std::array<uint64_t, 4> words{};
  const auto take = [&](size_t bytes) {
    std::memcpy(words.data(), std::exchange(in, in + bytes), bytes);
#pragma GCC unroll 4
    for (size_t i = 0; i < states.size(); ++i) states[i] = crc(states[i], words[i]);
  };
  for (size_t rounds = size / sizeof words; rounds > 0; --rounds) take(sizeof words);
  words = {};
  take(size % sizeof words);
  uint32_t all = size;
  for (const uint32_t state : states) all = crc(all, state);
  return all;
}

}  // namespace

extern const Kernels BRAID_KERNELS{kName, encode, decode, checksum};

}  // namespace braid::codec
