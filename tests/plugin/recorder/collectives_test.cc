// What `braid report` makes of the ranks' collectives, in made-up records and under stock NCCL.
#include <fmt/format.h>

#include "tests/plugin/recorder/recorded_files.h"
#include "tests/plugin/recorder/report_command.h"

namespace braid::test {
namespace {

using Catch::Matchers::StartsWith;

// It made one call a second from the time 100 on, and those are its first 20.
struct MadeUpCommunicator {
  std::string id;
  int rank = 0;
  int ranks = 4;
  double waitsFor = 0.5;  // in each
  std::string next;       // the kind of its 21st call, if it has made one
  bool entered = true;
  int nextSequence = 20;
  std::string name;
  bool timed = true;
  double receivesFor = 0;  // before each

  std::string text(double clock) const {
    std::vector<std::string> samples, calls;
    const auto addCall = [&](int number, const std::string& kind, int sequence, double from, double to) {
      calls.push_back(fmt::format(R"([{}, "{}", {}, "ncclFloat32", 4096, 0, "RING", "LL", {}, {}, {}])",
                                  number, kind, sequence, clock + 99 + number, from, to));
    };
    for (int number = 1; number <= 20; ++number) {
      const double left = clock + 100 + number;
      samples.push_back(
          fmt::format("[{}, {}, {}, {}]", left, number, number * waitsFor, number * receivesFor));
      addCall(number, "AllReduce", number - 1, left - waitsFor, left);
    }
    if (!next.empty()) addCall(21, next, nextSequence, entered ? clock + 120.5 : 0, 0);
    return fmt::format(
        R"({{"id": "{}", "name": "{}", "rank": {}, "ranks": {}, "opened": {}, "closed": false, "timed": {}, )"
        R"("called": {}, "finished": 20, "samples": [{}], "calls": [{}]}})",
        id, name, rank, ranks, clock + 95, timed, calls.size(), fmt::join(samples, ", "),
        fmt::join(calls, ", "));
  }
};

// No two hosts' clocks agree, and no rank has a connection.
void putRank(const ScratchFolder& folder, int rank, const std::vector<MadeUpCommunicator>& communicators,
             double written = 121, double pausedFor = 0) {
  const double clock = 1e9 + 1000.0 * rank;
  std::vector<std::string> texts;
  texts.reserve(communicators.size());
  for (const MadeUpCommunicator& communicator : communicators) texts.push_back(communicator.text(clock));
  folder.write(
      fmt::format("{}.json", rank),
      fmt::format(
          R"({{"braid_flight_record": 1, "kind": "routine", "reason": "", "host": "h{0}", "pid": 1, "id": "{0}", )"
          R"("node": "", "rank": "{0}", "gpu": "", "job": "<b>42", "started": {1}, "written": {2}, "paused": 0, )"
          R"("paused_seconds": 0, "pauses": [[{3}, {4}]], "samples": [], "communicators": [{5}], "connections": []}})",
          rank, clock + 90, clock + written, clock + 114, pausedFor, fmt::join(texts, ", ")));
}

void putAllRanks(const ScratchFolder& folder, const std::string& next = "", double written = 121) {
  for (int rank = 0; rank < 4; ++rank)
    putRank(folder, rank, {{.id = "all", .rank = rank, .next = next}}, written);
}

std::string verdictUnderNccl(const std::string& options, const char* profiler, const std::string& words) {
  const ScratchFolder folder;
  RunningCommand job(
      tryArguments("-N 4 -g 2 --algo ring --delay-us 200 -b 64K -e 64K -n 100000 -w 1 --timeout 200 " +
                   options),
      {{"NCCL_BRAID_METRICS_DIR", folder.path()}, {"NCCL_BRAID_PROFILER", profiler}});
  std::string said = awaitVerdict(folder, words, job);
  kill(job.pid(), SIGTERM);
  job.finish();
  CHECK_THAT(said, Mentions("is alive") && !Mentions("no record"));
  CHECK_THAT(textEndingIn(folder.path(), ".routine.json"), Mentions(R"("transport": "socket")"));
  return said;
}

}  // namespace

TEST_CASE("the rank that waits least is the late one", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder);
  putRank(folder, 2, {{.id = "all", .rank = 2, .waitsFor = 0.4}});
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit"));
  putRank(folder, 2, {{.id = "all", .rank = 2, .waitsFor = 0.1}});
  CHECK_THAT(verdictOn(folder),
             StartsWith("Likely culprit: rank 2 on h2 (pid 1)\n  It arrives late, by 400 ms") &&
                 Mentions("AllReduce of 4 KiB (Float32, RING, LL) in communicator all (4 ranks)") &&
                 !Mentions("Also"));
  CHECK_THAT(braidReport(folder.path(), {"--json"}).out, Mentions(R"("cause": "late")"));
}

