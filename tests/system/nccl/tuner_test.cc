// The tuner under stock NCCL.
#include "tests/system/nccl/try_command.h"

using namespace braid::test;

namespace {

constexpr const char* kVpcType = "ecs.gn6e-c12g1.12xlarge";
constexpr const char* kOnce = " -n 1 -w 0 --no-in-place";

using Words = std::vector<std::string>;

// For each size, what ran, such as "Tree/LL x2".
Words choicesUnder(const std::string& options, const Environment& environment, Words paths = {}) {
  const ScratchFolder folder;
  paths.insert(paths.end(), {"--csv", folder.path() / "run.csv"});
  const CommandResult result = braidTry(options + kOnce, environment, paths);
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  const bool stock = options.find("--net stock") != std::string::npos;
  CHECK_THAT(result.out, stock ? Mentions("used the network Socket") : Mentions(" messages over socket\n"));

  std::string text = contentsOf(folder.path() / "run.csv");
  std::ranges::replace(text, ',', ' ');
  const auto rows = rowsOf(text);
  const auto column = std::ranges::find(rows.at(0), "algorithm") - rows[0].begin();
  Words choices;
  for (size_t i = 1; i < rows.size(); ++i)
    choices.push_back(rows[i].at(column) + "/" + rows[i].at(column + 1) + " x" + rows[i].at(column + 2));
  return choices;
}

std::string pairOf(const std::string& choice) { return choice.substr(0, choice.find(' ')); }

// A launcher for each node, which gives it these variables.
Words nodesWith(const Words& variables) {
  Words arguments;
  for (const std::string& own : variables) arguments.insert(arguments.end(), {"--launcher", "env " + own});
  return arguments;
}

// In each rank's log.
std::vector<size_t> timesSaid(const std::filesystem::path& logs, const std::string& text) {
  std::vector<size_t> counts;
  for (const auto& file : std::filesystem::directory_iterator(logs)) {
    const std::string log = contentsOf(file.path());
    counts.push_back(0);
    for (size_t at = 0; (at = log.find(text, at)) != std::string::npos; ++at) ++counts.back();
  }
  return counts;
}

CommandResult braidTuner(const std::string& options, const Words& paths = {}) {
  Words arguments = tryArguments(options, paths);
  arguments[1] = "tuner";
  return runCommand(arguments, {}, std::chrono::seconds(180));
}

void requireRefusal(const CommandResult& result, const std::string& cause) {
  INFO(result.out << result.err);
  REQUIRE(result.status == 1);
  CHECK_THAT(result.err,
             Mentions("the creation of a communicator") && Mentions(cause) && !Mentions("timed out"));
}

}  // namespace

TEST_CASE("the model changes NCCL's choice, as explain says it will", "[tuner]") {
  const ScratchFolder folder;
  // As fast as NCCL takes loopback to be.
  folder.write("profile", "braid_profile = 1\nnic_gbps = 10\nlatency_us = 100\ncompute_capability = 90");
  const std::string profile = folder.path() / "profile";
  const std::string sweep = " all-reduce broadcast -N 4 -b 4K -e 1M";
  const Words off = choicesUnder(sweep, {{"NCCL_BRAID_INSTANCE", profile}, {"NCCL_BRAID_TUNER", "off"}});
  const Words model = choicesUnder(sweep, {{"NCCL_BRAID_INSTANCE", profile}});
  CHECK(pairOf(off.at(1)) == "Ring/LL");
  CHECK(model.at(1).starts_with("Tree/"));
  CHECK(pairOf(model.at(4)) == "Ring/Simple");

  const CommandResult explained = braidTuner("explain" + sweep, {"--instance", profile});
  INFO(explained.out << explained.err);
  size_t size = 0;
  for (const Words& row : rowsOf(explained.out)) {
    if (row.size() < 5 || !row[1].ends_with('B')) continue;
    CHECK(row[2] == pairOf(off.at(size)));
    if (size < 4) CHECK(row[4] == pairOf(model.at(size)));  // later ones depend on the release's chunks
    ++size;
  }
  CHECK(size == off.size());
}

