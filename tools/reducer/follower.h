// Does a group's reductions. It learns each slice from the first worker, and holds the others to it.
#pragma once

#include <atomic>

#include "plugin/collnet/engine.h"

namespace braid::tools::reducer {

class Follower {
 public:
  Follower(const collnet::Schedule& schedule, collnet::Channels channels);

  // Succeeds when all workers have left. The workers are told of a failure.
  Status run(const std::atomic<bool>& stopping);

 private:
  Status follow(const std::atomic<bool>& stopping);
  Status startAnnounced();
  Result<bool> checkMembers();

  const collnet::Schedule& schedule_;
  const size_t workers_;
  collnet::Engine engine_;
};

}  // namespace braid::tools::reducer
