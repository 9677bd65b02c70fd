// Finds the rules that earlier ones hide.
#pragma once

#include <span>
#include <vector>

#include "tuner/rules.h"

namespace braid::tuner {

struct Shadow {
  int line;
  int earlierLine;  // of the first rule that takes some of its calls
  bool isFallback;  // it still applies where NCCL excludes what the earlier rules pick

  bool operator==(const Shadow&) const = default;
};

// The rules whose every call is taken by earlier rules, alone or together. `steps` gets the number of
// operations on sets of sizes that the search took.
std::vector<Shadow> findShadows(std::span<const Rule> rules, size_t* steps = nullptr);

}  // namespace braid::tuner
