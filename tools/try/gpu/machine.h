// The made-up node that the stand-ins and the topology file both describe.
#pragma once

namespace braid::tools::rig {

inline constexpr int kMaxGpus = 8;
inline constexpr int kPciDomain = 0xf0;  // One that real hosts lack, so NCCL finds nothing in sysfs.

struct Machine {
  int node = 0;
  int gpus = 1;
  int computeCapability = 90;  // Ten times the major number, plus the minor.
};

// A GPU's switch and NIC take the next two buses.
constexpr int pciBusOfGpu(int gpu) { return 16 * (gpu + 1); }
constexpr int gpuOnPciBus(int bus) { return bus / 16 - 1; }

}  // namespace braid::tools::rig
