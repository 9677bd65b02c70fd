#include "tuner/collnet_cost.h"

#include "tuner/cutting.h"

namespace braid::tuner {
namespace {

// Bytes of input each microsecond, for one thread whose data is not in its cache.
constexpr double kFoldRate = 8'000;
// With one GPU a node, peers move as many bytes as a ring. This settles the tie for the ring, whose sums cost
// the CPU nothing.
constexpr double kPeerPenalty = 1.06;
// Over TCP a reducer's results trail its inputs by about two bursts on each connection.
constexpr double kTcpLagBytes = 128 << 10;
constexpr double kBytesWorthAChannel = 320 << 10;
constexpr double kMaxChannelsInCall = 8;

// NCCL cuts a collective into rounds. In each, every head hands its group a call of whole chunks.
struct Rounds {
  double heads;
  double count;
  double callBytes;
};

Rounds roundsOf(const Cluster& cluster, Collective collective, double bytes, bool direct) {
  const double ways = direct ? cluster.nics : 1;
  const double channels =
      static_cast<int>(std::clamp<double>(bytes / ways / kBytesWorthAChannel, 1, cluster.channels));
  const double depth = direct ? std::min(cluster.ranksPerNode, 2) : cluster.ranksPerNode;
  const double steps = bytes / (ways * channels * depth);
  double chunk = direct ? 512 << 10 : 256 << 10;
  while (chunk > 128 << 10 && steps < 64 * chunk) chunk /= 2;
  if (chunk > 64 << 10 && steps < 8 * chunk) chunk /= 2;
  if (chunk > 32 << 10 && steps < (direct ? 8 : 1) * chunk) chunk /= 2;

  const double heads = direct ? ways : std::min<double>(channels, cluster.nics);
  const double count = piecesOf(bytes, ways * channels * chunk);
  // Only an all-reduce is padded.
  return {heads, count,
          (collective == Collective::kAllReduce ? ways * channels * chunk : bytes / count) / heads};
}

// One call, on the busiest link of its path.
struct CallCost {
  double hops;
  double messages;    // that one process sends in a hop
  double linkBytes;   // while calls stream
  double aloneBytes;  // one after the other, if the call has the links to itself
  double foldBytes;
};

CallCost amongPeers(const Cluster& cluster, Collective collective, const Rounds& rounds) {
  const double nodes = cluster.nodes;
  const double bytes = rounds.callBytes;
  const bool allReduces = collective == Collective::kAllReduce;
  const double twoHopBytes = allReduces ? 2 * bytes * (nodes - 1) / nodes : bytes;
  // The calls of an all-gather or reduce-scatter pass through the nodes' blocks in turn.
  const double portion = allReduces ? bytes : bytes * std::min(rounds.count / nodes, 1.0);
  if (nodes <= kMaxNodesInTeam && portion * (nodes - 1) <= twoHopBytes + kBytesWorthAHop &&
      (!allReduces || portion <= kMaxBytesSummedByAll)) {
    const double linkBytes = allReduces ? portion * (nodes - 1) : bytes * (nodes - 1) / nodes;
    return {1, nodes - 1, kPeerPenalty * linkBytes, portion * (nodes - 1), portion * nodes};
  }
  const int levels = nodes <= kMaxNodesInTeam ? 1 : nodes <= kMaxNodesInTeam * kMaxNodesInTeam ? 2 : 3;
  double parts = 2;
  while (parts * (levels > 1 ? parts : 1) * (levels > 2 ? parts : 1) < nodes) ++parts;
  // In teams of teams, the holder of a block also owns a share of it, so its link carries the call twice.
  const double linkBytes = allReduces || levels == 1 ? twoHopBytes : 2 * bytes;
  return {2.0 * levels, parts - 1, kPeerPenalty * linkBytes, 2 * bytes * (nodes - 1) / nodes, bytes};
}

// A reducer is taken to have one NIC like a worker's, which the groups of all heads share.
CallCost throughReducers(const Cluster& cluster, const Rounds& rounds) {
  const double groupBytes = rounds.callBytes * cluster.nodes / cluster.reducers;
  const double linkBytes = std::max(rounds.callBytes, groupBytes * rounds.heads);
  const double lagBytes =
      cluster.rdma ? 0 : std::min((rounds.count - 1) * rounds.callBytes, kTcpLagBytes * cluster.reducers);
  return {2, std::max<double>(cluster.reducers, cluster.nodes * rounds.heads), linkBytes,
          2 * linkBytes + lagBytes, groupBytes};
}

}  // namespace

EntrySet pricedCollNetEntries(const Cluster& cluster, Collective collective) {
  EntrySet priced = 0;
  for (const Algorithm algorithm : {Algorithm::kCollNetChain, Algorithm::kCollNetDirect}) {
    if (cluster.collNet && implements(algorithm, collective))
      priced |= 1U << entryOf(algorithm, Protocol::kSimple);
  }
  return priced;
}

Estimate estimateCollNet(const Cluster& cluster, Collective collective, double bytes, Algorithm algorithm) {
  const Choice choice{algorithm, Protocol::kSimple};
  const bool direct = algorithm == Algorithm::kCollNetDirect;
  const Rounds rounds = roundsOf(cluster, collective, bytes, direct);
  const CallCost cost =
      cluster.reducers > 0 ? throughReducers(cluster, rounds) : amongPeers(cluster, collective, rounds);
  // No credit is given for having more connections than a ring, since one thread drives them all.
  const double flowsRate = cluster.flowRate * std::min(cluster.channels / rounds.heads, kMaxChannelsInCall);
  const double rate = std::min(cluster.nicRate, flowsRate);
  const double messagesUs = cost.hops * cost.messages * cluster.messageUs;
  const double foldUs = collective == Collective::kAllGather ? 0 : cost.foldBytes / kFoldRate;
  const double gpuUs = cluster.ranksPerNode > 1 ? rounds.heads * rounds.callBytes / cluster.gpuLinkRate : 0;

  const double localHops = direct ? std::min(cluster.ranksPerNode - 1, 1) : cluster.ranksPerNode - 1;
  const double hopsUs = stagedHopUs(cluster, choice) + cost.hops * cluster.latencyUs +
                        2 * localHops * (localHopUs(cluster, choice) + gpuUs);
  const double firstUs = hopsUs + std::max(cost.aloneBytes / rate, messagesUs) + foldUs;

  const std::pair<double, Limit> paces[] = {
      {cost.linkBytes / rate, rate < cluster.nicRate ? Limit::kFlow : Limit::kNic},
      {messagesUs + foldUs, Limit::kMessages},
      {firstUs / kSlots, Limit::kWindow},
      {2 * gpuUs, Limit::kGpuLink}};
  const auto [roundUs, limit] = *std::ranges::max_element(paces);
  const double us = launchUs(choice) + firstUs + (rounds.count - 1) * roundUs;
  const double nodeBytes =
      rounds.count * rounds.heads * (cluster.reducers > 0 ? rounds.callBytes : cost.linkBytes);
  return {us, us, 2 * hopsUs > us ? Limit::kHops : limit, cost.hops, nodeBytes};
}

}  // namespace braid::tuner
