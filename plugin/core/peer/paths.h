#pragma once

#include "plugin/core/device/device.h"
#include "plugin/core/peer/routes.h"

namespace braid {

// One way for a connection's data: a rail at each end, and the route of the handshake between them.
struct Path {
  // A connection leaves a path for any of an earlier rank that works.
  enum class Rank : uint8_t { kMember, kStandby, kFallback };

  Route route;
  uint8_t ownRail = 0;
  uint8_t peerRail = 0;
  Rank rank = Rank::kMember;
  uint8_t strand = 0;        // of a member: which pair of NICs it joins, counted from 0
  uint8_t window = 0;        // which of a grant's windows it writes through
  bool needsOwnLink = true;  // otherwise the kernel's routes choose the NIC
  uint16_t ownRailId = 0;    // as in RailList
  uint16_t peerRailId = 0;

  // Names the two rails for all connections to the peer.
  uint32_t pair() const { return uint32_t{ownRailId} << 16 | peerRailId; }

  // "eth1 to 10.0.1.2"
  std::string text(const Device& device) const;
};

// Every way to the peer that is worth a try, best first within each rank. `first` has been seen to work, and
// stays at the front.
std::vector<Path> planPaths(const Host& host, const Device& device, const RailList& peer,
                            const std::optional<Path>& first);

}  // namespace braid
