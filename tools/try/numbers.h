// The element types and reductions, numbered as in nccl.h and named as nccl-tests names them.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace braid::tools::rig {

enum class Type { kInt8, kUint8, kInt32, kUint32, kInt64, kUint64, kHalf, kFloat, kDouble, kBfloat16 };
enum class Reduction { kSum, kProduct, kMax, kMin };

struct TypeTraits {
  const char* name;
  size_t bytes;
  int digits;  // Whole numbers of this many bits are exact.
  bool isSigned;
  bool isFloating;
};

inline constexpr std::array<TypeTraits, 10> kTypes{{
    {"int8", 1, 7, true, false},
    {"uint8", 1, 8, false, false},
    {"int32", 4, 31, true, false},
    {"uint32", 4, 32, false, false},
    {"int64", 8, 63, true, false},
    {"uint64", 8, 64, false, false},
    {"half", 2, 11, true, true},
    {"float", 4, 24, true, true},
    {"double", 8, 53, true, true},
    {"bfloat16", 2, 8, true, true},
}};
inline constexpr std::array kReductionNames{"sum", "prod", "max", "min"};

constexpr const TypeTraits& traitsOf(Type type) { return kTypes[static_cast<size_t>(type)]; }
constexpr const char* nameOf(Reduction reduction) { return kReductionNames[static_cast<size_t>(reduction)]; }

// A float of 16 bits that rounds to nearest, ties to even. It shares no code with the plugin it checks.
template <int kFractionBits>
class ShortFloat {
 public:
  ShortFloat() = default;
  ShortFloat(float value) {  // NOLINT(google-explicit-constructor): it stands in for a built-in type.
    // Scaling moves the exponent to where this type keeps it, subnormal numbers included.
    const uint32_t wide = std::bit_cast<uint32_t>(std::fabs(value) * kScale);
    const uint32_t rounded = (wide + (1U << (kDropped - 1)) - 1 + (wide >> kDropped & 1)) >> kDropped;
    const uint32_t magnitude = std::isnan(value) ? 0x7fff : rounded < kInfinity ? rounded : kInfinity;
    bits_ = static_cast<uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0));
  }
  operator float() const {  // NOLINT(google-explicit-constructor)
    // With no branch its sums become vector code, and the stand-in keeps up with the network.
    if constexpr (kDropped == 16) return std::bit_cast<float>(uint32_t{bits_} << kDropped);
    const uint32_t magnitude = bits_ & 0x7fffU;
    const float value = magnitude < kInfinity    ? std::bit_cast<float>(magnitude << kDropped) / kScale
                        : magnitude == kInfinity ? INFINITY
                                                 : NAN;
    return bits_ == magnitude ? value : -value;
  }

 private:
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  static constexpr float kScale = std::bit_cast<float>(((1U << (14 - kFractionBits)) - 1) << 23);

  uint16_t bits_;
};

using Half = ShortFloat<10>;
using Bfloat16 = ShortFloat<7>;

// Calls `visit` with a value of the type.
template <class Visit>
auto withType(Type type, const Visit& visit) {
  switch (type) {
    case Type::kInt8:
      return visit(int8_t{});
    case Type::kUint8:
      return visit(uint8_t{});
    case Type::kInt32:
      return visit(int32_t{});
    case Type::kUint32:
      return visit(uint32_t{});
    case Type::kInt64:
      return visit(int64_t{});
    case Type::kUint64:
      return visit(uint64_t{});
    case Type::kHalf:
      return visit(Half{});
    case Type::kDouble:
      return visit(double{});
    case Type::kBfloat16:
      return visit(Bfloat16{});
    case Type::kFloat:
      break;
  }
  return visit(float{});
}

}  // namespace braid::tools::rig
