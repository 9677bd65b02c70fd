// Built once for each instruction set, and named by BRAID_KERNELS. It calls no inline function of another
// file at run time, because the linker could pick this file's copy for a processor that cannot run it.
#include <cstring>
#include <type_traits>

#include "plugin/collnet/kernels/reduction.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace braid::collnet {
namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
constexpr const char* kInstructionSet = "AVX-512";
#elif defined(__AVX2__)
constexpr size_t kVectorBytes = 32;
constexpr const char* kInstructionSet = "AVX2";
#elif defined(__aarch64__)
constexpr size_t kVectorBytes = 16;
constexpr const char* kInstructionSet = "NEON";
#else
constexpr size_t kVectorBytes = 16;
constexpr const char* kInstructionSet = "portable";
#endif

template <class Lane, size_t kBytes = kVectorBytes>
using Vector [[gnu::vector_size(kBytes)]] = Lane;
using Floats = Vector<float>;
using Words = Vector<uint32_t>;
using Halves = Vector<uint16_t, kVectorBytes / 2>;

Words extend(Halves halves) {
#if defined(__AVX512F__)
  return Words(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(halves)));
#elif defined(__AVX2__)
  return Words(_mm256_cvtepu16_epi32(__m128i(halves)));
#elif defined(__aarch64__)
  return Words(vmovl_u16(uint16x4_t(halves)));
#else
  return __builtin_convertvector(halves, Words);
#endif
}

// A format says how a vector of `Lane`s is kept in memory.
template <class T>
struct Plain {
  using Lane = T;
  using Stored = Vector<T>;
  static Stored widen(Stored stored) { return stored; }
  static Stored narrow(Stored lanes) { return lanes; }
};

// Leaves the nearest bf16, or the even one of two, in the upper half of each word.
Words roundUpperHalves(Floats lanes) { return Words(lanes) + 0x7fff + (Words(lanes) >> 16 & 1); }

struct Bfloat16 {
  using Lane = float;
  using Stored = Halves;
  static Floats widen(Halves stored) { return Floats(extend(stored) << 16); }
  static Halves narrow(Floats lanes) {
    return __builtin_convertvector(roundUpperHalves(lanes) >> 16, Halves);
  }
};

struct EvenAndOdd {
  Floats even;
  Floats odd;
};

// Faster, because no element moves to another word, but only where the result is bf16 too.
struct Bfloat16Pairs {
  using Lane = float;
  using Stored = Words;
  static EvenAndOdd widen(Words stored) { return {Floats(stored << 16), Floats(stored & 0xffff0000)}; }
  static Words narrow(EvenAndOdd lanes) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    // Rounds both at once. Taking 1 from what is cut off an even number makes its tie round down.
    using Shorts = Vector<uint16_t>;
    const auto pair = [](Words low, Words high) {
      return Shorts(_mm256_blend_epi16(__m256i(low), __m256i(high), 0xaa));
    };
    const Shorts kept = pair(Words(lanes.even) >> 16, Words(lanes.odd));
    const Shorts cut = pair(Words(lanes.even), Words(lanes.odd) << 16);
    return Words(kept + (Shorts(_mm256_subs_epu16(__m256i(cut), __m256i(~kept & 1))) >> 15));
#else
    return roundUpperHalves(lanes.even) >> 16 | (roundUpperHalves(lanes.odd) & 0xffff0000);
#endif
  }
};

