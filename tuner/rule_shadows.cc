#include "tuner/rule_shadows.h"

#include <algorithm>
#include <utility>

namespace braid::tuner {
namespace {

using SizeRanges = std::vector<std::pair<uint64_t, uint64_t>>;

// Whether `earlier` fits every job that `rule` fits, at some of its sizes.
bool takesFrom(const Rule& earlier, const Rule& rule) {
  const auto spans = [](int wide, int narrow) { return wide == Rule::kAny || wide == narrow; };
  return earlier.collective == rule.collective && earlier.minBytes <= rule.maxBytes &&
         earlier.maxBytes >= rule.minBytes && spans(earlier.nodes, rule.nodes) &&
         spans(earlier.ranks, rule.ranks) && spans(earlier.pipeOps, rule.pipeOps);
}

bool leaveNoGap(SizeRanges& ranges, const Rule& rule) {
  const auto spansAlone = [&](auto range) {
    return range.first <= rule.minBytes && range.second >= rule.maxBytes;
  };
  if (std::ranges::any_of(ranges, spansAlone)) return true;
  std::ranges::sort(ranges);
  uint64_t next = rule.minBytes;
  for (const auto& [first, last] : ranges) {
    if (first > next) return false;
    if (last >= rule.maxBytes) return true;
    next = std::max(next, last + 1);
  }
  return false;
}

}  // namespace

std::vector<Shadow> findShadows(std::span<const Rule> rules) {
  std::vector<Shadow> shadows;
  for (size_t i = 0; i < rules.size(); ++i) {
    const Rule& rule = rules[i];
    SizeRanges ofAnyPair;
    SizeRanges ofSamePair;
    int firstLine = 0;
    for (const Rule& earlier : rules.first(i)) {
      if (!takesFrom(earlier, rule)) continue;
      if (ofAnyPair.empty()) firstLine = earlier.line;
      ofAnyPair.emplace_back(earlier.minBytes, earlier.maxBytes);
      if ((rule.entries() & ~earlier.entries()) == 0) ofSamePair.push_back(ofAnyPair.back());
    }
    if (leaveNoGap(ofAnyPair, rule)) shadows.push_back({rule.line, firstLine, !leaveNoGap(ofSamePair, rule)});
  }
  return shadows;
}

}  // namespace braid::tuner
