#include "plugin/core/device/bonding.h"

#include <algorithm>

#include "plugin/base/util/text.h"
#include "plugin/core/device/device.h"

namespace braid {
namespace {

std::string numaNodeOf(const std::string& pciPath) {
  return pciPath.empty() ? "" : readSmallFile(pciPath + "/numa_node");
}

bool areOfOneCard(const RailInfo& one, const RailInfo& other) {
  const auto cardOf = [](const std::string& path) { return path.substr(0, path.rfind('.')); };
  return !one.pciPath.empty() && cardOf(one.pciPath) == cardOf(other.pciPath);
}

bool isTcp(const RailInfo& rail) { return rail.capabilities.ridesHandshake; }

}  // namespace

Bonding::Bonding(const Settings& settings, bool ncclRunsOwnRdma, const std::string& root)
    : settings_(settings),
      ncclRunsOwnRdma_(ncclRunsOwnRdma),
      layout_(settings.hasTopologyFile, root + "/sys", root) {}

// NCCL hangs a device on one PCIe link, so a bond of several cards would get the channels of one.
bool Bonding::belongTogether(const RailInfo& one, const RailInfo& other) const {
  if (!areOfOneKind(one, other) || !mayStandIn(one, other)) return false;
  if (settings_.bond) return *settings_.bond;
  if (layout_.isGiven() || settings_.layoutIsGiven() || settings_.mergesNothing ||
      one.speedMbps != other.speedMbps)
    return false;
  if (isTcp(one)) return areOfOneCard(one, other) || (one.pciPath.empty() && other.pciPath.empty());
  // Releases that run their own RDMA fuse a card's ports themselves.
  return !ncclRunsOwnRdma_ && letsNcclFuse(one) && areOfOneCard(one, other) && one.place == other.place;
}

bool Bonding::mayStandIn(const RailInfo& shown, const RailInfo& other) const {
  const bool reachesGpu = other.capabilities.gpuMemory || other.capabilities.dmaBuf;
  if (!reachesGpu || settings_.ll128Excluded || areOfOneCard(shown, other)) return true;
  const std::string rootPort = rootPortOf(shown.pciPath);
  if (!rootPort.empty() && rootPort == rootPortOf(other.pciPath)) return true;
  // Otherwise NCCL must have taken the path through the CPU for what it is. With Grace the NUMA node counts.
  return layout_.isFarFromGpus(shown.pciPath) && numaNodeOf(shown.pciPath) == numaNodeOf(other.pciPath);
}

// Stock fuses no TCP NICs, so its graph files name each.
bool Bonding::letsNcclFuse(const RailInfo& rail) const {
  return isTcp(rail) ? !settings_.hasGraphFile || settings_.forcesMerge : settings_.mergeNics != 0;
}

bool areOfOneKind(const RailInfo& one, const RailInfo& other) {
  return one.fabric == other.fabric && one.staysOnHost == other.staysOnHost &&
         one.capabilities.gpuMemory == other.capabilities.gpuMemory &&
         one.capabilities.dmaBuf == other.capabilities.dmaBuf;
}

std::vector<std::vector<size_t>> Bonding::plan(std::span<const RailInfo> rails) const {
  std::vector<std::vector<size_t>> bonds;
  for (size_t index = 0; index < rails.size(); ++index) {
    const auto bond = std::ranges::find_if(bonds, [&](const std::vector<size_t>& members) {
      return members.size() < kMaxMembers && belongTogether(rails[members[0]], rails[index]);
    });
    (bond == bonds.end() ? bonds.emplace_back() : *bond).push_back(index);
  }
  return bonds;
}

}  // namespace braid
