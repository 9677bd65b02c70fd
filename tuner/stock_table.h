// The cost table that NCCL 2.28 would make, for when it shows none: `braid tuner explain`, and tuner v1 and
// v2. It has Ring, Tree and PAT.
#pragma once

#include "tuner/cluster.h"
#include "tuner/cost_table.h"

namespace braid::tuner {

// NCCL allows LL128 only with NVLink and a NIC on the GPU's PCIe switch, as RoCE and InfiniBand hosts have.
bool likelyHasLl128(const Profile& profile);

// For two nodes or more.
CostTable stockTable(const Cluster& cluster, const Call& call, bool ll128);

}  // namespace braid::tuner
