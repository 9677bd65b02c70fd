#pragma once

#include "plugin/core/connect/dial.h"

namespace braid {

// How one end of a connection reaches the other.
struct Reach {
  Device device;
  std::string peer;  // for messages
  std::vector<Path> paths;
  std::unique_ptr<Caller> caller;
  Duration peerTimeout{};
  Time (*clock)() = Clock::now;

  // Fails at once if this end cannot use the path now.
  Result<std::unique_ptr<Call>> call(size_t path, const Errand& errand) const {
    const Path& way = paths[path];
    if (way.needsOwnLink && !device.rails[way.ownRail]->isUp())
      return Status(Blame::kSystem, "the link is down");
    return caller->call(way, errand);
  }
};

}  // namespace braid
