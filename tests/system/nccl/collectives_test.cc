// Stock NCCL gets right answers over the plugin.
#include "tests/system/nccl/try_command.h"

using namespace braid::test;

TEST_CASE("every collective is right on the ring", "[collectives]") {
  const std::string shape = GENERATE("-N 2 -g 1", "-N 4 -g 1", "-N 2 -g 2");
  const std::string protocol = GENERATE("LL", "LL128", "Simple");
  CAPTURE(shape, protocol);
  const CommandResult result =
      braidTry("all --root 1 --algo ring --proto " + protocol + " " + shape + kOddSizes);

  requireRightOverBraid(result);
  for (const char* collective : {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "reduce"}) {
    CHECK(playedFor(collective, result) == "Ring/" + protocol);
  }
  // Send/recv has no LL128, and takes LL for small messages only.
  for (const char* collective : {"all-to-all", "send-recv"}) {
    CHECK_THAT(playedFor(collective, result),
               Mentions(protocol == "LL" ? "P2P/LL P2P/Simple" : "P2P/Simple"));
  }
}

TEST_CASE("all-reduce is right on the tree", "[collectives]") {
  const std::string shape = GENERATE("-N 2 -g 1", "-N 4 -g 1", "-N 2 -g 2");
  const std::string protocol = GENERATE("LL", "LL128", "Simple");
  CAPTURE(shape, protocol);
  const CommandResult result = braidTry("--algo tree --proto " + protocol + " " + shape + kOddSizes);

  requireRightOverBraid(result);
  CHECK(playedFor("all-reduce", result) == "Tree/" + protocol);
}

TEST_CASE("all-gather and reduce-scatter are right with PAT", "[collectives]") {
  // Small slots, so that small sizes take every way of packing blocks into them.
  const std::string nodes = GENERATE("2", "3", "7");
  const CommandResult result =
      braidTry("all-gather reduce-scatter --algo pat -b 4 -e 2M -f 3 -n 1 -w 0 -N " + nodes,
               {{"NCCL_BUFFSIZE", "262144"}, {"NCCL_LL128_BUFFSIZE", "65536"}});
  requireRightOverBraid(result);
  CHECK(playedFor("all-gather", result) == "PAT/Simple");
  CHECK(playedFor("reduce-scatter", result) == "PAT/Simple");
}

TEST_CASE("every type and reduction is right", "[collectives]") {
  const CommandResult result =
      braidTry("all-reduce reduce-scatter all-to-all -N 3 -d all -o all -b 11 -e 40K -f 3001 -n 1 -w 0");
  requireRightOverBraid(result);
  const auto rows = rowsOf(result.out);
  REQUIRE(rows.size() == 2 * (40 + 40 + 10));
  CHECK(std::vector(rows[78].begin(), rows[78].begin() + 4) == wordsOf("10 5 bfloat16 min"));
}

TEST_CASE("the digest of random floats follows the order of summation, not the timing", "[collectives]") {
  const auto digestWith = [](const std::string& options) {
    const CommandResult result = braidTry("-N 3 -b 16K -e 16K -n 1 -w 0 --random -d half,float " + options);
    requireRightOverBraid(result);
    const size_t found = result.out.find("# Digest of all-reduce: ");
    REQUIRE(found != std::string::npos);
    return result.out.substr(found, result.out.find('\n', found) - found);
  };
  const std::string ring = digestWith("--algo ring --proto simple");
  CHECK(digestWith("--algo ring --proto simple --jitter-us 500 --rounds 20") == ring);
  CHECK(digestWith("--algo tree --proto simple") != ring);
}

TEST_CASE("an instance type gives NCCL its GPUs and the links between them", "[collectives]") {
  const auto [instance, link] = GENERATE(table<std::string, std::string>({
      {"ecs.gn6v-c8g1.4xlarge", "NVL[20.0] - GPU"},
      {"ecs.gn7i-2x.8xlarge", "via SHM"},
      {"ecs.gn7e-c16g1.8xlarge", "NVL[240.0] - NVS"},
  }));
  const ScratchFolder logs;
  const CommandResult result = braidTry("-b 64K -e 64K -n 1 -w 0 --slowdown 10 --instance " + instance,
                                        {{"NCCL_DEBUG_SUBSYS", "GRAPH,SHM"}}, {"--logs", logs.path()});
  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions("# All 4 ranks used"));
  CHECK_THAT(result.out, Mentions("# Emulated network: 300 us one way"));
  CHECK_THAT(contentsOf(logs.path() / "braid-rank0.log"), Mentions(link) && Mentions(instance));
}

