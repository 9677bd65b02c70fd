#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "tuner/rules.h"

namespace braid::tuner {
namespace {

constexpr uint32_t kNoRule = UINT32_MAX;

}  // namespace

RuleIndex::RuleIndex(std::span<const Rule> rules, int nodes, int ranks) {
  std::map<std::pair<Collective, int>, std::vector<uint32_t>> groups;
  for (const Rule& rule : rules) {
    if (rule.nodes != Rule::kAny && rule.nodes != nodes) continue;
    if (rule.ranks != Rule::kAny && rule.ranks != ranks) continue;
    if (rule.minBytes > rule.maxBytes) continue;
    groups[{rule.collective, rule.pipeOps}].push_back(rules_.size());
    rules_.push_back(rule);
  }
  for (const auto& [key, group] : groups) addStretches(group);
}

// Sweeps the sizes upwards, keeping the rules that are in force.
void RuleIndex::addStretches(std::span<const uint32_t> group) {
  std::map<uint64_t, std::vector<uint32_t>> edges;
  for (const uint32_t place : group) {
    edges[rules_[place].minBytes].push_back(place);
    if (rules_[place].maxBytes != UINT64_MAX) edges[rules_[place].maxBytes + 1].push_back(place);
  }
  const Rule& sample = rules_[group.front()];
  std::array<std::set<uint32_t>, size_t{kAlgorithms} * kProtocols> inForce;
  for (const auto& [firstByte, places] : edges) {
    for (const uint32_t place : places) {
      for (EntrySet left = rules_[place].entries(); left != 0; left &= left - 1) {
        std::set<uint32_t>& ofPair = inForce[std::countr_zero(left)];
        if (ofPair.erase(place) == 0) ofPair.insert(place);
      }
    }
    const auto begin = static_cast<uint32_t>(candidates_.size());
    for (const std::set<uint32_t>& ofPair : inForce) {
      if (!ofPair.empty()) candidates_.push_back(*ofPair.begin());
    }
    std::sort(candidates_.begin() + begin, candidates_.end());
    stretches_.push_back(
        {sample.collective, sample.pipeOps, firstByte, begin, static_cast<uint32_t>(candidates_.size())});
  }
}

uint32_t RuleIndex::firstFit(Collective collective, uint64_t bytes, int pipeOps, EntrySet allowed) const {
  const auto after = std::ranges::partition_point(stretches_, [&](const Stretch& stretch) {
    return std::tie(stretch.collective, stretch.pipeOps, stretch.firstByte) <=
           std::tie(collective, pipeOps, bytes);
  });
  if (after == stretches_.begin()) return kNoRule;
  const Stretch& stretch = after[-1];
  if (stretch.collective != collective || stretch.pipeOps != pipeOps) return kNoRule;
  for (uint32_t i = stretch.begin; i < stretch.end; ++i) {
    if ((allowed & rules_[candidates_[i]].entries()) != 0) return candidates_[i];
  }
  return kNoRule;
}

const Rule* RuleIndex::match(Collective collective, uint64_t bytes, int pipeOps, EntrySet allowed) const {
  const uint32_t place = std::min(firstFit(collective, bytes, Rule::kAny, allowed),
                                  firstFit(collective, bytes, pipeOps, allowed));
  return place == kNoRule ? nullptr : &rules_[place];
}

}  // namespace braid::tuner
