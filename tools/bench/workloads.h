// The traffic of the latency and throughput cases. Both ranks call the same function.
#pragma once

#include "tools/bench/proxy.h"
#include "tools/bench/trial.h"

namespace braid::bench {

// Sends through every slot, checking every byte.
void verifyEverySlot(Proxy& proxy);

// Rank 0 sends one message at a time, on each connection in turn, and rank 1 answers it.
Measurement pingPong(Proxy& proxy, int rank, double seconds);

// Both ranks send as fast as they can, and the one that is behind after `seconds` catches up.
// With `keepInStep` a rank never sends far more than it has received, so that a slow direction soon draws
// level.
Measurement streamBothWays(Proxy& proxy, double seconds, bool keepInStep);

}  // namespace braid::bench
