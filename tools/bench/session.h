// A whole run. The leader plays rank 0 and decides the trials; rank 1 is its own too, or a listening host's.
#pragma once

#include "tools/bench/channel.h"
#include "tools/bench/report.h"

namespace braid::bench {

Report runOnThisHost(const Plan& plan, const HostSettings& settings);
Report lead(const Plan& plan, const HostSettings& settings, Channel& listener);
void follow(const HostSettings& settings, Channel& leader);

}  // namespace braid::bench
