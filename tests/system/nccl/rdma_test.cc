// Stock NCCL over the RDMA transports, on the strict stand-in and on the lab's soft devices.
#include "tests/system/nccl/try_command.h"

using namespace braid::test;

namespace {

Environment standIn(const std::string& device, Environment more = {}) {
  more.insert({{"LD_LIBRARY_PATH", testSetting("BRAID_TEST_STRICT_VERBS")},
               {"STRICT_VERBS_DEVICE", device},
               {"NCCL_BRAID_TRANSPORT", "auto"}});
  return more;
}

std::string transportFor(const std::string& device) { return device.starts_with("erdma") ? "erdma" : "ib"; }

}  // namespace

TEST_CASE("collectives are right over each kind of device, at an MTU that tears lines", "[stand-in]") {
  const auto [device, protocol] = GENERATE(table<std::string, std::string>({{"ib", "LL"},
                                                                            {"ib", "Simple"},
                                                                            {"erdma-standard", "LL"},
                                                                            {"erdma-standard", "LL128"},
                                                                            {"erdma-compat", "LL128"},
                                                                            {"erdma-compat", "Simple"}}));
  CAPTURE(device, protocol);
  const CommandResult result = braidTry("all --check all --proto " + protocol + kOddSizes, standIn(device));

  requireRightOverBraid(result, transportFor(device));
  CHECK_THAT(playedFor("all-gather", result), Mentions("Ring/" + protocol));
}

TEST_CASE("collectives are right with device pointers that need a flush", "[stand-in]") {
  const auto [device, nic] =
      GENERATE(table<std::string, std::string>({{"roce", "mlx5_0"}, {"erdma-standard", "erdma_0"}}));
  const std::string options =
      GENERATE("--proto simple", "--proto simple --register", "--proto ll", "--proto ll128");
  CAPTURE(device, options);
  const ScratchFolder logs;
  // LL and LL128 are never flushed, so their data has to show by itself.
  const char* needsFlush = options.find("simple") != std::string::npos ? "1" : "0";
  const CommandResult result = braidTry("all --sm 80 --algo ring --nics " + nic + " " + options + kOddSizes,
                                        standIn(device, {{"STRICT_VERBS_GPU", "peermem"},
                                                         {"STRICT_VERBS_MTU", "8500"},
                                                         {"STRICT_VERBS_NEEDS_FLUSH", needsFlush}}),
                                        {"--logs", logs.path()});

  requireRightOverBraid(result, transportFor(device));
  CHECK_THAT(contentsOf(logs.path() / "braid-rank1.log"), Mentions("via NET/Braid/0/GDRDMA"));
}

TEST_CASE("without its flush, the stand-in gives NCCL wrong results", "[stand-in]") {
  const CommandResult result = braidTry("--sm 80 --proto simple --nics mlx5_0 -b 1M -e 1M -n 1 -w 0",
                                        standIn("ib", {{"STRICT_VERBS_GPU", "peermem"},
                                                       {"STRICT_VERBS_NEEDS_FLUSH", "1"},
                                                       {"NCCL_GDR_FLUSH_DISABLE", "1"}}));
  CHECK_THAT(result.err, Mentions("wrong results"));
}

TEST_CASE("one GPU's proxy sends for its neighbours into grouped receives", "[stand-in]") {
  const auto [device, nics] = GENERATE(
      table<std::string, std::string>({{"ib", "mlx5_0,mlx5_1"}, {"erdma-compat", "erdma_0,erdma_1"}}));
  const ScratchFolder logs;
  const CommandResult result = braidTry(
      "all-to-all all-reduce -g 2 --nics " + nics + kOddSizes,
      standIn(device,
              {{"STRICT_VERBS_GPU", "peermem"}, {"STRICT_VERBS_MTU", "8500"}, {"STRICT_VERBS_COUNT", "2"}}),
      {"--logs", logs.path()});

  requireRightOverBraid(result, transportFor(device));
  CHECK_THAT(contentsOf(logs.path() / "braid-rank0.log") + contentsOf(logs.path() / "braid-rank1.log"),
             Mentions("receives had several buffers"));
}

TEST_CASE("where libibverbs cannot be loaded, the plugin still runs TCP", "[stand-in]") {
  const ScratchFolder libraries;
  libraries.write("libibverbs.so.1", "found first, and no library");
  const ScratchFolder logs;
  requireRightOverBraid(braidTry("-e 1K",
                                 {{"LD_LIBRARY_PATH", libraries.path()}, {"NCCL_BRAID_TRANSPORT", "auto"}},
                                 {"--logs", logs.path()}));
  CHECK_THAT(contentsOf(logs.path() / "braid-rank0.log"), Mentions("install rdma-core"));
}

// Hidden: tests/fixtures/lab/suite runs it in the guest, once for each transport and kind of device.
TEST_CASE("collectives are right on the lab's devices", "[.lab]") {
  const std::string protocol = GENERATE("LL", "LL128", "Simple");
  CAPTURE(protocol);
  const std::string collectives = protocol == "Simple" ? "all" : "all-reduce all-to-all";
  const CommandResult result =
      braidTry(collectives + " -b 4 -e 2M -f 67 -n 1 -w 0 --timeout 120 --proto " + protocol);
  requireRightOverBraid(result, testSetting("BRAID_TEST_TRANSPORT"));
}

TEST_CASE("CollNet runs a group on each NIC, through host memory even where GPU-direct works", "[stand-in]") {
  const auto [device, options] = GENERATE(table<std::string, std::string>(
      {{"ib", "--nics mlx5_0,mlx5_1"}, {"erdma-compat", "--nics erdma_0,erdma_1 --reducers 2"}}));
  const ScratchFolder logs;
  const CommandResult result = braidTry(
      "all-reduce all-gather reduce-scatter broadcast -g 2 --algo collnet-direct --register " + options +
          " -b 4K -e 1M -f 250 -n 1 -w 0",
      standIn(device,
              {{"STRICT_VERBS_COUNT", "2"}, {"STRICT_VERBS_GPU", "peermem"}, {"STRICT_VERBS_MTU", "8500"}}),
      {"--logs", logs.path()});

  requireRightOverBraid(result, transportFor(device));
  CHECK(playedFor("reduce-scatter", result) == "CollNetDirect/Simple");
  const std::string log = contentsOf(logs.path() / "braid-rank1.log");
  CHECK_THAT(log, Mentions("via COLLNET/Braid/1") && !Mentions("GDRDMA"));
}
