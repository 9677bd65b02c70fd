// The environment that a rank starts with.
#pragma once

#include <string>
#include <vector>

#include "tools/try/workspace.h"

namespace braid::tools::rig {

// Throws if the user's variables or options ask this NCCL for something that cannot be played.
void refuseUnplayable(const Options& options, int ncclVersion);

// The user's own, with defaults added and what defines the job replaced. Each entry is NAME=value.
std::vector<std::string> rankEnvironment(const Options& options, const Workspace& workspace, int ncclVersion,
                                         Network network, int node);

}  // namespace braid::tools::rig
