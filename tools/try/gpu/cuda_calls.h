// What the groups of CUDA stand-ins share. Each declares only the leading arguments that it uses.
#pragma once

#include <map>
#include <string_view>

#include "tools/try/gpu/stand_ins.h"

namespace braid::tools::rig {

// The runtime and the driver agree on these numbers.
enum CudaResult : int {
  kCudaSuccess = 0,
  kCudaInvalidValue = 1,
  kCudaOutOfMemory = 2,
  kCudaNotFound = 500,
  kCudaNotReady = 600,
};

using CudaCalls = std::map<std::string_view, void*>;

CudaCalls memoryCalls();
CudaCalls streamCalls(const Program& program);

int currentGpu();
Device& currentDevice();

inline CudaResult succeed() { return kCudaSuccess; }

// Stores a call's answer, if the caller asked for it.
template <class T, class Value>
CudaResult answer(T* out, Value value) {
  if (out) *out = value;
  return kCudaSuccess;
}

}  // namespace braid::tools::rig
