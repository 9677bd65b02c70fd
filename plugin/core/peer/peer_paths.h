#pragma once

#include "plugin/core/peer/peer.h"

namespace braid {

// How one end of a connection reaches the other.
struct PeerPaths {
  std::shared_ptr<Peer> peer;
  std::string peerName;  // for messages
  Device device;
  std::vector<Path> paths;
  std::unique_ptr<DialFactory> dialFactory;
  Duration peerTimeout{};
  std::string peerRank;  // its launcher's, for a peer that leaves no record

  // Fails if this end cannot use the path now.
  Status checkLink(size_t path) const {
    WatchedRail& own = *device.rails[paths[path].ownRail];
    return !paths[path].needsOwnLink || own.isUp() ? Status() : errors::linkDown(own.rail().info().name);
  }
  std::string textOf(size_t path) const { return paths[path].text(device); }
};

}  // namespace braid
