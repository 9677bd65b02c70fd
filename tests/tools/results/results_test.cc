#include <fmt/core.h>

#include <random>

#include "plugin/base/util/text.h"
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tools/results/output.h"

namespace braid::results {
namespace {

const std::string kStart = R"(# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 1024 maxBytes 2048 step: 2(factor) warmup iters: 5 iters: 20
#
# Using devices
#  Rank  0 Group  0 Pid     11 on   10-0-0-1 device  0 [0000:1b:00] Some GPU
#  Rank  1 Group  0 Pid     12 on   10-0-0-1 device  1 [0000:1c:00] Some GPU
#  Rank  2 Group  0 Pid     13 on        elm device  0 [0000:1b:00] Some GPU
#
#       size    count    type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)   (elements)                         (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)
)";
const std::string kLabels = "        1024           256     float     sum      -1";
const std::string kFirstHalf = "    51.25    0.02    0.03       0";
const std::string kSecondHalf = "    49.50    0.02    0.03       0";
const std::string kLastRow = "  2048  512  float  sum  -1  1.2e+07  0.00  0.00  0  61.00  0.03  0.04  0\n";
const std::string kEnd = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.03\n";
const std::string kClean = kStart + kLabels + kFirstHalf + kSecondHalf + "\n" + kLastRow + kEnd;

std::string csvOfText(const std::string& text) {
  const Log log = parseLog(text);
  return csvOf({&log, 1}) + join(log.warnings, "\n");
}

std::string eachLine(const std::string& text, const std::string& before, const std::string& end = "\n") {
  std::string changed;
  for (size_t at = 0, next; (next = text.find('\n', at)) != std::string::npos; at = next + 1) {
    changed.append(before).append(text, at, next - at).append(end);
  }
  return changed;
}

Row onlyRow(const std::string& text) {
  const Log log = parseLog(text);
  REQUIRE(log.tables.size() == 1);
  REQUIRE(log.tables[0].rows.size() == 1);
  return log.tables[0].rows[0];
}

test::CommandResult braidResults(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {test::testSetting("BRAID_TEST_COMMAND"), "results"});
  return test::runCommand(arguments);
}

