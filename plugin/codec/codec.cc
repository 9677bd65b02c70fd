#include "plugin/codec/codec.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace braid::codec {

// Each is kernels.cc, built for one instruction set.
extern const Kernels kScalarKernels, kAvx2Kernels, kAvx512Kernels, kNeonKernels;

std::vector<Kernels> usableKernels() {
  std::vector<Kernels> usable;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vbmi"))
    usable.push_back(kAvx512Kernels);
  if (__builtin_cpu_supports("avx2")) usable.push_back(kAvx2Kernels);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_CRC32) != 0) usable.push_back(kNeonKernels);
#endif
  usable.push_back(kScalarKernels);
  return usable;
}

const Kernels& bestKernels() {
  static const Kernels best = usableKernels().front();
  return best;
}

}  // namespace braid::codec
