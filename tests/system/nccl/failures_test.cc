// braid try fails when it should, says why, and leaves nothing behind.
#include "tests/system/nccl/try_command.h"

using namespace braid::test;
namespace fs = std::filesystem;

namespace {

void requireFailure(const CommandResult& result, int status, const std::string& cause) {
  INFO(result.out << result.err);
  REQUIRE(result.status == status);
  CHECK_THAT(result.err, Mentions(cause));
  CHECK_THAT(result.out, !Mentions("PASSED"));
}

// Waits until the table's header lists the ranks' processes.
std::vector<pid_t> awaitRanks(const RunningCommand& command) {
  for (int tries = 0; tries < 6000 && command.outSoFar().find("(elements)") == std::string::npos; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const std::vector<std::string> words = wordsOf(command.outSoFar());
  std::vector<pid_t> ranks;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "Pid") ranks.push_back(std::stoi(words[i]));
  }
  REQUIRE(ranks.size() == 2);
  return ranks;
}

constexpr const char* kEndless = "-b 1M -n 100000";

}  // namespace

TEST_CASE("a flipped bit is found in every collective and protocol", "[failures]") {
  const std::string protocol = GENERATE("ll", "ll128", "simple");
  const CommandResult result = braidTryWrapped("flip", "all -e 1K -n 1 -w 0 --proto " + protocol);

  requireFailure(result, 1, "wrong results over Braid: in all-reduce of 1024 bytes, element ");
  const auto rows = rowsOf(result.out);
  REQUIRE(rows.size() == 7);
  for (const auto& row : rows) CHECK(row.at(8) != "0");
}

TEST_CASE("a flipped bit is found in other types, and among random floats", "[failures]") {
  const std::string numbers = GENERATE("-d uint32,half,bfloat16", "-d float,half,bfloat16 --random");
  const CommandResult result =
      braidTryWrapped("flip", "-e 64K -f 2 -b 32K -n 1 -w 0 --proto simple " + numbers);
  requireFailure(result, 1, "wrong results over Braid: in all-reduce of 32768 bytes");
  const auto rows = rowsOf(result.out);
  for (size_t row = 0; row < 6; row += 2) CHECK(rows.at(row).at(8) + rows.at(row + 1).at(8) != "00");
}

TEST_CASE("random floats that are close but not the same bits fail", "[failures]") {
  const CommandResult result = braidTryWrapped(
      "nudge", "reduce-scatter -N 3 -e 1K -n 1 -w 0 --rounds 20 --algo ring --proto simple --random");
  requireFailure(result, 1, "the same inputs gave other bits than before");
}

TEST_CASE("a stalled plugin runs into the time limit", "[failures]") {
  const CommandResult result = braidTryWrapped("stall", "-e 1K --timeout 10");
  requireFailure(result, 1, "failed in all-reduce of 1024 bytes\n  rank 0: timed out after 10 s");
}

TEST_CASE("a plugin's error is reported", "[failures]") {
  requireFailure(braidTryWrapped("fail", "-e 1K"), 1, ": the network failed: unhandled system error");
}

TEST_CASE("a plugin that NCCL passes over does not pass", "[failures]") {
  requireFailure(braidTryWrapped("unused", "-e 1K"), 1, "NCCL WARN");
}

TEST_CASE("right results do not pass without proof that Braid carried them", "[failures]") {
  requireFailure(braidTryWrapped("mute", "-e 1K"), 1, "shows that Braid carried data");
}

TEST_CASE("a plugin that touches device memory faults", "[failures]") {
  requireFailure(braidTryWrapped("touch", "-e 1K --nics lo"), 1, "the CPU touched device memory");
}

TEST_CASE("a mistyped transport fails with the cause", "[failures]") {
  const CommandResult result = braidTry("-e 1K", {{"NCCL_BRAID_TRANSPORT", "sokcet"}});
  requireFailure(result, 1, "NCCL_BRAID_TRANSPORT");
  CHECK_THAT(result.err, Mentions("sokcet") && Mentions("log of rank 1: NCCL WARN NET/Braid : "));
}

TEST_CASE("a rank that dies is named", "[failures]") {
  RunningCommand command(tryArguments(kEndless));
  REQUIRE(kill(awaitRanks(command)[1], SIGKILL) == 0);
  requireFailure(command.finish(), 1, "rank 1: was ended by a signal (Killed)");
}