struct Float16 {
  using Lane = float;
  using Stored = Halves;
#if defined(__AVX512F__)
  static Floats widen(Halves stored) { return _mm512_maskz_cvtph_ps(0xffff, __m256i(stored)); }
  static Halves narrow(Floats lanes) { return Halves(_mm512_maskz_cvtps_ph(__mmask16(-1), lanes, 0)); }
#elif defined(__AVX2__)
  static Floats widen(Halves stored) { return _mm256_cvtph_ps(__m128i(stored)); }
  static Halves narrow(Floats lanes) { return Halves(_mm256_cvtps_ph(lanes, 0)); }
#elif defined(__aarch64__)
  static Floats widen(Halves stored) { return vcvt_f32_f16(float16x4_t(stored)); }
  static Halves narrow(Floats lanes) { return Halves(vcvt_f16_f32(lanes)); }
#else
  static Floats widen(Halves stored) {
    const Words bits = extend(stored);
    const Words magnitude = (bits & 0x7fff) << 13;
    const auto finite = Words(Floats(magnitude) * 0x1p112F);
    return Floats((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) | (bits & 0x8000) << 16);
  }
  static Halves narrow(Floats lanes) {
    const Words magnitude = Words(lanes) & 0x7fffffff;
    // Beside 0.5, a float's last bit is worth as much as a subnormal half's.
    const Words subnormal = Words(Floats(magnitude) + 0.5F) - 0x3f000000;
    const Words normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    Words bits = magnitude < 0x38800000 ? subnormal : normal;
    bits = magnitude >= 0x47800000 ? 0x7c00 : bits;
    bits = magnitude > 0x7f800000 ? 0x7e00 : bits;
    return __builtin_convertvector(bits | (Words(lanes) >> 16 & 0x8000), Halves);
  }
#endif
};

template <class Lanes>
auto isNan(Lanes lanes) {
  return lanes != lanes;  // NOLINT(misc-redundant-expression)
}

template <Operator kOp, class Lanes>
Lanes combine(Lanes sofar, Lanes next) {
  if constexpr (kOp == Operator::kSum) return sofar + next;
  if constexpr (kOp == Operator::kProduct) return sofar * next;
  if constexpr (kOp == Operator::kMax) return (next > sofar) | isNan(sofar) ? next : sofar;
  if constexpr (kOp == Operator::kMin) return (next < sofar) | isNan(sofar) ? next : sofar;
}

template <Operator kOp>
EvenAndOdd combine(EvenAndOdd sofar, EvenAndOdd next) {
  return {combine<kOp>(sofar.even, next.even), combine<kOp>(sofar.odd, next.odd)};
}

// Processors differ in which NaN they hand on.
template <class Lane, class Lanes>
Lanes withOneNan(Lanes lanes) {
  if constexpr (std::is_integral_v<Lane>) {
    return lanes;
  } else if constexpr (std::is_same_v<Lanes, EvenAndOdd>) {
    return {withOneNan<Lane>(lanes.even), withOneNan<Lane>(lanes.odd)};
  } else {
    return isNan(lanes) ? Lane(__builtin_nanf("")) : lanes;
  }
}

// AVX2's blends are slow on Intel processors, so there it pays to look first.
template <class Lanes, size_t kVectors>
bool mayHoldNan([[maybe_unused]] const Lanes (&vectors)[kVectors]) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (std::is_same_v<Lanes, Floats> || std::is_same_v<Lanes, EvenAndOdd>) {
    Words unordered{};
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      if constexpr (std::is_same_v<Lanes, EvenAndOdd>) {
        unordered |= Words(_mm256_cmp_ps(vectors[v].even, vectors[v].odd, _CMP_UNORD_Q));
      } else if (v % 2 == 0) {
        unordered |= Words(_mm256_cmp_ps(vectors[v], vectors[(v + 1) % kVectors], _CMP_UNORD_Q));
      }
    }
    return _mm256_movemask_ps(Floats(unordered)) != 0;
  }
#endif
  return true;
}

struct Arrays {
  std::byte* out;
  const std::byte* const* inputs;
  size_t inputCount;
  size_t elements;
};

template <Operator kOp, class From, class To>
struct Loop {
  using Lane = typename From::Lane;
  using Lanes = decltype(From::widen(typename From::Stored()));
  static constexpr size_t kLanes = sizeof(Lanes) / sizeof(Lane);
  static constexpr size_t kFromBytes = sizeof(typename From::Stored) / kLanes;
  static constexpr size_t kToBytes = sizeof(typename To::Stored) / kLanes;

  [[gnu::always_inline]] static Lanes load(const std::byte* array, size_t first, size_t count) {
    typename From::Stored stored{};
    std::memcpy(&stored, array + first * kFromBytes, count * kFromBytes);
    return From::widen(stored);
  }

