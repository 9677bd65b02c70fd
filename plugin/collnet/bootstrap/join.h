#pragma once

#include "plugin/collnet/group.h"

namespace braid::collnet {

// What NCCL hands to `connect`.
struct JoinRequest {
  std::vector<Address> addresses;  // by rank
  int rank;
  int device;
  uint64_t listener;  // behind this member's own address
};

// Blocks until all members have joined or one has failed, and gives the same verdict on all.
Result<Membership> join(Network& network, const JoinRequest& request);

}  // namespace braid::collnet
