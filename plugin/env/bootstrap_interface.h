// NCCL's bootstrap takes the first interface that it finds, and hangs if that leads to no other host.
#pragma once

#include <optional>

#include "plugin/base/config/settings.h"
#include "plugin/base/net/interfaces.h"

namespace braid::env {

struct BootstrapFix {
  std::string deadEnd;  // the interface that NCCL would take
  std::string reason;   // why Braid leaves it out
  std::string list;     // the value of NCCL_SOCKET_IFNAME that names Braid's own choice
};

// Nothing if NCCL's choice is sound, or if the user has made one.
std::optional<BootstrapFix> fixForBootstrap(const std::vector<Interface>& all,
                                            const Environment& environment);

}  // namespace braid::env
