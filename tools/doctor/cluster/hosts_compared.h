// What the hosts' own checkups show when they are laid side by side.
#pragma once

#include "tools/doctor/cluster/cluster.h"

namespace braid::doctor {

// Names the hosts that differ from most others, and marks those that could not connect to them as untested.
void compareHosts(Cluster& cluster);

// Adds the hosts' own findings, each once, with the hosts that have it.
void gatherFindings(Cluster& cluster);

}  // namespace braid::doctor