TEST_CASE("collectives without a tree keep the ring when the tree is forced", "[collectives]") {
  const CommandResult result = braidTry("all-reduce broadcast -N 3 --algo tree --proto simple -e 1K");
  requireRightOverBraid(result);
  CHECK(playedFor("all-reduce", result) == "Tree/Simple");
  CHECK(playedFor("broadcast", result) == "Ring/Simple");
}

TEST_CASE("NCCL's own variables reach the ranks", "[collectives]") {
  const CommandResult result = braidTry("-e 1K", {{"NCCL_ALGO", "Tree"}, {"NCCL_PROTO", "LL128"}});
  requireRightOverBraid(result);
  CHECK(playedFor("all-reduce", result) == "Tree/LL128");
}

TEST_CASE("every collective is right with worker threads", "[collectives]") {
  requireRightOverBraid(braidTry(std::string("all -N 2 -g 2") + kOddSizes,
                                 {{"NCCL_SOCKET_NTHREADS", "2"}, {"NCCL_NSOCKS_PERTHREAD", "2"}}));
}

TEST_CASE("every collective is right with one process per node", "[collectives]") {
  requireRightOverBraid(braidTry(std::string("all -N 2 -g 2 --process-per-node") + kOddSizes));
}

TEST_CASE("work that does not fit a launch's arguments is read from NCCL's FIFO", "[collectives]") {
  requireRightOverBraid(braidTry("all-to-all -N 3 -e 1K -n 200",
                                 {{"NCCL_WORK_ARGS_BYTES", "128"}, {"NCCL_WORK_FIFO_BYTES", "4096"}}));
}

TEST_CASE("a plugin that reaches device memory gets registered buffers and flushes", "[collectives]") {
  const ScratchFolder logs;
  const CommandResult result = braidTryWrapped(
      "gpu", std::string("all --nics lo --sm 80 --register --algo ring --proto simple") + kOddSizes,
      {"--logs", logs.path()});

  requireRightOverBraid(result);
  for (const char* collective : {"all-gather", "broadcast", "send-recv"}) {
    CHECK_THAT(playedFor(collective, result), Mentions("/Simple+registered"));
  }
  CHECK_THAT(contentsOf(logs.path() / "braid-rank1.log"), Mentions("wrapper: flushed"));
}

TEST_CASE("the table has nccl-tests' form", "[collectives]") {
  const CommandResult result = braidTry("reduce_scatter -b 1K -e 4K -f 2");
  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions("# Collective test starting: reduce_scatter_perf\n"));
  CHECK_THAT(result.out, Mentions("#  Rank  1 Group  0 Pid "));
  CHECK_THAT(result.out, Mentions("# Out of bounds values : 0 OK\n# Avg bus bandwidth    : "));
  const auto rows = rowsOf(result.out);
  REQUIRE(rows.size() == 3);
  CHECK(std::vector(rows[2].begin(), rows[2].begin() + 5) == wordsOf("4096 512 float sum -1"));
}

TEST_CASE("both networks run side by side", "[collectives]") {
  const CommandResult result = braidTry("--net both -b 4K -e 64K -n 2");
  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions("CPU stand-in, so times are emulated"));
  CHECK_THAT(result.out, Mentions("# All 2 ranks used the network Socket\n"));
  CHECK_THAT(result.out, Mentions("speed-up") && Mentions(" 64 KiB "));
}

TEST_CASE("communicators can be split, aborted and made anew", "[lifecycle]") {
  const std::string shape = GENERATE("-N 2 -g 1", "-N 2 -g 2");
  const auto [check, line] = GENERATE(table<std::string, std::string>({
      {"split", "split: OK"},
      {"abort", "abort inside a collective: OK"},
      {"recreate", "new communicator after the last was destroyed: OK"},
      {"all", "bootstrap over the network: OK"},
  }));
  CAPTURE(shape, check);
  // With the build folder on the path, NCCL would find libnccl-net.so again without Braid's help.
  const CommandResult result =
      braidTry(shape + " -b 3M -e 3M -n 1 -w 0 --check " + check, {{"LD_LIBRARY_PATH", ""}});

  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions("# Checked over Braid: " + line));
}

TEST_CASE("the bootstrap itself crosses the plugin when asked to", "[lifecycle]") {
  // Within one node nothing else does.
  const CommandResult without = braidTry("-N 1 -g 2 -e 1K");
  REQUIRE(without.status == 0);
  CHECK_THAT(without.out, !Mentions("# Braid carried "));
  requireRightOverBraid(braidTry("-N 1 -g 2 -e 1K --check bootstrap"));
}
