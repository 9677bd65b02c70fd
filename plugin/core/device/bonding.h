// Which NICs may carry one connection, together or one after the other.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "plugin/base/os/pci_layout.h"
#include "plugin/transport/rail.h"

namespace braid {

class Bonding {
 public:
  // `ncclRunsOwnRdma` is whether NCCL may run its own RDMA back ends beside Braid, and go by Braid's device
  // numbers there. `root` stands for "/".
  Bonding(const Settings& settings, bool ncclRunsOwnRdma, const std::string& root = "");

  // The members of each device, as indices into `rails`. Every rail is in exactly one.
  std::vector<std::vector<size_t>> plan(std::span<const RailInfo> rails) const;

  // Whether GPU memory may go through `other` although NCCL takes it to go through `shown`. NCCL allows LL128
  // only on PCIe paths that keep 128 bytes together, and decides that once.
  bool mayStandIn(const RailInfo& shown, const RailInfo& other) const;

  // Whether NCCL may fuse devices of this transport.
  bool letsNcclFuse(const RailInfo& rail) const;

 private:
  bool belongTogether(const RailInfo& one, const RailInfo& other) const;

  const Settings& settings_;
  bool ncclRunsOwnRdma_;
  PciLayout layout_;
};

// Whether one connection can be spread over both.
bool areOfOneKind(const RailInfo& one, const RailInfo& other);

}  // namespace braid