TEST_CASE("a clean log gives one CSV row for each size") {
  const std::vector<std::string> lines = split(csvOfText(kClean), '\n');
  REQUIRE(lines.size() == 3);
  CHECK_THAT(lines[0], Mentions("file,run,collective,nodes,ranks,bytes,count,type,redop,root,time_us,"));
  CHECK(lines[1] == ",1,all_reduce,2,3,1024,256,float,sum,,51.25,0.02,0.03,0,,49.5,0.02,0.03,0,,ok");
  CHECK(lines[2] == ",1,all_reduce,2,3,2048,512,float,sum,,12000000,0,0,0,,61,0.03,0.04,0,,ok");
  const Log log = parseLog(kClean);
  CHECK(log.tables[0].rows[0].outOfPlace.rounding == 0.005);
  CHECK(log.tables[0].rows[1].outOfPlace.rounding == 500'000);
}

TEST_CASE("launchers' labels and timestamps change nothing") {
  const std::string label =
      GENERATE("[1,0]<stdout>:", "[prterun-elm-77@1,0]<stdout>: ", "Thu Jan  1 00:00:09 2026[1,0]<stdout>:",
               "Thu Jan  1 00:00:09 2026<stdout>:", "0: ", "  12: ", "[0] ",
               "elm: ", "2026-01-02T03:04:05.123456789Z ",
               "[pod/job-0/main] 2026-01-02T03:04:05.1+08:00 [1,0]<stdout>:", "2026-01-02 03:04:05,120 ",
               "2026-01-02T03:04:05Z stdout F ", "job-1  | ", "[default0]: ", "(worker, pid=7) ",
               "\x1b[1;32m", "\x1b]0;a title\a");
  CAPTURE(label);
  CHECK(csvOfText(eachLine(kClean, label)) == csvOfText(kClean));
}

TEST_CASE("encodings and line ends change nothing") {
  std::string little = "\xff\xfe", big = "\xfe\xff";
  for (const char letter : eachLine(kClean, "", "\r\n")) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  for (const std::string& text : {little, big, "\xef\xbb\xbf" + kClean, eachLine(kClean, "", "\r"),
                                  eachLine(kClean, "\xc2\xa0\t", "\x1b(B\x1b[m\n\n")}) {
    CHECK(csvOfText(text) == csvOfText(kClean));
  }
}

TEST_CASE("others' lines between the pieces of a row change nothing") {
  const std::string intruder = GENERATE(
      "elm:13:14 [0] NCCL INFO 64 Bytes -> Algo 0 proto 0 time 49.6\n",
      "10-0-0-1:11:15 [0] NCCL INFO Connected all rings\nelm:13:14 [0] NCCL INFO 1 2 3 4\n",
      "stranger:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1]\n", "NCCL version 2.28.9+cuda12.9\n",
      "[2026-01-02 03:04:05] elm:13:14 [0] NCCL INFO comm 0x1\n", "\nelm:13:14 [0] net.cc:1 NCCL WARN slow\n",
      "[elm:00013] 15 more processes have sent help message\n15 more\n",
      "[1,0]<stdout>:", "[1,2]<stdout>:elm:13:14 [0] NCCL INFO Connected\n[1,0]<stdout>:");
  const std::string tag = GENERATE("", "[1,0]<stdout>:");
  CAPTURE(intruder, tag);
  CHECK(csvOfText(kStart + tag + kLabels + intruder + kFirstHalf + intruder + kSecondHalf + intruder + "\n" +
                  kLastRow + kEnd) == csvOfText(kClean));
}

TEST_CASE("a tag inside a number is dropped") {
  CHECK(
      onlyRow("[1,0]<stdout>: 8 2 float sum -1 12[1,0]<stdout>:34.5 0 0 0 1 0 0 0").outOfPlace.microseconds ==
      1234.5);
}

TEST_CASE("every release's columns are read") {
  const std::string timings = " time algbw busbw error time algbw busbw error\n";
  Row row =
      onlyRow("# size count type redop" + timings + "8 2 float sum 10003 1.5 2.5 2e-07 9952.0 1 2 0e+00\n");
  CHECK(row.outOfPlace.microseconds == 10003);
  CHECK(row.outOfPlace.largestError == 2e-07);
  CHECK_FALSE(row.outOfPlace.wrong);

  row = onlyRow("# size count type root" + timings + "8 2 int8 3 17 1.5 2.5 N/A 18 1 2 N/A\n");
  CHECK(row.root == 3);
  CHECK(row.outOfPlace.microseconds == 17);
  CHECK(onlyRow("# size count type redop" + timings + "8 2 half 17 1.5 2.5 N/A 18 1 2 N/A\n")
            .reduction.empty());
  CHECK(onlyRow("# bytes N type op time algbw busbw res\n8 2 float sum 0.125 1 2 0e+00\n")
            .outOfPlace.microseconds == 125);

  const std::string half = " cputime algbw busbw #wrong i_min i_max i_p99 i_cv%";
  row = onlyRow("# size count type redop root" + half + half +
                " timestamp\n8 8 fp4_e2m1 none -1 5 1 2 0 4 6 6 1.5 7 1 2 0 6 8 8 1.5 2026-01-02 03:04:05\n");
  CHECK(row.type == "fp4_e2m1");
  CHECK(row.inPlace.value_or(Timing{}).microseconds == 7);

  CHECK(onlyRow("8 2 float sum 17 1 2 0 18 1 2 0").outOfPlace.microseconds == 17);
  CHECK(onlyRow("8 2 float sum 1 17 1 2 0 18 1 2 0").outOfPlace.microseconds == 17);
}

TEST_CASE("each run in a file is a table of its own") {
  const std::string old = "# Using devices\n# Rank 0 Pid 1 on a device 0\n# Rank 1 Pid 2 on a device 1\n";
  const std::string groups = "# Rank 0 Group 0 Pid 1 on a device 0\n# Rank 1 Group 1 Pid 1 on b device 0\n";
  const Log log = parseLog(kClean + kStart + kLastRow + old + kLastRow + kEnd + groups + kLastRow + kEnd);
  std::string seen;
  for (const Table& table : log.tables) {
    seen += fmt::format("{} {}/{} {} {};", table.collective, table.nodes, table.ranks, table.rows.size(),
                        table.status());
  }
  CHECK(seen == "all_reduce 2/3 2 ok;all_reduce 2/3 1 incomplete; 1/2 1 ok; 1/1 1 ok;");
}

TEST_CASE("a log cut anywhere gives no false time and is never called whole") {
  const std::vector<Row> all = parseLog(kClean).tables[0].rows;
  for (size_t length = 0; length < kClean.size() - kEnd.size(); ++length) {
    for (const Table& table : parseLog(kClean.substr(0, length)).tables) {
      REQUIRE(table.status() == "incomplete");
      for (size_t i = 0; i < table.rows.size(); ++i) {
        REQUIRE(table.rows[i].outOfPlace.microseconds == all.at(i).outOfPlace.microseconds);
      }
    }
  }
}

TEST_CASE("damage and wrong results are reported with their line") {
  CHECK_THAT(csvOfText(kStart + kLabels + kFirstHalf + "\n" + kEnd),
             Mentions(",51.25,") && Mentions("line 11: the row has only one time"));
  for (const char* figures : {" 51,25 0,02 0,03 0\n", " 51.25 0.02\n", " -5 1 2 0", " nan 1 2 0"}) {
    CHECK_THAT(csvOfText(join({kStart, kLabels, figures, kSecondHalf, "\n", kLastRow, kEnd}, "")),
               !Mentions(",1024,") && Mentions("line 11: the row is left out") && Mentions(",incomplete\n"));
  }
  CHECK(parseLog(kStart + kLabels + kFirstHalf + " 49.5 1 2 7\n" + kEnd).tables[0].status() == "wrong");
  CHECK(parseLog(kStart + kLastRow + "# Out of bounds values : 2 FAILED\n").tables[0].status() == "wrong");
}

TEST_CASE("a run that reached its end and yet failed is not ok") {
  const std::string line = GENERATE(
      "# Avg bus bandwidth    : 0.03 FAILED", " Avg bus bandwidth    : 0.03 FAILED",
      "elm: Test NCCL failure common.cu:9 'remote process exited / '",
      "elm: Test CUDA failure common.cu:9 'x'", "elm: Test timeout (5s) common.cu:9",
      " .. elm pid 13: Test failure common.cu:9", " .. elm: Test failure common.cu:9",
      "NCCL failure common.cu:9 'x'", "Cuda failure common.cu:9 'x'", "# Checked over Braid: split: FAILED",
      "mpirun detected that one or more processes exited with non-zero status, thus causing",
      "mpirun noticed that process rank 2 with PID 13 on node elm exited on signal 11",
      "srun: error: elm: task 2: Exited with exit code 7", "srun: error: elm: task 2: Segmentation fault",
      "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES");
  const std::string label = GENERATE("", "[1,2]<stdout>:");
  CAPTURE(line, label);
  const Log log = parseLog(kClean + kClean + label + line + "\n" + kClean);
  REQUIRE(log.tables.size() == 3);
  CHECK(log.tables[0].status() == "ok");
  CHECK(log.tables[1].status() == "failed");
  CHECK(log.tables[2].status() == "ok");
  CHECK_THAT(join(log.warnings, "\n"), Mentions("line 15: the run that starts here failed: "));
  CHECK_THAT(textOf({&log, 1}), Mentions("3 ranks, FAILED\n"));
}

TEST_CASE("a failure counts wherever the ranks' output has put it") {
  const std::string failure = "elm: Test CUDA failure common.cu:9 'x'\n";
  CHECK(parseLog(failure + kClean).tables.at(0).status() == "failed");
  CHECK(parseLog(kStart + kLabels + failure + kFirstHalf + kSecondHalf + "\n" + kEnd).tables.at(0).status() ==
        "failed");
  CHECK(parseLog(kStart + kLastRow + failure).tables.at(0).status() == "incomplete");
  CHECK(parseLog(kStart + kLastRow + "elm says# Out of bounds values : 2 FAILED\n").tables.at(0).status() ==
        "wrong");
}

TEST_CASE("trouble that a run survived is no failure") {
  for (const char* line :
       {"# Avg bus bandwidth    : 0.03 OK", "elm:1:2 [0] a.cc:9 NCCL WARN Cuda failure 1 'invalid argument'",
        "# error: Cuda failure 1 'invalid argument'", "# error: Cuda failure 'out of memory'"}) {
    CAPTURE(line);
    CHECK(parseLog(kClean + line).tables.at(0).status() == "ok");
  }
}

TEST_CASE("a log's evidence is kept with its hosts") {
  const Evidence evidence =
      parseLog(kStart + "elm:1:2 [0] NCCL INFO Using network Braid\n" + kLabels +
               "10-0-0-1:1:2 [0] NCCL INFO Using network Socket\n"
               "elm:1:2 [0] NCCL INFO NCCL_MAX_NCHANNELS set by environment to 4.\n"
               "elm:1:2 [0] NCCL INFO NCCL_ALGO set by environment to Ring;allreduce:Tree\n"
               "elm:1:2 [0] NCCL INFO TUNER/Braid : tuner off, profile ecs.x.8xlarge, digest 00ff and more\n")
          .evidence;
  CHECK(evidence.valuesOf("network") == Evidence::Values{{"Braid", {"elm"}}, {"Socket", {"10-0-0-1"}}});
  CHECK(evidence.textOf("NCCL_MAX_NCHANNELS") == "4");
  CHECK(evidence.textOf("NCCL_ALGO") == "Ring;allreduce:Tree");
  CHECK(evidence.textOf("tuner") + evidence.textOf("profile") + evidence.textOf("digest") ==
        "offecs.x.8xlarge00ff");
}

TEST_CASE("mangled logs give only sane figures") {
  std::mt19937 random(4);
  const std::string source = eachLine(kClean, "[1,0]<stdout>:") + "elm:1:2 [0] NCCL INFO Using network IB\n";
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text = source;
    for (int change = 0; change < 8; ++change) {
      const std::string splice = source.substr(random() % source.size(), random() % 40);
      text.replace(random() % text.size(), random() % 6,
                   change % 2 ? splice : std::string(1, static_cast<char>(random())));
    }
    for (const Table& table : parseLog(text).tables) {
      for (const Row& row : table.rows)
        REQUIRE((row.outOfPlace.microseconds >= 0 && row.outOfPlace.microseconds < 1e18));
    }
  }
}