TEST_CASE("rules set algorithm, protocol and channels, also beside NCCL's own network", "[tuner]") {
  const ScratchFolder folder;
  folder.write("rules.csv",
               "allreduce,0,65536,tree,simple,1,-1,-1\nallreduce,0,999999,tree,ll128,-1,-1,-1\n"
               "allreduce,0,999999,ring,ll,60,2,2");
  const std::string libraries = std::filesystem::path(testSetting("BRAID_TEST_PLUGIN")).parent_path();
  Environment environment{{"NCCL_BRAID_TUNER_FILE", folder.path() / "rules.csv"}, {"NCCL_PROTO", "^LL128"}};
  const Words wanted{"Tree/Simple x1", "Ring/LL x2"};
  CHECK(choicesUnder("-b 64K -e 256K", environment) == wanted);
  environment.insert({{"NCCL_TUNER_PLUGIN", "braid"}, {"LD_LIBRARY_PATH", libraries}});
  CHECK(choicesUnder("-b 64K -e 256K --net stock", environment) == wanted);
}

TEST_CASE("deterministic sums take one path at every size", "[tuner]") {
  const Environment pinned{{"NCCL_BRAID_DETERMINISTIC", "1"}, {"NCCL_BRAID_INSTANCE", kVpcType}};
  CHECK(choicesUnder("all-reduce reduce-scatter -g 2 -b 1K -e 1M -f 1024", pinned) ==
        Words{"Tree/Simple x1", "Tree/Simple x1", "Ring/Simple x1", "Ring/Simple x1"});
}

TEST_CASE("deterministic sums have the same bits whatever the rules say", "[tuner]") {
  const ScratchFolder folder;
  folder.write("rules.csv", "allreduce,0,999999,tree,simple,2,-1,-1");
  const auto bitsWith = [&](const char* deterministic, const std::string& rules) {
    const CommandResult result =
        braidTry(std::string("-N 3 -b 256K -e 256K --random") + kOnce,
                 {{"NCCL_BRAID_DETERMINISTIC", deterministic}, {"NCCL_BRAID_TUNER_FILE", rules}});
    INFO(result.out << result.err);
    REQUIRE(result.status == 0);
    CHECK_THAT(result.out, Mentions(" messages over socket\n"));
    const size_t found = result.out.find("# Digest of all-reduce: ");
    return result.out.substr(found, result.out.find('\n', found) - found);
  };
  const std::string pinned = bitsWith("1", "");
  CHECK(bitsWith("1", folder.path() / "rules.csv") == pinned);
  CHECK(bitsWith("0", folder.path() / "rules.csv") != pinned);
}

TEST_CASE("deterministic sums fail by name where NCCL would not ask Braid's tuner", "[tuner]") {
  const std::string nodes = GENERATE("-N 1 -g 2", "-N 2");
  // Any library of that name displaces Braid's tuner, even one that has none.
  const ScratchFolder image;
  std::filesystem::create_symlink(testSetting("BRAID_TEST_WRAPPER"), image.path() / "libnccl-tuner.so");
  for (const auto& [name, value] :
       Environment{{"NCCL_TUNER_PLUGIN", "none"}, {"LD_LIBRARY_PATH", image.path()}}) {
    // Without NCCL_NET, NCCL would pass over a plugin that fails too early.
    requireRefusal(braidTry(nodes + " -e 1K", {{"NCCL_BRAID_DETERMINISTIC", "1"}, {name, value}},
                            nodesWith(Words(nodes == "-N 2" ? 2 : 1, "-u NCCL_NET"))),
                   "NCCL_BRAID_DETERMINISTIC=1 cannot hold");
  }
}

TEST_CASE("hosts that are not alike make NCCL's choices and say so once, and alike ones are tuned",
          "[tuner]") {
  const ScratchFolder folder;
  folder.write("slow", "braid_profile = 1\nnic_gbps = 10\nlatency_us = 1000");
  folder.write("other", "braid_profile = 1\nnic_gbps = 10\nlatency_us = 2");
  const std::string slow = "NCCL_BRAID_INSTANCE=" + (folder.path() / "slow").string();
  // Node 3 has no connection to node 0, and some ranks have none at all.
  const std::string sweep = "-N 6 -g 3 -b 256K -e 1M -f 4";
  const Words stocks = choicesUnder(sweep, {{"NCCL_BRAID_TUNER", "off"}});
  REQUIRE(choicesUnder(sweep, {}, nodesWith(Words(6, slow))) != stocks);
  for (const std::string& odd : Words{"NCCL_BRAID_INSTANCE=" + (folder.path() / "other").string(),
                                      "NCCL_BRAID_INSTANCE=", slow + " NCCL_TUNER_PLUGIN=none"}) {
    CAPTURE(odd);
    const ScratchFolder logs;
    Words arguments = nodesWith({odd, slow, slow, slow, slow, slow});
    arguments.insert(arguments.end(), {"--logs", logs.path()});
    CHECK(choicesUnder(sweep, {}, arguments) == stocks);
    CHECK(std::ranges::max(timesSaid(logs.path(), "because the ranks are not alike")) == 1);
  }
}

