// How the processes of a cluster check find rank 0.
#pragma once

#include <map>

#include "tools/bench/channel.h"
#include "tools/doctor/cluster/check.h"
#include "tools/doctor/cluster/messages.h"

namespace braid::doctor {

struct Guest {
  Greeting greeting;
  bench::Channel channel;
};

Greeting greetingOf(const Seat& seat, const Checkup& checkup);

// Those of the other ranks that came in time. Unknown callers and other jobs are turned away.
std::map<int, Guest> gatherGuests(const ClusterCheck& check);

// Keeps trying while nobody listens yet. Throws.
bench::Channel joinLeader(const ClusterCheck& check, const Greeting& greeting);

}  // namespace braid::doctor
