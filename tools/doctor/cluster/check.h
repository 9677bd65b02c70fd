// braid doctor --cluster. Rank 0 gives the orders and judges; every host, its own too, runs the trials.
#pragma once

#include <functional>

#include "tools/doctor/cluster/cluster.h"
#include "tools/doctor/cluster/launcher.h"
#include "tools/doctor/rail_trial.h"

namespace braid::doctor {

struct ClusterCheck {
  Seat seat;
  int port = 0;
  double waitSeconds = 0;
  RailCheck rails;
};

// On rank 0. `report` says whether the cluster passed. It runs before the others end, because a launcher may
// kill all ranks once one has failed.
void leadCluster(const ClusterCheck& check, const Checkup& checkup,
                 const std::function<bool(const Cluster&)>& report);

// On every other rank. Gives rank 0's verdict, and throws if rank 0 is lost.
bool followCluster(const ClusterCheck& check, const Checkup& checkup);

}  // namespace braid::doctor
