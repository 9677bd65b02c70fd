#include "plugin/base/util/text.h"
#include "tests/tools/ab/made_up_logs.h"

namespace braid::test {
namespace {

using Lines = std::vector<std::string>;

class Sweep : public ScratchFolder {
 public:
  // Six runs of an arm such as "ALGO=Tree PROTO=LL".
  void add(const std::string& forced, const std::function<double(uint64_t)>& factor,
           const std::string& collective = "all_reduce", int ranks = 2) {
    std::string info;
    for (std::string setting : split(forced, ' ')) {
      info += infoFromBoth("NCCL_" + setting.replace(setting.find('='), 1, " set by environment to "));
    }
    for (int run = 0; run < 6; ++run) {
      write(fmt::format("logs/{}", files_++),
            madeUpLog([&](uint64_t bytes) { return factor(bytes) * noise_.factor(0.015); }, info, collective,
                      ranks));
    }
  }

  CommandResult fit(Lines arguments = {"logs"}) const {
    arguments.insert(arguments.begin(), {"tuner", "fit"});
    return runCommand(braidIn(*this, arguments));
  }

  // They must also pass `braid tuner check`.
  Lines rules(const Lines& arguments = {"logs"}) const {
    const CommandResult result = fit(arguments);
    INFO(result.err);
    REQUIRE(result.status == 0);
    write("rules.csv", result.out);
    const CommandResult check = runCommand(braidIn(*this, {"tuner", "check", "rules.csv"}));
    CHECK(check.status == 0);
    CHECK_THAT(check.out, Mentions(" 0 skipped, 0 shadowed"));
    Lines lines = split(result.out, '\n');
    std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
    return lines;
  }

 private:
  Noise noise_{9};
  int files_ = 0;
};

double even(uint64_t) { return 1; }
double halved(uint64_t) { return 0.5; }

TEST_CASE("fit keeps the best win at each size, and only wins above the noise") {
  Sweep sweep;
  sweep.add("ALGO=Ring;allreduce:Tree PROTO=LL",
            [](uint64_t bytes) { return bytes <= 16 << 10 ? 0.6 : 1.5; });
  sweep.add("", even);
  sweep.add("ALGO=Ring PROTO=LL128", [](uint64_t bytes) { return bytes <= 64 << 10 ? 0.8 : 0.995; });
  sweep.add("ALGO=ring PROTO=simple MAX_NCHANNELS=2",
            [](uint64_t bytes) { return bytes >= 4 << 20 ? 0.85 : 1; });
  CHECK(sweep.rules() == Lines{"allreduce,1024,32768,tree,ll,-1,2,2,-1,-1",
                               "allreduce,32769,131072,ring,ll128,-1,2,2,-1,-1",
                               "allreduce,2097153,16777216,ring,simple,2,2,2,-1,-1"});
}

TEST_CASE("fit takes arms that force only the algorithm or only the protocol") {
  Sweep sweep;
  sweep.add("", even);
  sweep.add("ALGO=Tree", [](uint64_t bytes) { return bytes <= 16 << 10 ? 0.6 : 1.5; });
  sweep.add("PROTO=Simple", [](uint64_t bytes) { return bytes >= 4 << 20 ? 0.8 : 1.2; });
  CHECK(sweep.rules() == Lines{"allreduce,1024,32768,tree,any,-1,2,2,-1,-1",
                               "allreduce,2097153,16777216,any,simple,-1,2,2,-1,-1"});
}

TEST_CASE("fit makes no rule of runs that failed") {
  Sweep sweep;
  sweep.add("ALGO=Tree PROTO=LL", halved);
  sweep.add("ALGO=Ring PROTO=LL", even);
  sweep.add("", even);
  REQUIRE(sweep.rules().size() == 1);
  for (int run = 0; run < 6; ++run) {
    const std::string file = fmt::format("logs/{}", run);
    sweep.write(file, textIn(sweep, file) + "n1: Test NCCL failure common.cu:9 'internal error'\n");
  }
  CHECK(sweep.rules().empty());
  CHECK_THAT(sweep.fit().err, Mentions("a failed run in logs/0 is left out"));
}

TEST_CASE("fit finds no rule in noise") {
  Sweep sweep;
  for (const char* forced : {"", "ALGO=Ring PROTO=LL", "ALGO=Tree PROTO=LL", "ALGO=Ring PROTO=Simple"})
    sweep.add(forced, even);
  CHECK(sweep.rules().empty());
}

TEST_CASE("fit keeps collectives and shapes apart, and leaves out what no rule can do") {
  Sweep sweep;
  for (const char* collective : {"broadcast", "alltoall", "all_gather"}) sweep.add("", even, collective, 4);
  sweep.add("", even, "all_gather");
  sweep.add("ALGO=PAT PROTO=Simple", halved, "all_gather", 4);
  sweep.add("ALGO=PAT PROTO=Simple", even, "all_gather");
  for (const char* collective : {"broadcast", "alltoall"})
    sweep.add("ALGO=Tree PROTO=LL", halved, collective, 4);
  sweep.add("ALGO=Ring PROTO=^LL", halved, "all_gather");
  sweep.add("ALGO=Ring PROTO=LL MIN_NCHANNELS=8", halved, "all_gather");
  CHECK(sweep.rules() == Lines{"allgather,1024,16777216,pat,simple,-1,4,4,-1,-1"});
  CHECK_THAT(sweep.fit().err, Mentions("does not have for Broadcast") && Mentions("asks no tuner") &&
                                  Mentions("one NCCL_PROTO") && Mentions("only caps"));
}

TEST_CASE("fit reads a folder of braid ab, and says what a sweep lacks") {
  const Sweep sweep;
  sweep.write("default", madeUpLog(even, "", ""));
  sweep.write("tree", madeUpLog(halved, "", ""));
  const std::string tree = "NCCL_ALGO=Tree NCCL_PROTO=LL";
  REQUIRE(runCommand(braidIn(sweep, {"ab", "--rounds", "3", "--out", "out", "--arm", "tree: " + tree, "--arm",
                                     "default", "--", "sh", "-c", "cat $BRAID_AB_ARM"}))
              .status == 0);
  CHECK(sweep.rules({"out", "--collective", "all-reduce"}) ==
        Lines{"allreduce,1024,16777216,tree,ll,-1,2,2,-1,-1"});

  const auto withArms = [&](const std::string& first, const std::string& second) {
    return sweep.fit({"--collective", "reduce", "--arm", first, "--arm", second, "default", "tree"}).err;
  };
  CHECK_THAT(sweep.fit({"out"}).err, Mentions("until --collective names it"));
  CHECK_THAT(sweep.fit({"--collective", "all_reduce", "out", "out"}).err, Mentions("two sweeps cover"));
  CHECK_THAT(sweep.fit({"default", "tree"}).err, Mentions("--arm and --logs"));
  CHECK_THAT(withArms(tree, tree), Mentions("every arm forces a choice"));
  CHECK_THAT(withArms("default", "NCCL_ALGO=Ring NCCL_PROTO=LL"), Mentions("has one run"));
  CHECK_THAT(withArms("default", "NCCL_ALGO=Ring NCCL_PROTO=LL NCCL_BUFFSIZE=1"),
             Mentions("also changes NCCL_BUFFSIZE"));
}

}  // namespace
}  // namespace braid::test
