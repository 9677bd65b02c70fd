// The outcome of a run, and its two forms.
#pragma once

#include <array>
#include <set>

#include "tools/bench/host.h"
#include "tools/bench/plan.h"
#include "tools/bench/statistics.h"

namespace braid::bench {

struct Report {
  Plan plan;
  std::vector<Host> hosts;                       // One on loopback.
  std::vector<std::array<Carrier, 2>> carriers;  // By arm, then rank.
  std::vector<std::vector<Series>> samples;      // By case, then arm.
  std::set<std::string> warnings;
};

std::string formatTable(const Report& report);
std::string formatJson(const Report& report);

}  // namespace braid::bench