TEST_CASE("a rank that is late only because it waits in another communicator is not blamed", "[made-up]") {
  const ScratchFolder folder;
  // Pairs 2-3, 4-5 and so on, then the even and the odd ranks. Rank 5 is late, and holds up rank 4.
  for (int rank = 0; rank < 8; ++rank) {
    putRank(folder, rank,
            {{fmt::format("pair{}", rank / 2), rank % 2, 2, rank == 4 ? 0.55 : 0.05},
             {fmt::format("half{}", rank % 2), rank / 2, 4, rank / 2 == 2 ? 0.05 : 0.55}});
  }
  CHECK_THAT(verdictOn(folder), StartsWith("Likely culprit: rank 5 on h5") && !Mentions("Also"));
}

TEST_CASE("a rank that is late because it waits for its pipeline is not blamed", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder);
  putRank(folder, 2, {{.id = "all", .rank = 2, .waitsFor = 0.1, .receivesFor = 0.4}});
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit"));
}

TEST_CASE("without times, a rank that is behind with its calls is named only in a stall", "[made-up]") {
  const ScratchFolder folder;
  for (int rank = 0; rank < 4; ++rank)
    putRank(folder, rank, {{.id = "all", .rank = rank, .next = rank == 1 ? "" : "AllReduce", .timed = false}},
            135);
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit") && Mentions("NCCL_BRAID_PROFILER=times"));
  // Rank 0 waits for the network of rank 2, and rank 1 has no connection.
  std::string record = contentsOf(folder.path() / "0.json");
  record.replace(record.find("routine"), 7, "stall");
  record.insert(
      record.rfind(']'),
      R"x({"id": "c", "direction": "receive", "peer": "h2 (pid 1)", "sender_rank": 2, "device": "", "nic": "", )x"
      R"("state": "stalled", "waiting_for": "", "failure": "", "opened": 1000000096, "moved": 1000000121, )"
      R"("open_requests": 1, "messages": 1, "bytes": 1, "transfer_bytes": 0, "transfer_seconds": 0, )"
      R"("retransmits": 0, "events": []})");
  folder.write("0.json", record);
  CHECK_THAT(verdictOn(folder),
             StartsWith("Likely culprit: rank 1 on h1") && Mentions("call 21") && !Mentions("Also"));
}

TEST_CASE("the ranks that gave up waiting are not blamed for the hang", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder, "AllReduce", 135);
  std::string stall = contentsOf(folder.path() / "0.json");
  folder.write("0.stall.json", stall.replace(stall.find("routine"), 7, "stall"));
  putRank(folder, 0, {{.id = "all", .next = "AllReduce", .entered = false}}, 140);
  folder.write("0.json", contentsOf(folder.path() / "0.json").insert(1, R"("ended": true, )"));
  putRank(folder, 3, {{"all", 3}}, 135);
  CHECK_THAT(verdictOn(folder), StartsWith("Likely culprit: rank 3 on h3") && !Mentions("Also"));
}

TEST_CASE("a rank that often does not run is named, unless all are like it", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder);
  putRank(folder, 1, {{"all", 1}}, 121, 6);
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: rank 1 on h1 (pid 1)\n  Its process did not run for 6.0 s"));
  for (int rank = 0; rank < 4; ++rank) putRank(folder, rank, {{"all", rank}}, 121, 6);
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit"));
}

TEST_CASE("the rank whose call differs is named, but a graph's replay is no such call", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder, "AllGather");
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit"));
  putRank(folder, 0, {{.id = "all", .rank = 0, .next = "AllReduce"}});
  CHECK_THAT(verdictOn(folder),
             StartsWith("Likely culprit: rank 0 on h0") && !Mentions("Also") &&
                 Mentions("It called AllReduce of 4 KiB (Float32, RING, LL), call 21 in") &&
                 Mentions("3 ranks, such as rank 1 on h1 (pid 1), called AllGather"));
  putRank(folder, 0, {{.id = "all", .rank = 0, .next = "AllReduce", .nextSequence = 19}});
  CHECK_THAT(verdictOn(folder), StartsWith("No culprit"));
}

