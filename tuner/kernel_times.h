// What the GPU adds to the network, in microseconds. These are NCCL's own figures, by protocol.
#pragma once

#include "tuner/cluster.h"

namespace braid::tuner {

using ByProtocol = std::array<double, kProtocols>;

constexpr double forProtocol(const ByProtocol& figures, Protocol protocol) {
  return figures[static_cast<size_t>(protocol)];
}

constexpr double kPatUsPerRank = 2.8;

constexpr double launchUs(const Choice& choice) {
  if (choice.algorithm == Algorithm::kPat) return 8;
  return forProtocol({choice.algorithm == Algorithm::kRing ? 6.6 : 6.8, 14, 8.4}, choice.protocol);
}

constexpr ByProtocol kPcieRingHopUs = {1, 2.5, 5.7};

// From one GPU of a node to the next.
constexpr double localHopUs(const Cluster& cluster, const Choice& choice) {
  if (choice.algorithm == Algorithm::kRing)
    return forProtocol(cluster.nvlink ? ByProtocol{1, 1.9, 3.4} : kPcieRingHopUs, choice.protocol);
  return forProtocol(cluster.nvlink ? ByProtocol{0.6, 1.25, 4} : ByProtocol{1, 1.9, 4}, choice.protocol);
}

// Between a GPU and the proxy thread, at both ends of a hop between nodes.
constexpr double proxyHopUs(const Cluster& cluster, const Choice& choice) {
  const bool partlyHidden = choice.algorithm == Algorithm::kRing && cluster.ranksPerNode > 1;
  return forProtocol(partlyHidden ? ByProtocol{2.7, 4, 14} : ByProtocol{5, 8.5, 14}, choice.protocol);
}

// That figure includes a flush of GPU memory for Simple. Through host memory there is none, and the protocols
// differ only as they do over PCIe.
constexpr double stagedHopUs(const Cluster& cluster, const Choice& choice) {
  return proxyHopUs(cluster, {choice.algorithm, Protocol::kLl}) +
         forProtocol(kPcieRingHopUs, choice.protocol) - forProtocol(kPcieRingHopUs, Protocol::kLl);
}

}  // namespace braid::tuner
