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
  static uint32_t pairOf(uint16_t ownId, uint16_t peerId) { return uint32_t{ownId} << 16 | peerId; }
  uint32_t pair() const { return pairOf(ownRailId, peerRailId); }

  // "eth1 to 10.0.1.2"
  std::string text(const Device& device) const;
};

// Whether the user has said that ports pair by subnet, and `own` shares one with another of the peer's.
// Without that word it may well be routed.
bool isCabledElsewhere(const Settings& settings, const RailInfo& own, const RailList& peer, size_t theirs);

// Every way to the peer that is worth a try, best first within each rank. `first` has been seen to work, and
// stays at the front.
std::vector<Path> planPaths(const Host& host, const Device& device, const RailList& peer,
                            const std::optional<Path>& first);

}  // namespace braid
