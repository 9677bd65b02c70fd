#include "tuner/cost_table.h"

namespace braid::tuner {
namespace {

// Above 8 ranks NCCL multiplies FP8's Ring entries by 1024, and does not tell a tuner the type. Its model
// never rates a ring ten times better than the rest, so a ring this much worse is penalised or hopeless.
constexpr int kMaxRanksWithoutPenalty = 8;
constexpr float kSuspectRatio = 64;

int cheapestEntry(const CostTable& table, EntrySet among) {
  int cheapest = -1;
  for (int entry = 0; entry < std::ssize(table); ++entry) {
    if ((among >> entry & 1) == 0 || !(table[entry] >= 0)) continue;
    if (cheapest < 0 || table[entry] < table[cheapest]) cheapest = entry;
  }
  return cheapest;
}

bool ringIsPenalised(const CostTable& table) {
  constexpr EntrySet kRings = everyProtocolOf(Algorithm::kRing);
  const int ring = cheapestEntry(table, kRings);
  const int other = cheapestEntry(table, ~kRings);
  return ring >= 0 && other >= 0 && table[ring] > kSuspectRatio * table[other];
}

}  // namespace

std::optional<Choice> cheapestOf(const CostTable& table, EntrySet among) {
  const int entry = cheapestEntry(table, among);
  return entry < 0 ? std::nullopt : std::optional(choiceAt(entry));
}

EntrySet allowedBy(const CostTable& table, int ranks) {
  EntrySet allowed = 0;
  for (int entry = 0; entry < std::ssize(table); ++entry) allowed |= table[entry] >= 0 ? 1U << entry : 0;
  if (ranks > kMaxRanksWithoutPenalty && ringIsPenalised(table))
    allowed &= ~everyProtocolOf(Algorithm::kRing);
  return allowed;
}

}  // namespace braid::tuner
