// The application's side of a job: loads the stock NCCL, and calls it as the command orders.
#pragma once

#include <vector>

namespace braid::tools::rig {

// Serves one rank per socket, each on a thread of its own, until the command closes the sockets.
void serveRanks(const std::vector<int>& sockets);

}  // namespace braid::tools::rig
