// Registered memory, and the adapter's access to it.
#pragma once

#include <vector>

#include "tests/strict_verbs/device.h"

namespace strict_verbs {

struct Context : ibv_context {
  int users = 0;
};

struct Domain : ibv_pd {
  int users = 0;
};

struct Region : ibv_mr {
  uint64_t iova = 0;
  char* view = nullptr;  // Where the adapter finds the first byte.
  unsigned access = 0;
  bool onGpu = false;
  size_t pinnedBytes = 0;
  size_t mappedBytes = 0;
};

ibv_context* openContext(ibv_device* device);
inline Device& deviceOf(const ibv_context* context) { return *static_cast<Device*>(context->device); }

using Sges = std::vector<ibv_sge>;
uint64_t totalBytes(const Sges& sges);

// Remote access flags ask for the remote key, and others for the local one.
bool permits(const ibv_pd* pd, const Sges& sges, unsigned access);
// These two need `permits` to hold.
std::vector<char> gather(const Sges& sges);
void scatter(const Sges& sges, const std::vector<char>& message, size_t begin, size_t end);

// Counts bytes against RLIMIT_MEMLOCK, where that is enforced.
bool pin(const Device& device, size_t bytes);
void unpin(size_t bytes);

bool isGpuAddress(const void* address);

}  // namespace strict_verbs
