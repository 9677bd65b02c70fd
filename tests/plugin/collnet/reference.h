// The reductions one element at a time, written from their definitions and sharing no code with the kernels.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "tests/plugin/collnet/exercise.h"

namespace braid::test {

// A 16-bit float with this many bits of fraction.
template <int kFraction>
struct HalfFormat {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr int kInfinity = 0x7fff >> kFraction << kFraction;

  static float decode(uint16_t bits) {
    const int exponent = (bits & 0x7fff) >> kFraction;
    const int fraction = bits & ((1 << kFraction) - 1);
    double size =
        std::ldexp(fraction + (exponent > 0 ? 1 << kFraction : 0), std::max(exponent, 1) - kBias - kFraction);
    if ((bits & kInfinity) == kInfinity) size = fraction == 0 ? INFINITY : NAN;
    return static_cast<float>(bits >> 15 != 0 ? -size : size);
  }

  static uint16_t encode(float value) {
    if (std::isnan(value)) return kInfinity | 1 << (kFraction - 1);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value) || value == 0) return sign | (value == 0 ? 0 : kInfinity);
    const int exponent = std::max(std::ilogb(value), 1 - kBias);
    const auto steps =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(double{value}), kFraction - exponent)));
    return sign | std::min(((exponent + kBias - 1) << kFraction) + steps, kInfinity);
  }
};

template <class T>
T elementAt(const Bytes& array, size_t index) {
  T value;
  std::memcpy(&value, &array[index * sizeof value], sizeof value);
  return value;
}

template <class T>
T combined(Operator op, T sofar, T next) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (op == Operator::kSum) return static_cast<T>(static_cast<Wide>(sofar) + static_cast<Wide>(next));
  if (op == Operator::kProduct) return static_cast<T>(static_cast<Wide>(sofar) * static_cast<Wide>(next));
  if (std::isnan(sofar)) return next;
  return (op == Operator::kMax ? next > sofar : next < sofar) ? next : sofar;
}

template <class T>
Bytes foldAs(Operator op, const std::vector<Bytes>& inputs) {
  Bytes out(inputs[0].size());
  for (size_t index = 0; index < out.size() / sizeof(T); ++index) {
    T sofar = elementAt<T>(inputs[0], index);
    for (size_t input = 1; input < inputs.size(); ++input)
      sofar = combined(op, sofar, elementAt<T>(inputs[input], index));
    if (std::isnan(sofar)) sofar = std::numeric_limits<T>::quiet_NaN();
    std::memcpy(&out[index * sizeof sofar], &sofar, sizeof sofar);
  }
  return out;
}

template <class From, class To>
Bytes converted(const Bytes& array, To (*convert)(From)) {
  Bytes out(array.size() / sizeof(From) * sizeof(To));
  for (size_t index = 0; index < array.size() / sizeof(From); ++index) {
    const To value = convert(elementAt<From>(array, index));
    std::memcpy(&out[index * sizeof value], &value, sizeof value);
  }
  return out;
}

inline Bytes referenceFold(collnet::Reduction how, std::vector<Bytes> inputs) {
  for (Bytes& input : inputs) {
    if (how.from == DataType::kFloat16) input = converted(input, HalfFormat<10>::decode);
    if (how.from == DataType::kBfloat16) input = converted(input, HalfFormat<7>::decode);
  }
  switch (how.to) {
    case DataType::kInt8:
      return foldAs<int8_t>(how.op, inputs);
    case DataType::kUint8:
      return foldAs<uint8_t>(how.op, inputs);
    case DataType::kInt32:
      return foldAs<int32_t>(how.op, inputs);
    case DataType::kUint32:
      return foldAs<uint32_t>(how.op, inputs);
    case DataType::kInt64:
      return foldAs<int64_t>(how.op, inputs);
    case DataType::kUint64:
      return foldAs<uint64_t>(how.op, inputs);
    case DataType::kFloat16:
      return converted(foldAs<float>(how.op, inputs), HalfFormat<10>::encode);
    case DataType::kBfloat16:
      return converted(foldAs<float>(how.op, inputs), HalfFormat<7>::encode);
    case DataType::kFloat32:
      return foldAs<float>(how.op, inputs);
    case DataType::kFloat64:
      return foldAs<double>(how.op, inputs);
  }
  return {};
}

// Half of the floats lie near 1, where the order of a sum shows. The rest are any bits, NaN included.
inline Bytes randomElements(DataType type, size_t count, std::mt19937_64& random) {
  const size_t size = bytesOf(type);
  Bytes array(count * size);
  for (size_t index = 0; index < count; ++index) {
    uint64_t bits = random();
    const bool ordinary = type >= DataType::kFloat16 && random() % 2 == 0;
    if (ordinary) bits = (bits & ~(uint64_t{0x7f} << 56)) | uint64_t{0x3f} << 56;
    if (ordinary && type == DataType::kFloat64) bits |= uint64_t{0xe} << 52;
    bits >>= 64 - 8 * size;
    std::memcpy(&array[index * size], &bits, size);
  }
  return array;
}

}  // namespace braid::test
