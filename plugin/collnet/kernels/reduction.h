// The arithmetic of CollNet. It gives the same bits on every processor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace braid::collnet {

// Both have NCCL's values, which also travel on the wire.
enum class DataType : uint8_t {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
};
enum class Operator : uint8_t { kSum, kProduct, kMax, kMin };

constexpr bool canReduce(int type, int op) {
  return type >= 0 && type <= static_cast<int>(DataType::kBfloat16) && op >= 0 &&
         op <= static_cast<int>(Operator::kMin);
}

constexpr size_t bytesOf(DataType type) {
  constexpr size_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return kBytes[static_cast<size_t>(type)];
}

// What partial results are kept in, so that half types are rounded only once.
constexpr DataType accumulatorOf(DataType type) { return bytesOf(type) == 2 ? DataType::kFloat32 : type; }

// `from` and `to` are equal, or a half type and its accumulator in either order.
struct Reduction {
  Operator op;
  DataType from;
  DataType to;
};

// One implementation for each instruction set.
struct Kernels {
  const char* name;
  void (*reduce)(Reduction how, std::byte* out, const std::byte* const* inputs, size_t inputCount,
                 size_t elements);
};

// Those that this processor can run, the fastest first.
std::vector<Kernels> usableKernels();

// Folds the inputs from first to last. `out` may be one of them, and nothing needs to be aligned.
// Integers wrap around, min and max pass over NaN as NCCL's do, and all NaN results are one value.
void reduce(Reduction how, std::byte* out, std::span<const std::byte* const> inputs, size_t elements);

}  // namespace braid::collnet
