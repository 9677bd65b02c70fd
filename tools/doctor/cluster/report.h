// A cluster's check in writing.
#pragma once

#include "tools/doctor/cluster/cluster.h"

namespace braid::doctor {

// Its length hardly depends on the number of hosts.
std::string formatText(const Cluster& cluster);
std::string formatJson(const Cluster& cluster);

// Such as "a, b and 12 more".
std::string listOfHosts(const std::vector<std::string>& names);

}  // namespace braid::doctor
