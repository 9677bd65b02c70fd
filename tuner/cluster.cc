#include "tuner/cluster.h"

#include <algorithm>
#include <span>

namespace braid::tuner {
namespace {

constexpr double kRatePerGbps = 125;
constexpr double kRatePerGigabyte = 1000;
constexpr int kMaxRings = 16;

// For what a profile leaves out.
constexpr double kPcieGbps = 96;
constexpr double kNvlinkGbps = 1200;
constexpr double kTcpMessageUs = 3;
constexpr double kRdmaMessageUs = 1;

// The rates, in GB/s, that NCCL tries to give a ring between nodes.
constexpr double kLadder[] = {48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3, 2.4, 1.2, 0.24, 0.12};
constexpr double kHopperLadder[] = {48, 45, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12};

// A NIC serves the GPUs nearest to it, so a job on some of a node's GPUs has only their NICs.
int nicsInReach(const Profile& profile, int ranksPerNode) {
  const int gpus = std::max(profile.gpus, ranksPerNode);
  return (profile.nics * ranksPerNode + gpus - 1) / gpus;
}

// NCCL walks down its ladder for the most bandwidth in all, until a ring would have under half its rate.
void searchRings(Cluster& cluster) {
  const auto ladder = cluster.computeCapability >= 90 ? std::span<const double>(kHopperLadder) : kLadder;
  for (const double rung : ladder) {
    const double rate = rung * kRatePerGigabyte;
    if (rate < 0.49 * cluster.ringRate) break;
    const double perNic = std::min<double>(cluster.nicRate / rate, kMaxRings);
    const int rings = std::min(cluster.nics * static_cast<int>(perNic), kMaxRings);
    if (rings * rate <= cluster.rings * cluster.ringRate) continue;
    cluster.rings = rings;
    cluster.ringRate = rate;
  }
  cluster.ringRate = std::max(cluster.ringRate, ladder.back() * kRatePerGigabyte);
  const bool splitsFastRings = cluster.computeCapability <= 80 || cluster.rings <= 4;
  if (cluster.ringRate >= 25 * kRatePerGigabyte && splitsFastRings) {
    cluster.rings *= 2;
    cluster.ringRate /= 2;
  }
  cluster.channels = 2 * cluster.rings;
}

}  // namespace

Cluster::Cluster(const Profile& profile, int nodeCount, int rankCount)
    : nodes(nodeCount),
      ranks(rankCount),
      ranksPerNode((rankCount - 1) / nodeCount + 1),
      computeCapability(profile.computeCapability),
      nvlink(profile.gpuLink != GpuLink::kPcie),
      rdma(profile.nic != NicKind::kTcp),
      gpuDirect(rdma && profile.nic != NicKind::kErdma),
      nics(nicsInReach(profile, rankCount / nodeCount)),
      nicRate(profile.nicGbps * kRatePerGbps),
      flowRate(profile.flowGbps > 0 ? std::min(profile.flowGbps * kRatePerGbps, nicRate) : nicRate),
      gpuLinkRate(profile.gpuLinkGbps * kRatePerGbps),
      latencyUs(profile.latencyUs),
      messageUs(profile.messageUs) {
  if (messageUs == 0) messageUs = rdma ? kRdmaMessageUs : kTcpMessageUs;
  if (gpuLinkRate == 0) gpuLinkRate = (nvlink ? kNvlinkGbps : kPcieGbps) * kRatePerGbps;
  searchRings(*this);
  // The node's other GPUs run communicators like this one at the same time, as with tensor parallelism.
  nicRate *= std::min(
      1.0, static_cast<double>(profile.nics) * ranksPerNode / std::max(profile.gpus, ranksPerNode) / nics);
  flowRate = std::min(flowRate, nicRate);
}

}  // namespace braid::tuner
