// Lossless coding of floating-point tensors, as pure functions. It is exact for any bytes; other data only
// shrinks less. docs/compression.md describes the stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace braid::codec {

// The most that is coded at once.
inline constexpr size_t kPieceBytes = 64 << 10;
// Both directions may touch this much beyond the coded bytes.
inline constexpr size_t kSlackBytes = 4096;

// One instruction set's code. All give the same stream.
struct Kernels {
  const char* name;
  // Gives the coded size, or 0 if the piece does not shrink. `out` has room for `size` and the slack.
  size_t (*encode)(const std::byte* in, size_t size, std::byte* out);
  // Writes `out` in address order. False if the stream is not one of `size` bytes, and then `out` may be
  // partly written: check the checksum first.
  bool (*decode)(const std::byte* in, size_t codedSize, std::byte* out, size_t size);
  uint32_t (*checksum)(const std::byte* in, size_t size, uint32_t seed);
};

// The fastest first, and the scalar reference last.
std::vector<Kernels> usableKernels();
const Kernels& bestKernels();

}  // namespace braid::codec
