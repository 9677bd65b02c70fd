#include "tuner/stock_table.h"

#include <algorithm>
#include <bit>

#include "tuner/kernel_times.h"

namespace braid::tuner {
namespace {

// The tenths of a tree's bandwidth that NCCL expects, by protocol, for each power of two from 64 bytes up.
constexpr std::array<std::string_view, kProtocols> kTreeTenths = {
    "aaaa987777654456789", "aaaaa9888766666689999", "99999998766555567877899"};

int floorLog2(uint64_t value) { return static_cast<int>(std::bit_width(value)) - 1; }

double treeCorrection(uint64_t bytes, Protocol protocol) {
  const std::string_view tenths = kTreeTenths[static_cast<size_t>(protocol)];
  const int place = floorLog2(bytes >> 6);
  if (place < 0 || place >= std::ssize(tenths) || tenths[place] == 'a') return 1;
  return (tenths[place] - '0') / 10.0;
}

double stockRate(const Cluster& cluster, const Call& call, const Choice& choice, double steps) {
  const double bus = cluster.rings * cluster.ringRate;
  const double maxForLl = cluster.nodes == 2 ? 39'000 : 20'400;
  if (choice.algorithm == Algorithm::kPat) return 0.75 * bus;
  if (choice.algorithm == Algorithm::kRing)
    return forProtocol({std::min(bus / 2, maxForLl), 0.92 * bus, bus}, choice.protocol) * cluster.ranks /
           steps;
  // On two nodes it takes the rate inside a node, which its search raises to twice that between them.
  const double tree = 0.92 * bus * (cluster.nodes == 2 ? 2 : 1);
  const double rate = forProtocol({std::min(tree / 3.8, maxForLl), tree * 120 / 128, tree}, choice.protocol);
  return rate / 2 * (cluster.ranksPerNode == 1 ? 0.85 : 1) * treeCorrection(call.bytes, choice.protocol);
}

double stockUs(const Cluster& cluster, const Call& call, const Choice& choice) {
  const bool simple = choice.protocol == Protocol::kSimple;
  const bool rooted = hasRoot(call.collective);
  const int passes = call.collective == Collective::kAllReduce ? 2 : 1;
  const double steps = rooted ? cluster.ranks : passes * (cluster.ranks - 1);
  const double hopUs = proxyHopUs(cluster, choice);
  const double localUs = localHopUs(cluster, choice);
  double us = launchUs(choice);
  if (choice.algorithm == Algorithm::kTree) {
    us += 2 * ((cluster.ranksPerNode - 1) * localUs + floorLog2(cluster.nodes) * hopUs);
  } else if (choice.algorithm == Algorithm::kPat) {
    us += floorLog2(cluster.nodes) * hopUs / 3.5 + cluster.ranks * kPatUsPerRank;
  } else if (rooted) {
    us += forProtocol({2.7, 4, 14}, choice.protocol);
  } else {
    const double hops = passes * (cluster.nodes - 1);
    us += (steps - hops) * localUs + hops * hopUs;
    if (simple && passes == 2 && call.bytes / cluster.channels / cluster.ranks >= 64)
      us *= cluster.computeCapability != 0 && cluster.computeCapability < 80 ? 1.9 : 1.4;
  }
  if (choice.algorithm == Algorithm::kRing) us *= call.pipeOps;
  return us + static_cast<double>(call.bytes) / stockRate(cluster, call, choice, steps);
}

}  // namespace

bool likelyHasLl128(const Profile& profile) {
  return profile.gpuLink != GpuLink::kPcie &&
         (profile.nic == NicKind::kRoce || profile.nic == NicKind::kInfiniband);
}

CostTable stockTable(const Cluster& cluster, const Call& call, bool ll128) {
  CostTable table;
  table.fill(kExcluded);
  for (const Algorithm algorithm : {Algorithm::kTree, Algorithm::kRing, Algorithm::kPat}) {
    if (!implements(algorithm, call.collective)) continue;
    if (algorithm == Algorithm::kPat && cluster.ranksPerNode > 1) continue;
    for (const Protocol protocol : {Protocol::kLl, Protocol::kLl128, Protocol::kSimple}) {
      if (!implements(algorithm, protocol) || (protocol == Protocol::kLl128 && !ll128)) continue;
      const Choice choice{algorithm, protocol};
      table[entryOf(choice)] = static_cast<float>(stockUs(cluster, call, choice));
    }
  }
  return table;
}

}  // namespace braid::tuner
