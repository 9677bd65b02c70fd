// A network with a delay and a rate, for processes that talk TCP over loopback. The data still crosses the
// real sockets, at once; a reader is only kept from seeing it before the model says that it has arrived.
#pragma once

#include <string>

#include "tools/try/network/link_model.h"

namespace braid::tools::rig {

// A process of this executable that starts with this variable is a node, whichever subcommand it runs.
inline constexpr const char* kNodeVariable = "BRAID_TRY_NODE";

class SlowNetwork {
 public:
  explicit SlowNetwork(const LinkShape& shape);
  ~SlowNetwork();
  SlowNetwork(const SlowNetwork&) = delete;
  SlowNetwork& operator=(const SlowNetwork&) = delete;

  // The value of kNodeVariable for a node below LinkModel::kMaxNodes. Its processes share its link.
  std::string ticketFor(int node) const;

 private:
  int memory_;
};

// Does nothing without kNodeVariable. Call it while the process has one thread and no socket.
void joinSlowNetwork();

}  // namespace braid::tools::rig