TEST_CASE("differing rule files or arms are named, also if they would split the first collective",
          "[tuner]") {
  const ScratchFolder folder;
  folder.write("tree.csv", "allreduce,0,-1,tree,ll,-1,-1,-1");
  folder.write("ring.csv", "allreduce,0,-1,ring,simple,-1,-1,-1");
  const std::string rules = "NCCL_BRAID_TUNER_FILE=" + folder.path().string();
  const std::string connectsLate = GENERATE("0", "1");
  for (const std::string& odd :
       Words{rules + "/ring.csv", "NCCL_BRAID_TUNER_FILE=", rules + "/tree.csv NCCL_BRAID_TUNER=observe"}) {
    const CommandResult result =
        braidTry("-e 1K", {{"NCCL_RUNTIME_CONNECT", connectsLate}}, nodesWith({rules + "/tree.csv", odd}));
    INFO(odd << result.out << result.err);
    CHECK(result.status == 1);
    CHECK_THAT(result.err,
               Mentions("the ranks' tuners differ") && Mentions("tree.csv") && !Mentions("timed out"));
  }
}

TEST_CASE("a rank that cannot follow the rules, as it sees no simulations, is named", "[tuner]") {
  const ScratchFolder folder;
  folder.write("tree.csv", "allreduce,0,-1,tree,ll,-1,-1,-1");
  const std::string rules = "NCCL_BRAID_TUNER_FILE=" + (folder.path() / "tree.csv").string();
  const CommandResult result =
      braidTry("-e 1K", {}, nodesWith({rules, rules + " NCCL_SINGLE_PROC_MEM_REG_ENABLE=1"}));
  INFO(result.out << result.err);
  CHECK(result.status == 1);
  CHECK_THAT(result.err,
             Mentions("the ranks' tuners differ") && Mentions("cannot see simulated collectives"));
}

TEST_CASE("where NCCL allows no quorum, profiles that the user named must be equal", "[tuner]") {
  const Environment environment{{"NCCL_BRAID_INSTANCE", kVpcType},
                                {"BRAID_TEST_ON_NODE1", "NCCL_BRAID_INSTANCE=gn7i-c32g1.8xlarge"},
                                {"NCCL_TUNER_PLUGIN", testSetting("BRAID_TEST_PLUGIN")}};
  const CommandResult result =
      braidTry("-e 1K", environment, {"--plugin", testSetting("BRAID_TEST_WRAPPER")});
  INFO(result.out << result.err);
  CHECK(result.status == 1);
  CHECK_THAT(result.err,
             Mentions("the ranks' tuners differ") && Mentions(kVpcType) && !Mentions("timed out"));
}

TEST_CASE("a missing rule file fails the creation of a communicator", "[tuner]") {
  const std::string libraries = std::filesystem::path(testSetting("BRAID_TEST_PLUGIN")).parent_path();
  Environment environment{{"NCCL_BRAID_TUNER_FILE", "/nowhere.csv"}};
  requireRefusal(braidTry("-e 1K", environment), "/nowhere.csv");
  environment.insert({{"NCCL_TUNER_PLUGIN", "braid"}, {"LD_LIBRARY_PATH", libraries}});
  requireRefusal(braidTry("-e 1K --net stock", environment), "/nowhere.csv");
}

TEST_CASE("validate times NCCL's choice, Braid's and the forced ones", "[tuner]") {
  const CommandResult result =
      braidTuner("validate --shapes 3x1 -b 16K -e 16K --delay-us 4000 --rounds 1 --every-arm");
  INFO(result.out << result.err);
  // Whether the targets are met is a matter of speed, which no test judges.
  CHECK_THAT(result.out, Mentions("3 x 1 all-reduce") && Mentions("forced  Tree/Simple x") &&
                             Mentions("forced  Ring/LL x1") && Mentions("Braid/best "));
  CHECK((result.status == 1) == (result.out.find("MISSED") != std::string::npos));
}

TEST_CASE("explain and validate refuse what they cannot do", "[tuner]") {
  for (const char* options : {"explain -N 0", "explain all-to-all", "explain -b 2M -e 1M", "validate -b 8",
                              "validate --shapes 1x8", "validate --shapes 4x2x1"}) {
    CAPTURE(options);
    CHECK(braidTuner(options).status == 2);
  }
  CHECK_THAT(braidTuner("explain -i ebmgn7ex.32xlarge -g 9").err, Mentions("has 8"));
  CHECK_THAT(braidTuner("explain -i ebmgn7ex.32xlarge -N 1").out, Mentions("One node"));
}
