#pragma once

#include <cstdint>

namespace braid::tools::rig {

// What kernels have run.
struct Played {
  uint64_t functions = 0;  // A mask of playedBit's results.
  uint64_t channels = 0;   // A mask too.

  bool operator==(const Played&) const = default;
  Played& operator|=(const Played& other) {
    functions |= other.functions;
    channels |= other.channels;
    return *this;
  }
};

}  // namespace braid::tools::rig