  [[gnu::always_inline]] static void store(std::byte* array, size_t first, size_t count, Lanes lanes) {
    const typename To::Stored stored = To::narrow(lanes);
    std::memcpy(array + first * kToBytes, &stored, count * kToBytes);
  }

  // Folds `kVectors` independent vectors of `count` elements each, which hides the arithmetic's latency.
  template <size_t kVectors>
  [[gnu::always_inline]] static void fold(const Arrays& arrays, size_t first, size_t count) {
    Lanes sofar[kVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) sofar[v] = load(arrays.inputs[0], first + v * kLanes, count);
    for (size_t input = 1; input < arrays.inputCount; ++input) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v)
        sofar[v] = combine<kOp>(sofar[v], load(arrays.inputs[input], first + v * kLanes, count));
    }
    if (mayHoldNan(sofar)) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v) sofar[v] = withOneNan<Lane>(sofar[v]);
    }
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) store(arrays.out, first + v * kLanes, count, sofar[v]);
  }

  static void run(const Arrays arrays) {
    size_t done = 0;
    for (; done + 4 * kLanes <= arrays.elements; done += 4 * kLanes) fold<4>(arrays, done, kLanes);
    for (; done < arrays.elements; done += kLanes)
      fold<1>(arrays, done, arrays.elements - done < kLanes ? arrays.elements - done : kLanes);
  }
};

// Signed sums and products are done unsigned, where wrapping around is defined.
template <class From, class To = From, class Wrapping = From>
void reduceAs(Operator op, const Arrays& arrays) {
  using WrappingTo = std::conditional_t<std::is_same_v<From, Wrapping>, To, Wrapping>;
  switch (op) {
    case Operator::kSum:
      return Loop<Operator::kSum, Wrapping, WrappingTo>::run(arrays);
    case Operator::kProduct:
      return Loop<Operator::kProduct, Wrapping, WrappingTo>::run(arrays);
    case Operator::kMax:
      return Loop<Operator::kMax, From, To>::run(arrays);
    case Operator::kMin:
      return Loop<Operator::kMin, From, To>::run(arrays);
  }
}

template <class Integer>
void reduceIntegers(Operator op, const Arrays& arrays) {
  reduceAs<Plain<Integer>, Plain<Integer>, Plain<std::make_unsigned_t<Integer>>>(op, arrays);
}

template <class Half, class BothWays = Half>
void reduceHalves(Reduction how, const Arrays& arrays) {
  if (how.from == DataType::kFloat32) return reduceAs<Plain<float>, Half>(how.op, arrays);
  if (how.to == DataType::kFloat32) return reduceAs<Half, Plain<float>>(how.op, arrays);
  reduceAs<BothWays>(how.op, arrays);
}

void reduceAny(Reduction how, std::byte* out, const std::byte* const* inputs, size_t inputCount,
               size_t elements) {
  const Arrays arrays{out, inputs, inputCount, elements};
  switch (how.from == DataType::kFloat32 ? how.to : how.from) {
    case DataType::kInt8:
      return reduceIntegers<int8_t>(how.op, arrays);
    case DataType::kUint8:
      return reduceIntegers<uint8_t>(how.op, arrays);
    case DataType::kInt32:
      return reduceIntegers<int32_t>(how.op, arrays);
    case DataType::kUint32:
      return reduceIntegers<uint32_t>(how.op, arrays);
    case DataType::kInt64:
      return reduceIntegers<int64_t>(how.op, arrays);
    case DataType::kUint64:
      return reduceIntegers<uint64_t>(how.op, arrays);
    case DataType::kFloat16:
      return reduceHalves<Float16>(how, arrays);
    case DataType::kBfloat16:
      return reduceHalves<Bfloat16, Bfloat16Pairs>(how, arrays);
    case DataType::kFloat32:
      return reduceAs<Plain<float>>(how.op, arrays);
    case DataType::kFloat64:
      return reduceAs<Plain<double>>(how.op, arrays);
  }
}

}  // namespace

extern const Kernels BRAID_KERNELS{kInstructionSet, reduceAny};

}  // namespace braid::collnet
