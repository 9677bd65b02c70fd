// Rule files in the CSV form of NVIDIA's example tuner. docs/rules.md describes them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/base/util/status.h"
#include "tuner/choice.h"

namespace braid::tuner {

constexpr size_t kMaxRules = 20000;

struct Rule {
  static constexpr int kAny = -1;

  Collective collective = Collective::kAllReduce;
  uint64_t minBytes = 0;
  uint64_t maxBytes = UINT64_MAX;  // inclusive
  Choice choice;                   // has channels only for Ring and Tree
  int nodes = kAny;
  int ranks = kAny;
  int pipeOps = kAny;
  int line = 0;  // in its file
  // At most one. The tuner then chooses that half of the pair, as if NCCL_PROTO or NCCL_ALGO set the other.
  bool anyAlgorithm = false;
  bool anyProtocol = false;

  // The pairs that it may pick.
  EntrySet entries() const {
    if (anyAlgorithm) return everyAlgorithmWith(choice.protocol);
    return anyProtocol ? everyProtocolOf(choice.algorithm) : 1U << entryOf(choice);
  }
};

struct RuleFile {
  std::vector<Rule> rules;  // in the file's order, without those that were skipped
  int skipped = 0;
  std::vector<std::string> warnings;  // one for each reason, naming the file and the lines
};

// `file` names the text in errors and warnings.
Result<RuleFile> parseRules(std::string_view text, const std::string& file);
Result<RuleFile> loadRules(const std::string& path);

// The names of the ten columns, and a rule as a line of them, without a line end.
std::string ruleHeader();
std::string ruleText(const Rule& rule);
// The same for files that differ only in spelling, layout, comments or skipped rules. Empty for no rules.
std::string canonicalRules(std::span<const Rule> rules);

// The rules of one communicator, arranged so that a match is a few binary searches.
class RuleIndex {
 public:
  RuleIndex(std::span<const Rule> rules, int nodes, int ranks);

  // The first rule in the file that fits the call and picks one of `allowed`, or null. Allocates nothing.
  const Rule* match(Collective collective, uint64_t bytes, int pipeOps, EntrySet allowed) const;

 private:
  // Sizes from `firstByte` up to the next stretch's, for one collective and one value of Rule::pipeOps.
  struct Stretch {
    Collective collective;
    int pipeOps;
    uint64_t firstByte;
    uint32_t begin;  // in candidates_
    uint32_t end;
  };

  void addStretches(std::span<const uint32_t> group);
  uint32_t firstFit(Collective collective, uint64_t bytes, int pipeOps, EntrySet allowed) const;

  std::vector<Rule> rules_;
  std::vector<Stretch> stretches_;    // sorted
  std::vector<uint32_t> candidates_;  // places in rules_: for each stretch, the first rule of every pair
};

}  // namespace braid::tuner
