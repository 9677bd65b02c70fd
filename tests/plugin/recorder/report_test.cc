// `braid report`, on made-up records and on those of jobs under stock NCCL.
#include <fmt/core.h>

#include <regex>

#include "tests/plugin/recorder/recorded_files.h"
#include "tests/plugin/recorder/report_command.h"

namespace braid::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Version 1 of the format, which every later release must read. Process N is rank N on host hN.
struct MadeUp {
  int from;
  int to;
  const char* state = "idle";
  const char* waitingFor = "";
  int messages = 10;
  double seconds = 1;
  const char* failure = "";
  const char* laterFields = "";  // that the first release did not write

  std::string text(int own) const {
    return fmt::format(
        R"x({{"id": "{0}{1}", "direction": "{2}", "peer": "h{3} (pid 1) at 10.0.0.1", "sender_rank": {0}, "device": "eth0", )x"
        R"("nic": "eth0", "transport": "socket", "state": "{4}", "waiting_for": "{5}", "failure": "{6}", "opened": 100, )"
        R"("moved": 200, "open_requests": {7}, "messages": {8}, "bytes": 9000000, "transfer_bytes": 9000000, )"
        R"("transfer_seconds": {9}, "retransmits": 0, "reconnects": 0, {10}"events": [{{"time": 150, "text": "an event"}}]}})",
        from, to, own == from ? "send" : "receive", own == from ? to : from, state, waitingFor, failure,
        *waitingFor == 0 ? 0 : 1, messages, seconds, laterFields);
  }
};

std::string madeUpRecord(int own, const char* kind, double written, const std::vector<MadeUp>& connections,
                         double paused = 0) {
  std::string list;
  for (const MadeUp& connection : connections) list += (list.empty() ? "" : ", ") + connection.text(own);
  return fmt::format(
      R"({{"braid_flight_record": 1, "release": "0.1.0", "kind": "{}", "reason": "a reason", "host": "h{}", "pid": 1, "node": "", )"
      R"("rank": "", "gpu": "", "started": {}, "written": {}, "paused": 200, "paused_seconds": {}, )"
      R"("samples": [[101, 0, 0], [102, 5000000, 1000000]], "omitted_connections": 0, "connections": [{}]}})",
      kind, own, std::min(written, 100.0) - 1, written, paused, list);
}

void put(const ScratchFolder& folder, int own, const char* kind, double written,
         const std::vector<MadeUp>& connections, double paused = 0) {
  folder.write(fmt::format("h{}/{}.json", own, kind), madeUpRecord(own, kind, written, connections, paused));
}

// As `put`, but every process is pid 1 on the host "pod", and has its number for an id.
void putNamesake(const ScratchFolder& folder, int own, const char* kind, double written,
                 const std::vector<MadeUp>& connections) {
  std::string text =
      std::regex_replace(madeUpRecord(own, kind, written, connections), std::regex(R"("h\d)"), "\"pod");
  folder.write(fmt::format("{}.{}.json", own, kind), text.insert(1, fmt::format(R"("id": "{}", )", own)));
}

constexpr const char* kSend = "the peer to send";

double megabytesSentBy(const std::string& report, int rank) {
  const size_t end = report.find("  not stalled", report.find(fmt::format("\nrank {} on ", rank)));
  return end == std::string::npos ? 0 : std::stod(report.substr(report.rfind(' ', end - 1)));
}

// The pid in the row of a rank.
pid_t pidOfRank(const std::string& report, int rank) {
  return std::stoi(report.substr(report.find("(pid ", report.find(fmt::format("\nrank {} on ", rank))) + 5));
}

}  // namespace

