#pragma once

#include <atomic>
#include <span>

#include "plugin/abi/nccl_types.h"

namespace braid::abi {

// The devices as one table, net or CollNet, lists them. NCCL takes a table's count for the physical devices
// until it has asked that table to fuse some, and again after an init: at each reload, and in 2.28.3 for each
// communicator. It then asks for the same fusions again. Later releases count nothing at the init of a
// further communicator, and want all devices when they do count, after asking for properties.
class DeviceList {
 public:
  static void noteInit();
  static void noteQuery();

  nccl::Result count(int* count) const;
  nccl::Result fuse(int* device, std::span<const int> parts);

 private:
  std::atomic<bool> hasFused_{false};
};

// Takes makeVDevice out of the exported tables, which NCCL reads after init. A refusal would end a job
// under 2.24.
void withdrawNetFusion();
void withdrawCollNetFusion();

inline constinit DeviceList netDevices;
inline constinit DeviceList collNetDevices;

template <DeviceList& kList, class Parts>
nccl::Result fuseIn(int* device, Parts* parts) {
  const bool fits = parts->ndevs > 0 && parts->ndevs <= std::ssize(parts->devs);
  return kList.fuse(device, std::span<const int>(parts->devs, fits ? parts->ndevs : 0));
}

}  // namespace braid::abi
