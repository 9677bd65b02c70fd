// Stand-ins for the documented CUDA and NVML calls that NCCL makes.
#pragma once

#include "tools/common/nccl_library.h"
#include "tools/try/gpu/device.h"
#include "tools/try/gpu/machine.h"
#include "tools/try/kernel/kernel.h"

namespace braid::tools::rig {

// Call each once, before any NCCL call. `library` and `program` must live until the process ends.
void installCuda(const NcclLibrary& library, const Machine& machine, const Program& program);
void installNvml(const NcclLibrary& library, const Machine& machine);

// As cudaSetDevice.
Device& selectDevice(int gpu);

// The address of a function, or of a lambda without captures, for callers that know its signature.
template <class Callable>
void* standIn(Callable callable) {
  return reinterpret_cast<void*>(+callable);
}

}  // namespace braid::tools::rig
