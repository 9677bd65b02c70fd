// How long Braid's own CollNet takes, among peers or through reducers. docs/collnet.md gives the reasoning.
#pragma once

#include "tuner/cost_model.h"

namespace braid::tuner {

// These two follow plugin/collnet/schedule/peer_schedule.h.
constexpr int kMaxNodesInTeam = 16;
constexpr double kBytesWorthAHop = 64 << 10;
constexpr double kMaxBytesSummedByAll = 256 << 10;

constexpr bool isCollNet(Algorithm algorithm) {
  return algorithm == Algorithm::kCollNetChain || algorithm == Algorithm::kCollNetDirect;
}

// None unless the cluster has Braid's CollNet.
EntrySet pricedCollNetEntries(const Cluster& cluster, Collective collective);

Estimate estimateCollNet(const Cluster& cluster, Collective collective, double bytes, Algorithm algorithm);

}  // namespace braid::tuner