TEST_CASE("an interrupted run ends its ranks and removes its files", "[failures]") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  std::signal(signal, SIG_DFL);  // A shell starts background jobs with SIGINT ignored.
  const ScratchFolder temporary;
  RunningCommand command(tryArguments(kEndless), {{"TMPDIR", temporary.path()}});
  const std::vector<pid_t> ranks = awaitRanks(command);
  REQUIRE_FALSE(fs::is_empty(temporary.path()));

  REQUIRE(kill(command.pid(), signal) == 0);
  CHECK(command.finish().status == 128 + signal);
  CHECK(fs::is_empty(temporary.path()));
  for (const pid_t rank : ranks) CHECK_FALSE(fs::exists("/proc/" + std::to_string(rank)));
}

TEST_CASE("a wrong command line is refused by name", "[failures]") {
  const auto [options, cause] = GENERATE(table<std::string, std::string>({
      {"all-scatter", "no 'all-scatter'; it has all-reduce, "},
      {"--algo nvls", "no 'nvls'; it has ring, tree, pat, collnet-chain, collnet-direct"},
      {"--algo pat --proto ll", "PAT has only the protocol simple"},
      {"-d fp8", "no 'fp8'; it has int8, "},
      {"-d int32 --random", "--random needs a floating type"},
      {"--delay-us -1", "--delay-us"},
      {"--slowdown 30", "requires --instance"},
      {"--instance ecs.gn6v-c8g1.2xlarg", "ecs.gn6v-c8g1.2xlarge"},
      {"--instance ecs.gn6v-c8g1.2xlarge -g 2", "has only 1"},
      {"--proto LL64", "it has ll, ll128, simple"},
      {"--net ib", "it has braid, stock, both"},
      {"--check split,merge", "no 'merge'"},
      {"--nodes 0", "--nodes"},
      {"--nodes 1", "must be from 2 to 32"},
      {"--nodes 32 --gpus 8", "must be from 2 to 32"},
      {"-b 4X", "'4X' is not a size"},
      {"-e 2G", "sizes run from 1 B to 1 GiB"},
      {"-b 2M -e 1M", "--min-bytes is larger"},
      {"-f 1", "--factor"},
      {"--root 2", "--root must be below"},
      {"--nics a,b", "more NICs than"},
  }));
  CAPTURE(options);
  requireFailure(braidTry(options), 2, cause);
}

TEST_CASE("a mistyped NIC fails, and a mistyped variable shows in a run that passes", "[failures]") {
  requireFailure(braidTry("-e 1K --nics nope"), 1, "has no NIC 'nope' for --nics; it has lo (");
  const CommandResult result = braidTry("-e 1K", {{"NCCL_BRAID_PORT_RANG", "1-2"}});
  CHECK(result.status == 0);
  CHECK_THAT(result.err, Mentions("did you mean NCCL_BRAID_PORT_RANGE?"));
}

TEST_CASE("algorithms that are not played are refused", "[failures]") {
  requireFailure(braidTry("", {{"NCCL_ALGO", "NVLS"}}), 1, "NCCL_ALGO=NVLS asks for an algorithm");
  requireFailure(braidTry("--algo pat -g 2"), 1, "one GPU on each node");
}

TEST_CASE("a wrong path is refused with the cure", "[failures]") {
  const ScratchFolder folder;
  const std::string text = folder.path() / "notes.txt";
  std::ofstream(text) << "not a library\n";

  requireFailure(braidTry("--nccl", {}, {folder.path()}), 1, "pip install");
  requireFailure(braidTry("", {{"BRAID_NCCL", folder.path() / "absent"}}), 1, "BRAID_NCCL names");
  requireFailure(braidTry("--nccl", {}, {text}), 1, "is not a shared library");
  requireFailure(braidTry("--nccl", {}, {testSetting("BRAID_TEST_PLUGIN")}), 1, "is not NCCL");
  requireFailure(braidTry("--plugin", {}, {folder.path()}), 1, "--plugin names");
  requireFailure(braidTry("--plugin", {}, {text}), 1, "is not a shared library");
  requireFailure(braidTry("--plugin", {}, {testSetting("BRAID_TEST_COMMAND")}), 1, "NCCL WARN");
  requireFailure(braidTry("--logs", {}, {text}), 1, "cannot make the folder for --logs");
  requireFailure(braidTry("--csv", {}, {folder.path()}), 1, "cannot write");
  requireFailure(braidTry("--csv", {}, {text}), 1, "exists; remove it");
  CHECK(contentsOf(text) == "not a library\n");
}
