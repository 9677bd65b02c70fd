#pragma once

#include <atomic>
#include <cstdint>

// While set, the stand-in loses or refuses every untagged message. Tests find it with dlsym.
extern "C" std::atomic<bool> demandingFabricIsMute;

namespace braid::test {

// The stand-in's GPU memory is host memory with this bit set in its address, so a CPU that touches it
// crashes.
inline constexpr uintptr_t kGpuBit = uintptr_t{1} << 55;

}  // namespace braid::test
