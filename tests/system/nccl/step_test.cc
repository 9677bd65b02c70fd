// The collectives of one step: built in, or from NCCL's log.
#include <fmt/core.h>

#include "tests/system/nccl/tensor_files.h"
#include "tools/try/report.h"
#include "tools/try/step/collective_log.h"

using namespace braid::test;
using namespace braid::tools::rig;

namespace {

std::string logLine(const std::string& name, size_t count, int datatype = 9, int peer = 0, int ranks = 4,
                    const std::string& thread = "host:7:7 [0]") {
  return fmt::format(
      "{} NCCL INFO {}: opCount 2a sendbuff 0x7f00 recvbuff (nil) count {} datatype {} op 4 root {} comm "
      "0x55 "
      "[nranks={}] stream 0x56\n",
      thread, name, count, datatype, peer, ranks);
}

double bytesInStep(const Step& step, Collective collective) {
  double bytes = 0;
  for (const Calls& calls : step.calls)
    bytes += calls.collective == collective ? calls.times * static_cast<double>(calls.bytes) : 0;
  return bytes;
}

}  // namespace

TEST_CASE("the step is what the log's first rank repeats", "[step]") {
  std::string log = "host:7:7 [0] NCCL INFO Bootstrap: Using eth0\n" + logLine("Broadcast", 999);
  for (int step = 0; step < 4; ++step) {
    for (int layer = 0; layer < 3; ++layer) {
      log += logLine("AllGather", 100) + logLine("AllGather", 100, 9, 0, 4, "host:8:8 [1]");
      log += logLine("AllReduce", 5, 7, 0, 1);
    }
    log += "loss 2.5\r\n" + logLine("ReduceScatter", 300, 7, 0, 4, "[default0]:host:7:8 [0]");
    log += logLine("AllReduce", 10, 7, 0, 4, "[2026-01-01 10:00:00] host:7:99 [0]");
  }
  const Step step = stepInLog(log + logLine("AllGather", 100));
  CHECK_THAT(step.description.at(0), Mentions("5 call(s) that host:7 [0] repeats 4 times"));
  CHECK(bytesInStep(step, Collective::kAllGather) == 3 * 100 * 4 * 2);
  CHECK(bytesInStep(step, Collective::kAllReduce) == 40);
  CHECK(bytesInStep(step, Collective::kReduceScatter) == 300 * 4 * 4);
  CHECK(bytesInStep(step, Collective::kBroadcast) == 0);
}

TEST_CASE("sends to most ranks are an all-to-all, whose size may vary", "[step]") {
  std::string log;
  for (const size_t count : {100, 300}) {
    for (int peer = 0; peer < 4; ++peer)
      log += logLine("Send", count, 10, peer) + logLine("Recv", count, 10, peer);
    log += logLine("Send", 50, 7, 1) + logLine("AllReduce", 1);
  }
  const Step step = stepInLog(log);
  CHECK(bytesInStep(step, Collective::kAllToAll) == 800);
  CHECK(bytesInStep(step, Collective::kSendRecv) == 200);
}

TEST_CASE("a log says what it leaves out, and one without collectives is refused", "[step]") {
  const std::string cut = logLine("AllReduce", 100, 9, 0, 16);
  const Step step = stepInLog(logLine("Reduce", 8) + logLine("AlltoAll", 8, 9, 0, 2) + logLine("Gather", 8) +
                              logLine("Reduce", SIZE_MAX) + cut.substr(0, cut.find("6] stream")));
  REQUIRE(step.description.size() == 3);
  CHECK_THAT(step.description[0], Mentions("all 2 call(s)"));
  CHECK_THAT(step.description[1], Mentions("2 to 4 ranks"));
  CHECK_THAT(step.description[2], Mentions("Left out: 3 line(s)"));
  CHECK_THROWS_WITH(stepInLog("NCCL INFO Init COMPLETE\n"), Mentions("NCCL_DEBUG_SUBSYS=COLL"));
  CHECK_THROWS_WITH(findStep({.workload = "dpp"}), Mentions("none of ddp, fsdp"));
}

TEST_CASE("a step keeps its bytes when it is cut to fit", "[step]") {
  const Options options{.nodes = 3,
                        .inputs = Inputs::kRandomBytes,
                        .workload = GENERATE("ddp", "fsdp", "tp-decode", "moe"),
                        .maxBytes = 1 << 20};
  const Step step = findStep(options);
  double wanted = 0, played = 0;
  for (const Calls& calls : step.calls) wanted += calls.times * static_cast<double>(calls.bytes);
  for (const auto& [operation, times] : partsOf(step, options)) {
    CHECK(operation.bytes(3) <= options.maxBytes);
    played += times * static_cast<double>(operation.bytes(3));
  }
  CHECK(std::abs(played / wanted - 1) < 1e-3);
}

TEST_CASE("a gain is claimed only when it is clear of the noise", "[step]") {
  const Sample stock{100, 98, 103};
  CHECK_THAT(verdictOn({70, 69, 75}, stock), Mentions("saves 30%"));
  CHECK_THAT(verdictOn({97.5, 97, 97.6}, stock), Mentions("gains nothing"));
  CHECK_THAT(verdictOn({90, 80, 99}, stock), Mentions("No gain is shown"));
  CHECK_THAT(verdictOn({120, 110, 125}, stock), Mentions("20% longer"));
}

TEST_CASE("an FSDP step gathers the first file and sums the second", "[step]") {
  const ScratchFolder folder;
  const CommandResult result =
      braidTry("--workload fsdp -e 256K -n 1 --rounds 1", {},
               {"--data", savedIn(folder, "weights.bf16", normalValues<Bfloat16>(5000)), "--data",
                savedIn(folder, "grads.bf16", normalValues<Bfloat16>(6000))});
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, Mentions("weights.bf16\n# reduce-scatter") && Mentions("0  grads.bf16\n"));
  CHECK_THAT(result.out, Mentions("ms on stock and") && Mentions("# Braid carried "));
}

TEST_CASE("the log that NCCL really writes is replayed", "[step]") {
  const ScratchFolder logs;
  REQUIRE(braidTry("all-gather all-to-all -b 64K -e 64K -n 1 -w 0 --no-in-place",
                   {{"NCCL_DEBUG_SUBSYS", "COLL"}}, {"--logs", logs.path()})
              .status == 0);
  const CommandResult result =
      braidTry("-n 1 --rounds 1 --workload", {}, {std::filesystem::directory_iterator(logs.path())->path()});
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out,
             Mentions("# all-gather           65536") && Mentions("Random bytes do not compress"));
  CHECK_THAT(result.out, !Mentions("Left out"));
}
