// NCCL's own estimates for one call, and what they say about what may be chosen.
#pragma once

#include <optional>

#include "tuner/choice.h"

namespace braid::tuner {

// Microseconds at entryOf(pair). A negative entry is a pair that NCCL has excluded.
using CostTable = std::array<float, kAlgorithms * kProtocols>;
constexpr float kExcluded = -1;

constexpr Choice choiceAt(int entry) {
  return {static_cast<Algorithm>(entry / kProtocols), static_cast<Protocol>(entry % kProtocols)};
}
constexpr bool contains(EntrySet set, const Choice& choice) { return (set >> entryOf(choice) & 1) != 0; }

// What NCCL takes if it is left alone, or has only these pairs.
std::optional<Choice> cheapestOf(const CostTable& table, EntrySet among = kEveryEntry);

// The pairs that NCCL has not excluded, less a Ring that it has penalised to protect the precision of FP8.
EntrySet allowedBy(const CostTable& table, int ranks);

}  // namespace braid::tuner