TEST_CASE("a stall is followed to the process that waits for nobody", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{2, 0, "stalled", kSend}, {0, 1}});
  put(folder, 2, "stall", 211, {{1, 2, "stalled", kSend}, {2, 0}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on h1 (pid 1)\n  It left no record"));
  put(folder, 1, "routine", 198, {{0, 1}, {1, 2}});
  CHECK_THAT(verdictOn(folder),
             Mentions("rank 1 on h1 (pid 1)\n  It has written nothing") && !Mentions("Also"));
  put(folder, 1, "routine", 209, {{0, 1}, {1, 2}});
  CHECK_THAT(verdictOn(folder), Mentions("rank 1 on h1 (pid 1)\n  Its process runs"));

  // The abort that ends the hang is not taken for its cause.
  put(folder, 0, "error", 800, {{2, 0, "failed", "", 10, 1, "aborted"}, {0, 1}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on h1") && !Mentions("has ended"));
}

TEST_CASE("the hosts' clocks need not agree", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{2, 0, "stalled", kSend}, {0, 1}});
  put(folder, 2, "stall", 211, {{1, 2, "stalled", kSend}, {2, 0}});
  // An hour ahead, its last record would seem to be the only one of this job.
  std::string ahead = madeUpRecord(1, "routine", 198, {{0, 1}, {1, 2}});
  for (const char* time : {"started", "written", "opened", "moved"})
    ahead = std::regex_replace(ahead, std::regex(fmt::format(R"("{}": 0?(\d\d\d?))", time)),
                               fmt::format(R"("{}": 4$1)", time));
  folder.write("h1.json", std::regex_replace(ahead, std::regex(R"("started": 499)"), R"("started": 4099)"));
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on h1 (pid 1)\n  It has written nothing"));
}

TEST_CASE("a rank without a record goes by its launcher's rank, or by none", "[made-up]") {
  const ScratchFolder folder;
  const auto putAsRank4 = [&](const char* fields) {
    const std::string record =
        madeUpRecord(0, "stall", 210, {{1, 0, "stalled", kSend, 10, 1, "", fields}, {0, 1}});
    folder.write("4.json", std::regex_replace(record, std::regex(R"("rank": "")"), R"("rank": "4")"));
  };
  putAsRank4("");
  CHECK_THAT(verdictOn(folder), Mentions("culprit: h1 (pid 1)\n"));
  putAsRank4(R"("peer_rank": "5", )");
  CHECK_THAT(braidReport(folder.path()).out,
             Mentions("culprit: rank 5 on h1 (pid 1)\n") && Mentions("There is no record of rank 5."));
}

TEST_CASE("processes with one host name and pid are told apart", "[made-up]") {
  const ScratchFolder folder;
  putNamesake(folder, 2, "stall", 211, {{1, 2, "stalled", kSend}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on pod (pid 1)\n  It left no record"));
  putNamesake(folder, 2, "stall", 211, {{1, 2, "stalled", kSend}, {2, 0}});
  putNamesake(folder, 0, "stall", 210, {{2, 0, "stalled", kSend}, {0, 1}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on pod (pid 1)\n  It left no record"));
  putNamesake(folder, 1, "routine", 198, {{0, 1}, {1, 2}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on pod (pid 1, id 1)\n  It has written nothing") &&
                                    Mentions("rank 2 on pod (pid 1, id 2) had waited") && !Mentions("Also"));
}

TEST_CASE("namesakes without records are given no one rank", "[made-up]") {
  const ScratchFolder folder;
  putNamesake(folder, 0, "stall", 210, {{1, 0}, {2, 0, "stalled", kSend}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: pod (pid 1)\n  It left no record"));
}

TEST_CASE("a restarted container is not a namesake of the one before", "[made-up]") {
  const ScratchFolder folder;
  putNamesake(folder, 0, "error", 50, {});
  putNamesake(folder, 1, "routine", 210, {});
  const CommandResult report = braidReport(folder.path());
  CHECK_THAT(report.out, Mentions("No culprit") && Mentions("\npod (pid 1) "));
  CHECK_THAT(report.err, Mentions("0.error.json: it is of an earlier job"));
}

TEST_CASE("a silent rank goes before ranks that merely ask nothing of the network", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{1, 0, "stalled", kSend}});
  put(folder, 1, "routine", 209, {{1, 0}});
  put(folder, 2, "routine", 198, {{0, 2}});
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: h2 (pid 1)\n  It has written nothing") && !Mentions("Also"));
}

TEST_CASE("the first error goes before the deaths that follow it", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "error", 210, {{2, 0, "failed", "", 10, 1, "the peer's process has ended"}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 2 on h2"));
  put(folder, 1, "error", 205, {{1, 0, "failed", "", 10, 1, "a send is larger than its receive"}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 1 on h1") && Mentions("it was the first"));
}

TEST_CASE("a peer's reason for closing does not blame the link to that peer", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 2, "routine", 200, {{2, 0}});
  put(folder, 0, "error", 210,
      {{2, 0, "failed", "", 10, 1,
        "the connection was closed: node 3: the peer was unreachable on every rail"}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: rank 2 on h2"));
}

TEST_CASE("a record that has codes is read by them, whatever its words", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 2, "routine", 200, {{2, 0}});
  put(folder, 0, "error", 210,
      {{2, 0, "failed", "", 10, 1, "its process has ended",
        R"("failure_code": "unreachable", "cut_off": false, )"}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: the link from rank 2"));
}

TEST_CASE("a stall that ended is told as such", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{1, 0, "stalled", kSend}});
  put(folder, 0, "routine", 300, {{1, 0, "idle", "", 99}});
  put(folder, 1, "routine", 300, {{1, 0, "idle", "", 99}}, 30);
  CHECK_THAT(verdictOn(folder), Mentions("rank 1 on h1 (pid 1)\n  Its process did not run for 30 s") &&
                                    Mentions("That stall has ended"));
}

TEST_CASE("where all wait, a cut link, a stuck link and a deadlock are told apart", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{1, 0, "stalled", kSend}, {0, 1}});
  put(folder, 1, "stall", 210, {{0, 1, "stalled", kSend}, {1, 0}});
  CHECK_THAT(verdictOn(folder), Mentions("different NCCL calls"));
  put(folder, 1, "stall", 210, {{0, 1, "stalled", kSend}, {1, 0, "stalled", "the peer to take data"}});
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: the link from rank 1 on h1 (pid 1) to rank 0") && Mentions("Both ends"));
  put(folder, 1, "stall", 210, {{0, 1, "stalled", "a path to the peer"}, {1, 0}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: the link from rank 0 on h0 (pid 1) to rank 1") &&
                                    Mentions("a path to the peer"));
}

TEST_CASE("a rank that froze while it waited is no deadlock", "[made-up]") {
  const ScratchFolder folder;
  put(folder, 0, "stall", 210, {{1, 0, "stalled", kSend}, {0, 1}});
  put(folder, 1, "stall", 220, {{0, 1, "stalled", kSend}, {1, 0}});
  CHECK_THAT(verdictOn(folder), Mentions("different NCCL calls"));
  put(folder, 1, "stall", 260, {{0, 1, "stalled", kSend}, {1, 0}});
  CHECK_THAT(verdictOn(folder),
             Mentions("culprit: rank 0 on h0") && Mentions("wrote nothing for 50 s") && !Mentions("Also"));
}

TEST_CASE("a slow link stands out only among faster ones", "[made-up]") {
  const ScratchFolder folder;
  for (int rank = 0; rank < 4; ++rank)
    put(folder, rank, "routine", 210, {{rank, (rank + 1) % 4, "idle", "", 10, 1.0 + rank / 2.0}});
  CHECK_THAT(verdictOn(folder), Mentions("No culprit"));
  put(folder, 2, "routine", 210, {{2, 3, "idle", "", 10, 9}});
  CHECK_THAT(verdictOn(folder), Mentions("culprit: the link from rank 2 on h2 (pid 1) to rank 3") &&
                                    Mentions("at 1.0 MB/s") && !Mentions("Also"));
}

TEST_CASE("what is no record of this job is skipped by name", "[made-up]") {
  const ScratchFolder folder;
  const std::string whole = madeUpRecord(0, "stall", 210, {{1, 0, "stalled", kSend}});
  CHECK_THAT(braidReport(folder.path()).err, Mentions("found no flight record"));
  CHECK_THAT(braidReport(folder.path() / "none").err, Mentions("is not a folder"));
  folder.write("saved.json", "\xef\xbb\xbf" + whole + "\r");
  folder.write("cut.json", whole.substr(0, 300));
  folder.write("foreign.json", R"({"traceEvents": []})");
  folder.write("deep.json", std::string(200'000, '['));
  folder.write("future.json", R"({"braid_flight_record": 2})");
  folder.write("hollow.json", R"({"braid_flight_record": 1})");
  folder.write("metrics.prom", "braid_info 1");
  fs::create_symlink("loop.json", folder.path() / "loop.json");
  folder.write("huge.json", "");
  fs::resize_file(folder.path() / "huge.json", 17 << 20);
  folder.write("earlier.json", madeUpRecord(5, "error", 50, {}));

  const CommandResult report = braidReport(folder.path(), {"--json"});
  CHECK(report.status == 0);
  CHECK_THAT(report.out, Mentions(R"x("culprit": "rank 1 on h1 (pid 1)")x"));
  CHECK_THAT(report.err,
             Mentions("cut.json: it is cut short") && Mentions("foreign.json: it is not a flight record") &&
                 Mentions("deep.json: it is not") && Mentions("future.json: it has version 2") &&
                 Mentions("hollow.json: it is damaged") && Mentions("huge.json: it is over 16 MiB") &&
                 Mentions("loop.json: its link leads nowhere") &&
                 Mentions("earlier.json: it is of an earlier job") && !Mentions("prom") &&
                 !Mentions("saved"));
}

TEST_CASE("the trace has the waits, events and rates, and replaces no file", "[made-up]") {
  const ScratchFolder folder;
  const ScratchFolder output;
  put(folder, 0, "stall", 210, {{1, 0, "stalled", kSend}});
  const std::string trace = output.path() / "trace.json";
  REQUIRE(braidReport(folder.path(), {"--trace", trace}).status == 0);
  CHECK_THAT(contentsOf(trace),
             Mentions(R"("dur":10000000.0,"name":"waiting for the peer to send","ph":"X")") &&
                 Mentions(R"("name":"an event","ph":"i")") && Mentions(R"("sent":5.0)") &&
                 Mentions("from rank 1 on h1 (pid 1) over eth0"));
  CHECK_THAT(braidReport(folder.path(), {"--trace", trace}).err, Mentions("exists; remove it"));
}

TEST_CASE("ranks that are all pid 1 on one host keep their files, also over a restart", "[nccl]") {
  const ScratchFolder folder;
  const std::string pod = geteuid() == 0 ? "unshare -pf --kill-child" : "unshare -rpf --kill-child";
  for (int start = 0; start < 2; ++start) {
    requireRightOverBraid(
        runCommand(tryArguments("-b 4K -e 4K -n 2 -w 1", {"--launcher", pod, "--launcher", pod}),
                   {{"NCCL_BRAID_METRICS_DIR", folder.path()}}, 120s));
  }
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 4);
  const CommandResult report = braidReport(folder.path());
  CHECK_THAT(report.out, Mentions("\nrank 0 on ") && Mentions("\nrank 1 on ") && Mentions("(pid 1, id ") &&
                             !Mentions("no record"));
  CHECK(std::ranges::count(report.err, '\n') == 2);
}

TEST_CASE("in a ring of 8 under stock NCCL, the stopped rank is named", "[nccl]") {
  const ScratchFolder folder;
  // On the slow network, ranks that wait do not spin. A stall is half the timeout, which must be more than a
  // busy machine holds a rank up.
  RunningCommand job(
      tryArguments("-N 8 --algo ring --proto simple --delay-us 500 -b 1M -e 1M -w 0 -n 100000 --timeout 300"),
      {{"NCCL_BRAID_METRICS_DIR", folder.path()}, {"NCCL_BRAID_PEER_TIMEOUT", "14"}});
  awaitVerdict(folder, ", node5", job);  // only its own record says that
  const pid_t stopped = pidOfRank(awaitVerdict(folder, "\nrank 5 on ", job), 5);
  // The first operation ends in a barrier, where the others would wait with no request open.
  for (int tries = 0; megabytesSentBy(braidReport(folder.path()).out, 5) < 4; ++tries) {
    REQUIRE(tries < 240);
    std::this_thread::sleep_for(500ms);
  }
  CHECK_THAT(textEndingIn(folder.path(), ".prom"), Mentions(R"(transport="socket")"));
  CHECK_THAT(textEndingIn(folder.path(), ".prom"),
             Mentions(R"(collective="AllReduce",algorithm="Ring",protocol="Simple",chosen_by="nccl"})"));
  REQUIRE(kill(stopped, SIGSTOP) == 0);
  const std::string report = awaitVerdict(folder, "; 7 in all are waiting", job);
  kill(stopped, SIGCONT);
  kill(job.pid(), SIGTERM);
  job.finish();
  CHECK_THAT(report, Catch::Matchers::StartsWith("Likely culprit: rank 5 on ") &&
                         Mentions("node5\n  It has written nothing") && !Mentions("Also: rank"));
}

TEST_CASE("in a ring of 8 under stock NCCL, the slow link is named", "[nccl]") {
  // Slices of 128 KiB wait for their grants, and those of 32 KiB go eagerly. Those move only a few MB/s on
  // the good links of a busy machine, and the slow link must still stand out.
  const bool isEager = GENERATE(false, true);
  const std::string sizes = isEager ? "-b 512K -e 512K -n 2" : "-b 2M -e 2M -n 1";
  const ScratchFolder folder;
  const ScratchFolder logs;
  // Each process takes one port of the range, and what comes to one of them is shaped.
  const std::string shaped = fmt::format(
      "PATH=$PATH:/usr/sbin:/sbin; ip link set lo mtu 9000 up && tc qdisc add dev lo root handle 1: htb && "
      "tc class add dev lo parent 1: classid 1:1 htb rate {}mbit quantum 9000 && "
      "tc filter add dev lo parent 1: protocol ip u32 match ip dport 20003 0xffff flowid 1:1 && exec \"$@\"",
      isEager ? 2 : 8);
  std::vector<std::string> command =
      tryArguments("-N 8 --algo ring --proto simple --random-bytes -w 0 " + sizes, {"--logs", logs.path()});
  command.insert(command.begin(), {"unshare", geteuid() == 0 ? "-n" : "-rn", "sh", "-c", shaped, "sh"});
  requireRightOverBraid(runCommand(command,
                                   {{"NCCL_BRAID_METRICS_DIR", folder.path()},
                                    {"NCCL_BRAID_PORT_RANGE", "20000-20007"},
                                    {"NCCL_MAX_NCHANNELS", "1"}},
                                   180s));

  std::string behindThePort;
  for (const auto& log : fs::directory_iterator(logs.path())) {
    const std::string text = contentsOf(log.path());
    if (text.find("listening on 127.0.0.1:20003") != std::string::npos)
      behindThePort = text.substr(text.find("NCCL_HOSTID set by environment to ") + 34, 5);
  }
  REQUIRE(behindThePort.starts_with("node"));
  const int receiver = behindThePort.back() - '0';
  const std::string verdict = verdictOn(folder);
  CHECK_THAT(verdict, Catch::Matchers::StartsWith(
                          fmt::format("Likely culprit: the link from rank {} on ", (receiver + 7) % 8)));
  CHECK_THAT(verdict.substr(0, verdict.find('\n')), Mentions(fmt::format(" to rank {} on ", receiver)));
  CHECK(fileEndingIn(folder.path(), ".prom").empty());
}

}  // namespace braid::test
