#include "tuner/rule_shadows.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "tuner/size_set.h"

namespace braid::tuner {
namespace {

SizeSet::Range sizesOf(const Rule& rule) { return {rule.minBytes, SizeSet::Size{rule.maxBytes} + 1}; }

// The rules so far that differ only in their sizes.
struct RuleGroup {
  size_t finalCount = 0;
  SizeSet sizes;
  std::vector<const Rule*> rules;
  std::vector<SizeSet> blocks;  // A Fenwick tree: the nth has the sizes of the (n & -n) rules up to the nth.
};

// Sizes that some groups are known to take between them. Groups only grow, so this stays true.
struct GroupUnion {
  SizeSet known;
  std::map<const RuleGroup*, GroupUnion> withOneMore;
};

class ShadowSearch {
 public:
  explicit ShadowSearch(std::span<const Rule> rules) {
    for (const Rule& rule : rules) {
      for (RuleGroup* group : homesOf(rule)) ++group->finalCount;
    }
  }

  std::optional<Shadow> shadowOf(const Rule& rule) {
    const Groups earlier = groupsOver(rule, {kWhateverPair});
    if (!takeAll(earlier, sizesOf(rule))) return std::nullopt;
    int firstLine = INT_MAX;
    for (const RuleGroup* group : earlier)
      firstLine = std::min(firstLine, firstLineIn(*group, sizesOf(rule)));

    std::set<EntrySet> pairs{rule.entries()};
    if (!rule.anyAlgorithm && !rule.anyProtocol)
      pairs.insert({everyAlgorithmWith(rule.choice.protocol), everyProtocolOf(rule.choice.algorithm)});
    return Shadow{rule.line, firstLine, !takeAll(groupsOver(rule, pairs), sizesOf(rule))};
  }

  void add(const Rule& rule) {
    for (RuleGroup* group : homesOf(rule)) {
      group->sizes.add(sizesOf(rule));
      group->rules.push_back(&rule);
      SizeSet& block = group->blocks.emplace_back();
      const size_t count = group->rules.size();
      for (const Rule* member : std::span(group->rules).last(count & -count)) {
        ++steps_;
        block.add(sizesOf(*member));
      }
    }
  }

  size_t steps() const { return steps_; }

 private:
  using Groups = std::vector<const RuleGroup*>;
  using Key = std::tuple<Collective, int, int, int, EntrySet>;
  static constexpr EntrySet kWhateverPair = 0;

  struct Layer {
    const RuleGroup* group;
    SizeSet* known;  // of this group and those before it
  };

  std::array<RuleGroup*, 2> homesOf(const Rule& rule) {
    const auto home = [&](EntrySet pairs) {
      return &groups_[{rule.collective, rule.nodes, rule.ranks, rule.pipeOps, pairs}];
    };
    return {home(kWhateverPair), home(rule.entries())};
  }

  // Those that fit every job that `rule` fits. The largest come first, so that their union is shared.
  Groups groupsOver(const Rule& rule, const std::set<EntrySet>& pairSets) const {
    Groups found;
    for (const int nodes : {Rule::kAny, rule.nodes}) {
      for (const int ranks : {Rule::kAny, rule.ranks}) {
        for (const int pipeOps : {Rule::kAny, rule.pipeOps}) {
          for (const EntrySet pairs : pairSets) {
            const auto entry = groups_.find({rule.collective, nodes, ranks, pipeOps, pairs});
            if (entry != groups_.end() && std::ranges::count(found, &entry->second) == 0)
              found.push_back(&entry->second);
          }
        }
      }
    }
    std::ranges::stable_sort(found, std::greater(), &RuleGroup::finalCount);
    return found;
  }

  bool takeAll(const Groups& groups, SizeSet::Range range) {
    std::vector<Layer> layers;
    GroupUnion* joined = &unions_;
    for (const RuleGroup* group : groups) {
      if (!group->sizes.overlaps(range)) continue;
      joined = &joined->withOneMore[group];
      layers.push_back({group, &joined->known});
    }
    return firstGap(layers, range) >= range.end;
  }

  // Groups may take turns along the sizes. What a walk finds is kept, so that no later rule repeats it.
  SizeSet::Size firstGap(std::span<const Layer> layers, SizeSet::Range range) {
    if (layers.empty()) return range.begin;
    const auto [group, known] = layers.back();
    SizeSet::Size reached = range.begin;
    while (reached < range.end) {
      ++steps_;
      const SizeSet::Size gap =
          firstGap(layers.first(layers.size() - 1), {known->gapFrom(reached), range.end});
      reached = group->sizes.gapFrom(gap);
      if (reached == gap) break;
    }
    known->add({range.begin, reached});
    return reached;
  }

  // Of the first rule that has any of these sizes, or INT_MAX.
  int firstLineIn(const RuleGroup& group, SizeSet::Range range) {
    size_t passed = 0;
    for (size_t stride = std::bit_floor(group.blocks.size()); stride > 0; stride /= 2) {
      ++steps_;
      if (passed + stride <= group.blocks.size() && !group.blocks[passed + stride - 1].overlaps(range))
        passed += stride;
    }
    return passed < group.rules.size() ? group.rules[passed]->line : INT_MAX;
  }

  std::map<Key, RuleGroup> groups_;
  GroupUnion unions_;
  size_t steps_ = 0;
};

}  // namespace

std::vector<Shadow> findShadows(std::span<const Rule> rules, size_t* steps) {
  ShadowSearch search(rules);
  std::vector<Shadow> shadows;
  for (const Rule& rule : rules) {
    if (const std::optional<Shadow> shadow = search.shadowOf(rule)) shadows.push_back(*shadow);
    search.add(rule);
  }
  if (steps != nullptr) *steps = search.steps();
  return shadows;
}

}  // namespace braid::tuner
