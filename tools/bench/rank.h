// One rank's part in a trial, from loading the net to closing it.
#pragma once

#include "tools/bench/channel.h"
#include "tools/bench/trial.h"

namespace braid::bench {

// Needs a process of its own. It reaches the other rank through `host`.
RankResult runRank(const Trial& trial, const HostSettings& settings, int rank, Channel& host);

}  // namespace braid::bench
