#include "plugin/collnet/kernels/reduction.h"

namespace braid::collnet {

// Each is reduction_loops.cc, built with other flags.
extern const Kernels kBaselineKernels, kAvx2Kernels, kAvx512Kernels;

namespace {

#if defined(__x86_64__)
constexpr uint64_t kIeeeMode = 0x1f80;
uint64_t floatMode() { return __builtin_ia32_stmxcsr(); }
void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
constexpr uint64_t kIeeeMode = 0;
uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr uint64_t kIeeeMode = 0;
uint64_t floatMode() { return kIeeeMode; }
void setFloatMode(uint64_t /*mode*/) {}
#endif

}  // namespace

std::vector<Kernels> usableKernels() {
  std::vector<Kernels> usable;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    usable.push_back(kAvx512Kernels);
  }
  if (__builtin_cpu_supports("avx2")) usable.push_back(kAvx2Kernels);  // which implies F16C
#endif
  usable.push_back(kBaselineKernels);
  return usable;
}

void reduce(Reduction how, std::byte* out, std::span<const std::byte* const> inputs, size_t elements) {
  static const Kernels best = usableKernels().front();
  // Some applications flush tiny numbers to zero, and NCCL's threads inherit that.
  const uint64_t callers = floatMode();
  setFloatMode(kIeeeMode);
  best.reduce(how, out, inputs.data(), inputs.size(), elements);
  setFloatMode(callers);
}

}  // namespace braid::collnet
