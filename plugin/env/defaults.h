// What NCCL_ENV_PLUGIN=braid sets. Hosts may differ in each of these, because NCCL applies them locally.
#pragma once

#include <optional>
#include <vector>

#include "plugin/base/config/environment.h"

namespace braid::env {

struct Default {
  std::string name;
  std::string value;
  std::string reason;  // empty for those that only load Braid
};

// "NAME=value" of a variable by which the user has chosen another network than Braid.
std::optional<std::string> otherNetworkIn(const Environment& environment);

// What this host wants, less what `environment` has a value for. `sysfs` is the mount point.
std::vector<Default> defaultsForHost(const Environment& environment, const std::string& sysfs);

// The same after the two that load Braid.
std::vector<Default> allDefaults(const Environment& environment, const std::string& sysfs);

}  // namespace braid::env