TEST_CASE("a log with endless tables is refused") {
  std::string text;
  for (int table = 0; table <= 1'000'000; ++table) text += "#nThread 1\n";
  CHECK_THROWS_WITH(parseLog(text), Mentions("a million rows"));
}

TEST_CASE("text stays text in CSV") {
  CHECK(csvText("=1+1") == "'=1+1");
  CHECK(csvText("@a,\"b\"") == "\"'@a,\"\"b\"\"\"");
  CHECK_THAT(csvOfText("# Collective test starting: =cmd|x\n" + kLastRow), Mentions(",'=cmd|x,"));
}

TEST_CASE("the command prints what it can, and names each file that it cannot read") {
  const test::ScratchFolder folder;
  const auto path = [&](const char* name) { return (folder.path() / name).string(); };
  folder.write("good\xff", kClean);
  folder.write("failed",
               kStart + "elm:1:2 [0] net.cc:9 NCCL WARN no route\nelm: Test NCCL failure common.cu:1 'x'");
  folder.write("packed", "\x1f\x8b");
  folder.write("huge", "");
  std::filesystem::resize_file(path("huge"), size_t{2} << 30);

  const auto result =
      braidResults({"--csv", path("failed"), path("good\xff"), path("packed"), path("huge"), path("none")});
  CHECK(result.status == 1);
  CHECK(split(result.out, '\n').size() == 3);
  CHECK_THAT(result.err, Mentions("after NCCL warned: no route") && Mentions("packed is compressed") &&
                             Mentions("huge is larger than the limit of 1 GiB") &&
                             Mentions("none: No such file"));
  CHECK_THAT(braidResults({"--json", path("good\xff")}).out,
             Mentions("\"time_us\": 51.25") && Mentions("\"version\": 1"));
  CHECK_THAT(braidResults({path("good\xff")}).out,
             Mentions("all_reduce, 2 nodes, 3 ranks") && Mentions("1 KiB"));
  CHECK(braidResults({"--csv", "--json", path("good\xff")}).status == 2);
}

}  // namespace
}  // namespace braid::results
