#pragma once

#include <map>
#include <vector>

#include "plugin/base/net/interfaces.h"
#include "plugin/base/config/settings.h"

namespace braid {

inline constexpr size_t kMostAddresses = 4;    // of each
inline constexpr size_t kMostInterfaces = 16;  // as in stock NCCL

// Why each interface is left out, by its name.
using DroppedInterfaces = std::map<std::string, std::string>;

// The interfaces to use, each left with its one or two usable addresses, IPv4 first. Never empty.
Result<std::vector<Interface>> chooseInterfaces(const std::vector<Interface>& all, const Settings& settings,
                                                DroppedInterfaces* dropped = nullptr);

}  // namespace braid