TEST_CASE("in a stall, a rank that stopped is told from one that has not come", "[made-up]") {
  const ScratchFolder folder;
  putAllRanks(folder, "AllReduce", 135);
  putRank(folder, 3, {{"all", 3}}, 119);
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: rank 3 on h3 (pid 1)\n  It has written nothing") &&
                 Mentions("The collective: AllReduce of 4 KiB (Float32, RING, LL), call 21"));
  putRank(folder, 3, {{"all", 3}}, 135);
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: rank 3 on h3 (pid 1)\n  Its process runs, but has not reached"));
  putRank(folder, 3, {{.id = "all", .rank = 3, .next = "AllReduce", .entered = false}}, 135);
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 3 on h3") && Mentions("its GPU is still busy"));

  // It is held up by rank 9, which is rank 1 of their own communicator.
  putRank(folder, 3, {{"all", 3}, {"pair", 0, 2, 0.1, "AllReduce"}}, 135);
  putRank(folder, 9, {{"pair", 1, 2, 0.1}}, 135);
  CHECK_THAT(verdictOn(folder), StartsWith("Likely culprit: rank 9 on h9") && !Mentions("Also"));
}

TEST_CASE("the report says which ranks it lacks, and that the job is silent", "[made-up]") {
  const ScratchFolder folder;
  for (const int rank : {0, 2, 6}) putRank(folder, rank, {{"all", rank, 8}});
  CHECK_THAT(braidReport(folder.path()).out,
             Mentions("\nThere is no record of ranks 1, 3-5, 7.\n") &&
                 Mentions("Job <b>42 has written nothing here since 2001-09-"));
}

TEST_CASE("the page stands alone, and the job's words stay text", "[made-up]") {
  const ScratchFolder folder;
  const ScratchFolder output;
  putAllRanks(folder);
  putRank(folder, 2, {{.id = "all", .rank = 2, .waitsFor = 0.1, .name = "<script>"}});
  folder.write("<img src=x>", "");
  const std::string page = output.path() / "report.html";
  REQUIRE(braidReport(folder.path(), {"--html", page}).status == 0);
  CHECK_THAT(contentsOf(page), Mentions("<b>Likely culprit: rank 2 on h2") && Mentions("&#60;script&#62;") &&
                                   Mentions(": 10% in collectives</title>") && !Mentions("<script") &&
                                   !Mentions("<img") && !Mentions("<b>42") && !Mentions("http"));
  CHECK_THAT(braidReport(folder.path(), {"--html", page}).err, Mentions("exists; remove it"));
}

TEST_CASE("the live view waits for records, follows them, and gives the terminal back", "[made-up]") {
  const ScratchFolder folder;
  CHECK_THAT(braidReport(folder.path(), {"--watch"}).err, Mentions("needs a terminal"));
  const ScratchFolder scratch;
  const std::string pidFile = scratch.path() / "pid";
  RunningCommand view(
      {"script", "-qfc", R"(echo $$ >"$PID_FILE"; exec "$BRAID" report "$FOLDER" --watch)", "/dev/null"},
      {{"SHELL", "/bin/sh"},
       {"PID_FILE", pidFile},
       {"BRAID", testSetting("BRAID_TEST_COMMAND")},
       {"FOLDER", folder.path()}});
  const auto awaitWords = [&](const char* words) {
    for (int tries = 0; view.outSoFar().find(words) == std::string::npos; ++tries) {
      REQUIRE(tries < 600);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  };
  awaitWords("Waiting for a flight record");
  putAllRanks(folder);
  putRank(folder, 2, {{.id = "all", .rank = 2, .waitsFor = 0.1}});
  awaitWords("Likely culprit: rank 2 on h2");
  kill(std::stoi(contentsOf(pidFile)), SIGTERM);
  CHECK_THAT(view.finish().out, Mentions("\033[?25h\033[?1049l"));
}

TEST_CASE("on 4 x 2 under stock NCCL, the late rank is named", "[nccl]") {
  CHECK_THAT(verdictUnderNccl("--late-rank 5 --late-ms 100", "times", "It arrives late"),
             StartsWith("Likely culprit: rank 5 on ") && Mentions("The collective: AllReduce of 64 KiB"));
}

TEST_CASE("on 4 x 2 under stock NCCL, the rank that called another collective is named", "[nccl]") {
  CHECK_THAT(verdictUnderNccl("--odd-rank 3", "calls", "where 7 ranks"),
             StartsWith("Likely culprit: rank 3 on ") && Mentions("It called Broadcast of 64 KiB"));
}

}  // namespace braid::test
