#pragma once

#include <map>
#include <vector>

#include "plugin/base/config/settings.h"
#include "plugin/base/net/interfaces.h"

namespace braid {

inline constexpr size_t kMaxAddresses = 4;    // of each
inline constexpr size_t kMaxInterfaces = 16;  // as in stock NCCL

// Why each interface is left out, by its name.
using DroppedInterfaces = std::map<std::string, std::string>;

// The interfaces to use, each left with its usable addresses, best first. Never empty.
Result<std::vector<Interface>> chooseInterfaces(const std::vector<Interface>& all, const Settings& settings,
                                                DroppedInterfaces* dropped = nullptr);

}  // namespace braid
