// Rule files: reading, matching and shadows.
#include "tuner/rules.h"

#include <random>

#include "tests/fixtures/support/catch.h"
#include "tuner/rule_shadows.h"

namespace braid::tuner {
namespace {

constexpr const char* kCleanRules =
    "allgather,1024,17179869184,pat,simple,-1,8,8,2,-1\n"
    "allreduce,0,65536,tree,ll128,2,4,32,-1,-1\n";

RuleFile rulesIn(const std::string& text) {
  auto file = parseRules(text, "r.csv");
  INFO((file.ok() ? "" : file.status().message()));
  REQUIRE(file.ok());
  return *file;
}

std::string errorIn(const std::string& text) {
  const auto file = parseRules(text, "r.csv");
  REQUIRE(!file.ok());
  return file.status().message();
}

std::string asUtf16(const std::string& ascii) {
  std::string wide = "\xff\xfe";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

TEST_CASE("Each cell of a rule lands in its place") {
  const RuleFile file = rulesIn("# a comment\nreducescatter,5,-1,ring,ll,3,4,32,2,-1\n");
  REQUIRE(file.rules.size() == 1);
  const Rule& rule = file.rules[0];
  CHECK(rule.collective == Collective::kReduceScatter);
  CHECK((rule.minBytes == 5 && rule.maxBytes == UINT64_MAX));
  CHECK(rule.choice == Choice{Algorithm::kRing, Protocol::kLl, 3});
  CHECK((rule.nodes == 4 && rule.ranks == 32 && rule.pipeOps == 2 && rule.line == 2));
}

TEST_CASE("Rule files as people save them read like clean ones") {
  const std::string header = ruleHeader() + "\n";
  const auto checkForm = [](const std::string& form) {
    INFO(form);
    const RuleFile file = rulesIn(form);
    CHECK(canonicalRules(file.rules) == kCleanRules);
    CHECK(file.warnings.empty());
  };
  checkForm(kCleanRules);
  checkForm(header + kCleanRules + header);
  checkForm(asUtf16(kCleanRules));
  checkForm("allreduce,0,65536,tree,ll128,2,4,32\rallgather,1024,17179869184,pat,simple,0,8,8,2");
  checkForm(
      "\xef\xbb\xbfsep=;\r\n\"# one, two\";;;\r\n"
      "All_Gather;1024;17179869184;PAT;Simple;-1;8;8;2;-1;;\r\n;;;\r\n"
      "AllReduce;0;65536;Tree;LL128;2;4;32;;;;\r\n");
  checkForm(
      " allgather , 1024 ,\t17179869184,pat,simple,\u22121,8,8,2 # why; and, how\n"
      "\"allreduce\",\"0\",\"65536.0\",\"tree\",\"ll128\",\"2\",\"4\",\u00a032,\"\"\n");
  checkForm(
      "allgather\t1024\t17179869184\tpat\tsimple\t-1\t8\t8\t2\n"
      "allreduce\t0\t65536\ttree\tll128\t2\t4\t32\n");
  checkForm(
      ",Collective,nRanks,nNodes,Min Bytes,Max Bytes,algo,proto,channels,pipeOps,note\n"
      "0,allgather,8,8,1024,17179869184,pat,simple,-1,2,\"fast, once\"\n"
      "1,allreduce,32,4,0,65536,tree,ll128,2\n");
  checkForm(std::string("op,from,to,algorithm,protocol,channels,hosts,gpus\n") + kCleanRules);
}

TEST_CASE("The order of one collective's rules is part of the canonical form") {
  const std::string tree = "allreduce,0,9,tree,ll,-1,-1,-1\n";
  const std::string ring = "allreduce,0,9,ring,ll,-1,-1,-1\n";
  CHECK(canonicalRules(rulesIn(tree + ring).rules) != canonicalRules(rulesIn(ring + tree).rules));
}

TEST_CASE("A bad rule is refused with its file, line and the nearest word") {
  const std::pair<const char*, const char*> cases[] = {
      {"alreduce,0,9,tree,ll,-1,-1,-1", "unknown collective 'alreduce'; did you mean allreduce?"},
      {"allreduce,0,9,rign,ll,-1,-1,-1", "unknown algorithm 'rign'; did you mean ring?"},
      {"allreduce,0,9,tree,simpel,-1,-1,-1", "unknown protocol 'simpel'; did you mean simple?"},
      {"allreduce,0,9,tree,fastest,-1,-1,-1", "unknown protocol 'fastest'; use ll, ll128, simple"},
      {"allreduce,0,9,tree,ll,-1,-1", "'allreduce,0,9,tree,ll,-1,-1' needs 8 to 10 cells and has 7"},
      {"reduce,0,9,ring,ll,-1,-1,-1,-1,-1,7", "'reduce,0,9,ring,ll,-1,-1,-1,-1,-1,7' needs 8 to 10 cells"},
      {"allreduce,0,9,tree,ll,,-1,-1", "channels is empty; write -1"},
      {"allreduce,-1,9,tree,ll,-1,-1,-1", "min_bytes is '-1'"},
      {"allreduce,0,64K,tree,ll,-1,-1,-1", "max_bytes is '64K'; write the bytes in digits"},
      {"allreduce;0;1.000;tree;ll;-1;-1;-1", "max_bytes is '1.000'"},
      {"allreduce,0,1.71799E+10,tree,ll,-1,-1,-1", "max_bytes is '1.71799E+10', which a spreadsheet"},
      {"allreduce,0,9,tree,ll,-1,4294967300,-1", "nNodes is '4294967300', which is too large"},
      {"allreduce,0,9,tree,ll,-1,-2,-1", "nNodes is '-2'"},
      {"allreduce,0,9,tree,ll,-1,-1,-1,#REF!", "numPipeOps is '#REF!'"},
      {"algorithm,protocol,collective", "the header lacks min_bytes"},
      {"algo,proto,collective,min_bytes,max_bytes,channels,nodes,ranks,regBuf",
       "unknown column 'regBuf'; did you mean regBuff?"},
  };
  for (const auto& [line, cause] : cases) {
    CHECK_THAT(errorIn(std::string(kCleanRules) + line), Mentions(std::string("r.csv:3: ") + cause));
  }
  CHECK_THAT(errorIn(std::string("PK\3\4\0", 5)), Mentions("r.csv is not plain text"));
  CHECK_THAT(loadRules("/nonexistent/r.csv").status().message(),
             Mentions("/nonexistent/r.csv: No such file"));
}

TEST_CASE("A rule that can never apply, or could split the ranks, is skipped with one warning") {
  const std::pair<const char*, const char*> cases[] = {
      {"alltoall,0,9,ring,ll,-1,-1,-1\n", "NCCL asks no tuner about alltoall"},
      {"broadcast,0,9,tree,ll,-1,-1,-1,-1,1\n", "NCCL has no Tree for Broadcast"},
      {"allreduce,0,9,pat,simple,-1,-1,-1\n", "NCCL has no PAT for AllReduce"},
      {"allreduce,0,9,nvls_tree,ll,-1,-1,-1\n", "NVLS_Tree runs only Simple"},
      {"allreduce,9,0,ring,ll,-1,-1,-1\n", "min_bytes is above max_bytes"},
      {"allreduce,0,9,ring,ll,-1,0,-1\n", "nNodes, nRanks and numPipeOps are never 0"},
      {"allreduce,0,9,ring,ll,-1,8,4\n", "nNodes is above nRanks"},
      {"allreduce,0,9,ring,ll,-1,-1,-1,-1,0\n", "regBuff can differ"},
  };
  for (const auto& [line, cause] : cases) {
    const RuleFile file = rulesIn(std::string(line) + kCleanRules + line);
    CHECK(canonicalRules(file.rules) == kCleanRules);
    CHECK(file.skipped == 2);
    REQUIRE(file.warnings.size() == 1);
    CHECK_THAT(file.warnings[0],
               Mentions(std::string("r.csv:1: rule skipped: ") + cause) && Mentions("(also line 4)"));
  }
  CHECK(rulesIn("# nothing yet\n").warnings == std::vector<std::string>{"r.csv has no rules"});
}

TEST_CASE("Only Ring and Tree keep their channels") {
  const RuleFile file = rulesIn("allreduce,0,9,CollNetChain,simple,64,-1,-1");
  CHECK(file.rules.at(0).choice == Choice{Algorithm::kCollNetChain, Protocol::kSimple, 0});
  CHECK_THAT(file.warnings.at(0), Mentions("r.csv:1: channels ignored"));
}

TEST_CASE("A file has a limited number of rules") {
  std::string text;
  for (size_t i = 0; i <= kMaxRules; ++i) text += "reduce,0,9,ring,ll,-1,-1,-1\n";
  CHECK_THAT(errorIn(text), Mentions("r.csv:20001: a file holds at most 20000 rules"));
}

// What NVIDIA's example does.
int lineByScan(const std::vector<Rule>& rules, Collective collective, uint64_t bytes, int pipeOps,
               EntrySet allowed) {
  const auto fits = [](int wanted, int value) { return wanted == Rule::kAny || wanted == value; };
  for (const Rule& rule : rules) {
    if (rule.collective == collective && rule.minBytes <= bytes && bytes <= rule.maxBytes &&
        fits(rule.nodes, 2) && fits(rule.ranks, 3) && fits(rule.pipeOps, pipeOps) &&
        (allowed >> entryOf(rule.choice) & 1) != 0) {
      return rule.line;
    }
  }
  return 0;
}

TEST_CASE("The index finds what a scan from the top finds") {
  std::mt19937 random(4);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto size = [&]() -> uint64_t { return below(12) == 0 ? UINT64_MAX : below(40); };
  const auto count = [&] { return below(2) == 0 ? Rule::kAny : 1 + below(3); };
  int matches = 0;
  for (int round = 0; round < 200; ++round) {
    std::vector<Rule> rules;
    for (int line = 1; line <= round; ++line) {
      rules.push_back({static_cast<Collective>(below(kCollectives)),
                       size(),
                       size(),
                       {static_cast<Algorithm>(below(kAlgorithms)), static_cast<Protocol>(below(kProtocols))},
                       count(),
                       count(),
                       count(),
                       line});
    }
    const RuleIndex index(rules, 2, 3);
    for (int call = 0; call < 200; ++call) {
      const auto collective = static_cast<Collective>(below(kCollectives));
      const uint64_t bytes = size();
      const int pipeOps = 1 + below(4);
      const EntrySet allowed = random() & kEveryEntry;
      const Rule* found = index.match(collective, bytes, pipeOps, allowed);
      REQUIRE((found != nullptr ? found->line : 0) == lineByScan(rules, collective, bytes, pipeOps, allowed));
      matches += found != nullptr ? 1 : 0;
    }
  }
  CHECK(matches > 5000);
}

TEST_CASE("A rule is shadowed only if earlier ones take all of its calls") {
  const std::vector<Shadow> shadows = findShadows(rulesIn("allreduce,0,99,tree,ll,-1,-1,-1\n"
                                                          "allreduce,100,199,tree,ll,-1,4,-1\n"
                                                          "allreduce,201,-1,tree,ll,-1,4,-1\n"
                                                          "allreduce,50,150,tree,ll,8,4,32\n"    // by two
                                                          "allreduce,300,-1,ring,ll,-1,4,-1\n"   // a fallback
                                                          "allreduce,150,250,tree,ll,-1,4,-1\n"  // keeps 200
                                                          "allreduce,50,150,tree,ll,-1,-1,-1\n"  // other jobs
                                                          "reduce,0,99,ring,ll,-1,-1,-1\n")
                                                      .rules);
  REQUIRE(shadows.size() == 2);
  CHECK((shadows[0].line == 4 && shadows[0].earlierLine == 1 && !shadows[0].isFallback));
  CHECK((shadows[1].line == 5 && shadows[1].earlierLine == 3 && shadows[1].isFallback));
}

}  // namespace
}  // namespace braid::tuner
