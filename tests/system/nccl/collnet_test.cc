// CollNet under stock NCCL, among peers and through reducers.
#include "tests/system/nccl/try_command.h"

using namespace braid::test;

namespace {

// Also requires that CollNet did the work, in the intended mode, and that only an abort warned.
CommandResult tryCollNet(int reducers, const std::string& options, const Environment& environment = {}) {
  CAPTURE(reducers, options);
  CommandResult result = braidTry(options + " --reducers " + std::to_string(reducers), environment);
  requireRightOverBraid(result);
  CHECK_THAT(result.out,
             Mentions(reducers > 0 ? " operations through reducers\n" : " operations among peers\n"));
  CHECK_THAT(result.out, !Mentions("# CollNet took 0 "));
  CHECK((result.err.empty() || options.find("abort") != std::string::npos));
  return result;
}

std::string digestLines(const CommandResult& result) {
  std::istringstream stream(result.out);
  std::string digests;
  for (std::string line; std::getline(stream, line);) digests += line.starts_with("# Digest of") ? line : "";
  REQUIRE_FALSE(digests.empty());
  return digests;
}

}  // namespace

TEST_CASE("CollNetChain and CollNetDirect are right in both modes", "[collnet]") {
  const int reducers = GENERATE(0, 2);
  const int nodes = GENERATE(2, 3, 4, 8);
  const std::string shape = " -b 4 -e 2M -f 79 -n 1 -w 0 --no-in-place -N " + std::to_string(nodes);
  CHECK(playedFor("all-reduce", tryCollNet(reducers, "--algo collnet-chain" + shape)) ==
        "CollNetChain/Simple");
  const CommandResult direct =
      tryCollNet(reducers, "all-reduce all-gather reduce-scatter --algo collnet-direct" + shape);
  for (const char* collective : {"all-reduce", "all-gather", "reduce-scatter"})
    CHECK(playedFor(collective, direct) == "CollNetDirect/Simple");
}

TEST_CASE("CollNet serves nodes of several GPUs, every type, and the whole life cycle", "[collnet]") {
  tryCollNet(0, "-g 2 --algo collnet-direct -d all -o all -b 4K -e 4K -n 1 -w 0");
  tryCollNet(1, "-g 2 --algo collnet-chain -b 1M -e 1M -n 1 -w 0 --check abort,recreate");
}

TEST_CASE("random floats give the same bits in 20 rounds with random delays, in either mode", "[collnet]") {
  const std::string run =
      "-N 4 --algo collnet-chain -d float,bfloat16 --random -b 4K -e 256K -f 64 -n 1 -w 0 --no-in-place";
  const std::string calm = digestLines(tryCollNet(0, run));
  for (const int reducers : {0, 3})
    CHECK(digestLines(tryCollNet(reducers, run + " --jitter-us 500 --rounds 20")) == calm);
}

TEST_CASE("when CollNet cannot start, every node says why and NCCL goes on without it", "[collnet]") {
  const CommandResult result = braidTry(
      "-N 3 -b 4K -e 4K -n 1 -w 0", {{"NCCL_COLLNET_ENABLE", "1"}, {"NCCL_BRAID_REDUCERS", "127.0.0.1:1"}});
  requireRightOverBraid(result);
  CHECK_THAT(playedFor("all-reduce", result), !Mentions("CollNet"));
  for (const char* node : {"0", "1", "2"})
    CHECK_THAT(result.err, Mentions(std::string("cannot start on node ") + node));
  CHECK_THAT(result.err, Mentions("needs NCCL_BRAID_REDUCER_SECRET_FILE"));
}

TEST_CASE("the tuner takes CollNet for small sums among peers, and for large ones only with reducers",
          "[collnet]") {
  const std::string run = "-N 4 -g 1 --instance ecs.gn6e-c12g1.12xlarge -n 1 -w 0 --no-in-place";
  const Environment on{{"NCCL_COLLNET_ENABLE", "1"}};
  CHECK_THAT(playedFor("all-reduce", tryCollNet(0, run + " -b 32K -e 32K", on)), Mentions("CollNet"));
  CHECK_THAT(playedFor("all-reduce", tryCollNet(4, run + " -b 8M -e 8M")), Mentions("CollNet"));
  const CommandResult tooFew = braidTry(run + " -b 8M -e 8M --reducers 1");
  requireRightOverBraid(tooFew);
  CHECK_THAT(playedFor("all-reduce", tooFew), Mentions("Ring"));
}
