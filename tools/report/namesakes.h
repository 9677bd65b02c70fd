// Containers can share a host name and a pid, which is all that a record says of a peer.
#pragma once

#include <set>

#include "tools/report/record.h"

namespace braid::tools::report {

// Adds its id to the name of each process that has a namesake, in its own records and in its peers'.
// Gives the shared names, which afterwards stand for any of their processes that left no record.
std::set<std::string> separateNamesakes(std::vector<Record>& records);

}  // namespace braid::tools::report
