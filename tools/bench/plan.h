// Which trials a run consists of.
#pragma once

#include <optional>
#include <vector>

#include "tools/bench/trial.h"

namespace braid::bench {

struct Plan {
  std::vector<Case> cases;
  std::vector<Arm> arms;
  int rounds = 7;
  double seconds = 0.15;
  bool yield = false;
  bool countVerbs = false;

  bool countsVerbsOf(const Case& what) const { return countVerbs && what.kind != Kind::kSetUp; }
  // Rotates, so that no arm always follows the same pause or the same neighbour's clean-up.
  size_t armAt(int round, size_t turn) const { return (round + turn) % arms.size(); }
};

// Braid first, then the ways to run `stock`. The user's socket variables, if set, tune the threaded arm.
std::vector<Arm> chooseArms(std::optional<Network> stock, int coresPerRank);

// Throws if stock would run out of descriptors, which would otherwise show only late in the run.
void checkOpenFiles(const Plan& plan, uint64_t limit);

}  // namespace braid::bench
