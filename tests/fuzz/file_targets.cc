// The files that users give: rules, profiles and logs of nccl-tests.
#include "tests/fuzz/target.h"
#include "tools/results/log.h"
#include "tuner/profile.h"
#include "tuner/rule_shadows.h"

namespace braid::fuzz {
namespace {

using tuner::Rule;

std::string inUtf16(std::string_view text) {
  std::string wide = "\xff\xfe";
  for (const char letter : text) wide += {letter, '\0'};
  return wide;
}

bool refusedByName(const Status& failure) {
  requirePrintable(failure.message());
  require(failure.message().find("the-file") != std::string::npos, "an error names the file");
  return false;
}

// For a call at the upper end of `sample`.
void checkIndex(const std::vector<Rule>& rules, const Rule& sample) {
  const auto fits = [](int wanted, int value) { return wanted == Rule::kAny || wanted == value; };
  const auto first = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.collective == sample.collective && rule.minBytes <= sample.maxBytes &&
           sample.maxBytes <= rule.maxBytes && fits(rule.nodes, sample.nodes) &&
           fits(rule.ranks, sample.ranks) && fits(rule.pipeOps, sample.pipeOps);
  });
  const tuner::RuleIndex index(rules, sample.nodes, sample.ranks);
  const Rule* found = index.match(sample.collective, sample.maxBytes, sample.pipeOps, tuner::kEveryEntry);
  require(found != nullptr && first != rules.end() && found->line == first->line,
          "the first rule that fits wins");
}

bool readRules(std::string_view text) {
  auto file = tuner::parseRules(text, "the-file");
  if (!file.ok()) return refusedByName(file.status());
  for (const std::string& warning : file->warnings) requirePrintable(warning);
  if (file->rules.empty()) return false;
  std::string printed = tuner::ruleHeader();
  for (const Rule& rule : file->rules) printed += "\n" + tuner::ruleText(rule);
  auto again = tuner::parseRules(printed, "printed");
  require(again.ok() && tuner::canonicalRules(again->rules) == tuner::canonicalRules(file->rules),
          "printed rules read back the same");
  checkIndex(file->rules, file->rules.back());
  for (const tuner::Shadow& shadow : tuner::findShadows(file->rules))
    require(shadow.earlierLine < shadow.line, "only an earlier rule hides another");
  return true;
}

Seeds ruleSeeds() {
  return {
      "# small ones\nallreduce,0,4096,tree,ll,-1,2,-1\nallreduce,100,-1,ring,simple,4,-1,16,1,-1\n"
      "allgather,0,99,pat,simple,-1,-1,-1\nallreduce,8,64,nvls_tree,ll128,2,2,8\n",
      "\xef\xbb\xbf"
      "algorithm;protocol;collective_type;min_bytes;max_bytes;channels;nNodes;nRanks;note\r\n"
      "\"Ring\"; LL128;Broadcast;1;2;3;4;8;\"a;b\"\r\n",
      inUtf16("reduce\t0\t9\tring\tll\t-1\t-1\t-1\r\n")};
}

bool readProfile(std::string_view text) {
  auto profile = tuner::parseProfile(text, "the-file");
  if (!profile.ok()) return refusedByName(profile.status());
  require(tuner::looksLikeProfile(text), "a profile looks like one");
  require(profile->nics > 0 && profile->nicGbps > 0 && profile->latencyUs >= 0,
          "the model can use the figures");
  auto again = tuner::parseProfile(tuner::profileText(*profile), "the-file");
  require(again.ok() && tuner::canonicalFigures(*again) == tuner::canonicalFigures(*profile),
          "a printed profile reads back the same");
  return true;
}

Seeds profileSeeds() {
  const std::string minimum = "braid_profile = 1\r\nnic_gbps = 2.5  # measured\r\nlatency_us = 40\r\n";
  return {minimum, inUtf16(minimum),
          minimum +
              "name = rack\ngpus = 8\ngpu = A100 80G\ncompute_capability = 80\ngpu_link = nvswitch\n"
              "gpu_link_gbps = 2400\nnics = 2\nnic = erdma\nmessage_us = 1.5\nflow_gbps = 1e1\n"};
}

bool readLog(std::string_view text) {
  const results::Log log = results::parseLog(text);
  requirePrintable(log.firstFailure);
  for (const std::string& warning : log.warnings) requirePrintable(warning);
  for (const results::Table& table : log.tables) {
    requirePrintable(table.collective);
    for (const results::Row& row : table.rows) {
      requirePrintable(row.type + row.reduction);
      require(row.outOfPlace.microseconds >= 0, "a time is a number, and not negative");
    }
  }
  return std::ranges::any_of(log.tables, [](const results::Table& table) { return !table.rows.empty(); });
}

Seeds logSeeds() {
  const std::string row = " 1024 256 float sum -1 51.25 0.02 0.03 0 1.2e+07 0.02 0.03 N/A\n";
  return {
      "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1 minBytes 8\n# Using devices\n"
      "#  Rank  0 Group  0 Pid 11 on elm device  0 [0000:1b:00] Some GPU\n"
      "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n" +
          row + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.03\n",
      "elm:13:14 [0] NCCL INFO Using network Braid\nelm:13:14 [0] net.cc:1 NCCL WARN slow\n"
      "2026-01-02T03:04:05.1Z [1,0]<stdout>:\x1b[1;32m" +
          row + "elm: Test NCCL failure common.cu:9 'remote error'\n",
      "# size count type redop time algbw busbw error time algbw busbw error\n"
      "8 2 float sum 9.1 0.00 0.00 1e-07 9.2 0.00 0.00 0e+00\n",
      inUtf16(row)};
}

}  // namespace

const Target kRules{readRules, ruleSeeds};
const Target kProfile{readProfile, profileSeeds};
const Target kLog{readLog, logSeeds};

}  // namespace braid::fuzz
