// The search for shadowed rules, against its definition and on the largest files.
#include <algorithm>
#include <functional>
#include <random>

#include "tests/fixtures/support/catch.h"
#include "tuner/rule_shadows.h"

namespace braid::tuner {
namespace {

// Every size from this one on fits the same random rules.
constexpr uint64_t kBeyondEdges = 24;

std::vector<Shadow> shadowsByScan(std::span<const Rule> rules) {
  const auto spans = [](int wide, int narrow) { return wide == Rule::kAny || wide == narrow; };
  std::vector<Shadow> shadows;
  for (size_t i = 0; i < rules.size(); ++i) {
    const Rule& rule = rules[i];
    Shadow shadow{rule.line, rule.line, false};
    bool isHidden = true;
    for (uint64_t bytes = rule.minBytes; bytes <= std::min(rule.maxBytes, kBeyondEdges); ++bytes) {
      bool isTaken = false, byItsPair = false;
      for (const Rule& earlier : rules.first(i)) {
        if (earlier.collective != rule.collective || bytes < earlier.minBytes || bytes > earlier.maxBytes ||
            !spans(earlier.nodes, rule.nodes) || !spans(earlier.ranks, rule.ranks) ||
            !spans(earlier.pipeOps, rule.pipeOps)) {
          continue;
        }
        isTaken = true;
        byItsPair |= (rule.entries() & ~earlier.entries()) == 0;
        shadow.earlierLine = std::min(shadow.earlierLine, earlier.line);
      }
      isHidden &= isTaken;
      shadow.isFallback |= !byItsPair;
    }
    if (isHidden) shadows.push_back(shadow);
  }
  return shadows;
}

TEST_CASE("The search finds the shadows that a look at every size finds") {
  std::mt19937 random(7);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto count = [&] { return below(2) == 0 ? Rule::kAny : 1 + below(2); };
  ptrdiff_t fallbacks = 0, dead = 0;
  for (int round = 0; round < 150; ++round) {
    std::vector<Rule> rules(round);
    for (int line = 0; Rule & rule : rules) {
      rule.collective = below(8) == 0 ? Collective::kReduce : Collective::kAllReduce;
      rule.minBytes = below(16);
      rule.maxBytes = below(16) == 0 ? UINT64_MAX : rule.minBytes + below(1 + round % 8);
      rule.choice = {static_cast<Algorithm>(below(2)), static_cast<Protocol>(below(2))};
      rule.nodes = count();
      rule.ranks = count();
      rule.pipeOps = count();
      rule.line = ++line;
      rule.anyAlgorithm = below(5) == 0;
      rule.anyProtocol = !rule.anyAlgorithm && below(4) == 0;
    }
    const std::vector<Shadow> shadows = findShadows(rules);
    REQUIRE(shadows == shadowsByScan(rules));
    fallbacks += std::ranges::count(shadows, true, &Shadow::isFallback);
    dead += std::ranges::count(shadows, false, &Shadow::isFallback);
  }
  CHECK(fallbacks > 1000);
  CHECK(dead > 1000);
}

TEST_CASE("The largest files take a few steps for each rule, however the rules overlap") {
  constexpr int kAll = kMaxRules, kHalf = kAll / 2;
  const auto rule = [](int first, int last, int nodes = Rule::kAny, int ranks = Rule::kAny) {
    return Rule{
        Collective::kAllReduce, static_cast<uint64_t>(first), static_cast<uint64_t>(last), {}, nodes, ranks};
  };
  // Rules for any job and rules for two nodes take turns, and only both together hide the rest.
  const auto turn = [&](int size) { return rule(size, size, size % 2 == 0 ? Rule::kAny : 2); };
  struct Pattern {
    const char* name;
    size_t shadows;
    std::function<Rule(int)> ruleAt;
  };
  const Pattern patterns[] = {
      {"all alike", kAll - 1, [&](int) { return rule(0, 9); }},
      {"each wider than the last", 0, [&](int i) { return rule(kAll - i, kAll + i); }},
      {"pieces, then wholes", kHalf, [&](int i) { return i < kHalf ? rule(i, i) : rule(0, kHalf - 1); }},
      {"turns, then wholes for many jobs", kHalf,
       [&](int i) { return i < kHalf ? turn(i) : rule(0, kHalf - 1, 2, i); }},
      {"turns, then a piece and a whole for each job", kHalf,
       [&](int i) { return i < kHalf ? turn(i) : rule(i % 2 == 0 ? kHalf - 1 : 0, kHalf - 1, 2, i / 2); }},
  };
  for (const Pattern& pattern : patterns) {
    INFO(pattern.name);
    std::vector<Rule> rules(kAll);
    for (int i = 0; i < kAll; ++i) rules[i] = pattern.ruleAt(i);
    size_t steps = 0;
    CHECK(findShadows(rules, &steps).size() == pattern.shadows);
    CHECK(steps >= kMaxRules);
    CHECK(steps < 64 * kMaxRules);  // A look at every earlier rule would be 10,000 for each.
  }
}

}  // namespace
}  // namespace braid::tuner
