// `braid tuner check` and `braid tuner profiles`, as a user runs them.
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {
namespace {

CommandResult runTunerCommand(std::vector<std::string> words) {
  words.insert(words.begin(), {testSetting("BRAID_TEST_COMMAND"), "tuner"});
  return runCommand(words);
}

TEST_CASE("check reports skipped and shadowed rules, and fails only where the plugin would", "[command]") {
  const ScratchFolder folder;
  const std::string path = folder.path() / "r.csv";
  folder.write("r.csv",
               "AllReduce;0;99;Tree;LL;-1;-1;-1\nalltoall;0;9;ring;ll;1;2;2\nallreduce;1;9;tree;ll;1;2;2");
  const CommandResult loaded = runTunerCommand({"check", "--print", path});
  CHECK(loaded.status == 0);
  CHECK_THAT(loaded.out, Mentions("\nallreduce,0,99,tree,ll,-1,-1,-1,-1,-1\n") &&
                             Mentions("warning: " + path + ":2: rule skipped") &&
                             Mentions(":3: shadowed by earlier rules, from line 1; it never applies") &&
                             Mentions("2 rules loaded, 1 skipped, 1 shadowed"));

  folder.write("r.csv", "\nallreduce,0,99,tre,ll,-1,-1,-1");
  const CommandResult refused = runTunerCommand({"check", path});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, Mentions(path + ":2: unknown algorithm 'tre'; did you mean tree?"));
  CHECK(runTunerCommand({"check", folder.path() / "absent"}).status == 1);
  CHECK(runTunerCommand({"check"}).status == 2);
}

TEST_CASE("profiles lists the types, and prints one as a file that check accepts", "[command]") {
  CHECK_THAT(runTunerCommand({"profiles"}).out,
             Mentions("\necs.gn6e-c12g1.12xlarge ") && Mentions("This machine: "));
  const ScratchFolder folder;
  folder.write("mine", runTunerCommand({"profiles", "ebmgn7ex.32xlarge"}).out);
  const CommandResult checked = runTunerCommand({"check", folder.path() / "mine"});
  CHECK(checked.status == 0);
  CHECK_THAT(checked.out, Mentions("profile ecs.ebmgn7ex.32xlarge, 2 x 80 Gb/s erdma, latency 16 us"));
  CHECK(runTunerCommand({"profiles", "gn8is"}).status == 1);
}

}  // namespace
}  // namespace braid::test
