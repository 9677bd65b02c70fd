#pragma once

#include "plugin/core/connect/dial.h"

namespace braid {

// How one end of a connection reaches the other.
struct PeerPaths {
  Device device;
  std::string peer;  // for messages
  std::vector<Path> paths;
  std::unique_ptr<DialFactory> caller;
  Duration peerTimeout{};
  Time (*clock)() = Clock::now;

  // Fails at once if this end cannot use the path now.
  Result<std::unique_ptr<Dial>> dial(size_t path, const DialRequest& dialRequest) const {
    const Path& way = paths[path];
    if (way.needsOwnLink && !device.rails[way.ownRail]->isUp())
      return Status(Blame::kSystem, "the link is down");
    return caller->dial(way, dialRequest);
  }
};

}  // namespace braid
