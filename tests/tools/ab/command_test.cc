#include "tests/tools/ab/made_up_logs.h"

namespace braid::test {
namespace {

using Words = std::vector<std::string>;

// A job that prints the next of its arm's prepared logs, after doing `before`.
class Job : public ScratchFolder {
 public:
  explicit Job(double factor, const std::string& before = "") {
    Noise noise(5);
    for (int run = 1; run <= 20; ++run) {
      write(fmt::format("a.{}", run), madeUpLog([&](uint64_t) { return noise.factor(0.02); }));
      write(fmt::format("b.{}", run), madeUpLog([&](uint64_t) { return noise.factor(0.02) * factor; }));
    }
    write("job.sh", "echo $WHICH >>order; run=$(wc -l <order)\n" + before + "\ncat $WHICH.$run");
  }

  Words line(Words options, const Words& command = {"sh", "job.sh"}) const {
    options.insert(options.begin(), {"ab", "--arm", "a: WHICH=a", "--arm", "b: WHICH=b", "--out", "out"});
    options.emplace_back("--");
    options.insert(options.end(), command.begin(), command.end());
    return braidIn(*this, options);
  }
  CommandResult braid(const Words& arguments) const { return runCommand(braidIn(*this, arguments)); }
  bool has(const std::string& file) const { return std::filesystem::exists(path() / file); }
};

TEST_CASE("a run interleaves the arms, keeps the logs, and finds a planted gain") {
  const Job job(0.9);
  const CommandResult result = runCommand(job.line({}));
  INFO(result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, Mentions("'b' against 'a': faster overall and at 8 of 8 sizes (0.8"));
  CHECK(textIn(job, "order").starts_with("a\nb\nb\na\na\nb\n"));
  CHECK(textIn(job, "out/2-b.02.log") == textIn(job, "b.3"));
  CHECK_THAT(textIn(job, "out/report.html"), Mentions("<svg"));

  CHECK(job.braid({"ab", "out"}).out == result.out);
  CHECK_THAT(job.braid({"ab", "--json", "out"}).out,
             Mentions("\"verdict\": \"faster\"") && Mentions("\"version\": 1"));
  const CommandResult again = runCommand(job.line({}));
  CHECK(again.status == 1);
  CHECK_THAT(again.err, Mentions("nothing is resumed"));
  CHECK(textIn(job, "order").size() == 40);
}

TEST_CASE("equal arms show no difference") {
  const Job job(1);
  CHECK_THAT(runCommand(job.line({})).out,
             Mentions("'b' against 'a': no difference;") && !Mentions("faster") && !Mentions("slower"));
}

TEST_CASE("saved logs are compared, and no other file is overwritten") {
  const Job job(0.8);
  const Words lists{"ab",  "--logs", "a.1", "a.2", "a.3",    "--logs",
                    "b.1", "b.2",    "b.3", "b.4", "--html", "page"};
  for (int time = 0; time < 2; ++time)
    CHECK_THAT(job.braid(lists).out, Mentions("'b' against 'a': faster overall"));
  CHECK_THAT(job.braid({"ab", "a.1", "b.1"}).out, Mentions("too few runs"));
  CHECK_THAT(job.braid({"ab", "a.1", "b.1", "--html", "a.2"}).err, Mentions("is no page of braid ab"));
  CHECK_THAT(job.braid({"ab", "--logs", "a.1", "./a.1", "--logs", "b.1"}).err, Mentions("is given twice"));

  job.write("cut/1", textIn(job, "b.1") + textIn(job, "b.2") + textIn(job, "b.3").substr(0, 400));
  job.write("cut/notes", "nothing");
  CHECK_THAT(job.braid({"ab", "a.1", "cut"}).out, Mentions("an incomplete run in cut/1 is left out"));
  job.write("old/ab.json", R"({"version": 2})");
  CHECK_THAT(job.braid({"ab", "old"}).err, Mentions("another version"));
}

TEST_CASE("nccl-tests' JSON is compared, and a run that left both forms counts once") {
  const Job job(1);
  for (int run = 0; run < 3; ++run) {
    job.write(fmt::format("ring/{}.json", run), madeUpJson(20 + 0.1 * run));
    job.write(fmt::format("tree/{}.json", run), madeUpJson(10 + 0.1 * run, "NCCL_ALGO=Tree"));
  }
  CHECK_THAT(job.braid({"ab", "ring", "tree"}).out,
             Mentions("2 nodes, 8 ranks") && Mentions("faster overall"));
  CHECK_THAT(job.braid({"ab", "--arm", "default", "--arm", "NCCL_ALGO=Ring", "ring", "tree"}).err,
             Mentions("says NCCL_ALGO Tree"));
  job.write("tree/0.log", "# Writing JSON output to /job/0.json\n" + steadyLog());
  CHECK_THAT(job.braid({"ab", "ring", "tree"}).out, Mentions("'tree': 3 logs"));
}

TEST_CASE("an interruption ends the job and reports the whole rounds") {
  const Job job(0.8, "if [ $run = 8 ]; then sleep 100 & echo $! >sleeper; kill -INT $PPID; wait; fi");
  // Whatever started the tests may have told them to ignore it.
  std::signal(SIGINT, SIG_DFL);
  const CommandResult result = runCommand(job.line({}));
  CHECK(result.status == 128 + SIGINT);
  CHECK_THAT(result.out, Mentions("only 3 of 10 rounds were finished") && Mentions("faster overall"));
  CHECK(job.has("out/report.html"));
  CHECK(kill(std::stoi(textIn(job, "sleeper")), 0) != 0);
  CHECK(job.braid({"ab", "out"}).out == result.out);
}

TEST_CASE("a run that the test calls failed is never compared, whatever its exit status") {
  const std::string verdict = "# Avg bus bandwidth : 1 FAILED";
  const Job job(0.8, "if [ $run = 3 ]; then cat b.3; echo '" + verdict + "'; exit 0; fi");
  const CommandResult result = runCommand(job.line({}));
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions("2-b.02.log is of a run that failed: " + verdict));

  const CommandResult saved = job.braid({"ab", "a.1", "out/2-b.02.log"});
  CHECK(saved.status == 1);
  CHECK_THAT(saved.err,
             Mentions("nothing to compare") && Mentions("a failed run in out/2-b.02.log is left out"));
}

TEST_CASE("a failed or hung run stops the experiment and says why") {
  const Job failing(1, "if [ $run = 5 ]; then echo no such host >&2; exit 3; fi");
  CommandResult result = runCommand(failing.line({}));
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions("round 3 of 10, 'a' exited with status 3") && Mentions("no such host"));
  CHECK_THAT(result.out, Mentions("only 2 of 10 rounds"));

  const Job hung(1, "sleep 100");
  CHECK_THAT(runCommand(hung.line({"--timeout", "1"})).err, Mentions("longer than the --timeout"));
  CHECK_THAT(runCommand(Job(1).line({}, {"./missing"})).err, Mentions("cannot run ./missing"));
}

TEST_CASE("wrong results leave no comparison, then or later") {
  const Job job(0.5, "if [ $run = 6 ]; then sed 's/0 OK/1 FAILED/' b.1; exit 1; fi");
  for (const CommandResult& result : {runCommand(job.line({})), job.braid({"ab", "out"})}) {
    CHECK(result.status == 1);
    CHECK(result.out.empty());
    CHECK_THAT(result.err, Mentions("out/2-b.03.log has wrong results"));
  }
  CHECK_FALSE(job.has("out/report.html"));
}

TEST_CASE("the command gets its words as typed, and only Open MPI gets -x") {
  const bool openMpi = GENERATE(true, false);
  const Job job(1);
  job.write(
      "mpirun",
      fmt::format("#!/bin/sh\n[ \"$1\" = --version ] && exec echo '{}'\nprintf '%s|' \"$@\" >words; cat a.1",
                  openMpi ? "mpirun (Open MPI) 4.1.4" : "HYDRA build details"));
  std::filesystem::permissions(job.path() / "mpirun", std::filesystem::perms::owner_all);
  REQUIRE(runCommand(job.line({"--rounds", "2"},
                              {"./mpirun", "-np", "[a,b]", "", "$HOME; x", "--help", "try", "--"}))
              .status == 0);
  CHECK(textIn(job, "words") == std::string(openMpi ? "-x|NCCL_DEBUG|-x|NCCL_DEBUG_SUBSYS|-x|WHICH|" : "") +
                                    "-np|[a,b]||$HOME; x|--help|try|--|");
}

TEST_CASE("a wrong command line starts nothing") {
  const Job job(1);
  for (const Words& line : {job.line({"--rounds", "1"}), job.line({"STRAY=1"}), job.line({"--arm", "c: d"}),
                            job.line({}, {}), job.line({}, {"env", "WHICH=a", "true"}), braidIn(job, {"ab"}),
                            braidIn(job, {"ab", "--arm", "A=1", "--", "true"})}) {
    CHECK(runCommand(line).status == 2);
  }
  CHECK_FALSE(job.has("out"));
}

TEST_CASE("stock NCCL's log bears out the arms, or gives them away") {
  const ScratchFolder folder;
  const auto compare = [&](const char* out, const char* arm) {
    return runCommand(
        braidIn(folder, {"ab", "--rounds", "2", "--out", out, "--arm", "default", "--arm", arm, "--",
                         testSetting("BRAID_TEST_COMMAND"), "try", "-e", "4K", "-n", "1", "-w", "0"}),
        {}, std::chrono::seconds(180));
  };
  const CommandResult forced =
      compare("forced", "NCCL_ALGO=Tree NCCL_PROTO=LL NCCL_MAX_NCHANNELS=1 NCCL_BRAID_TUNER=off");
  INFO(forced.out << forced.err);
  CHECK(forced.status == 0);
  CHECK_THAT(forced.out, Mentions("say network Braid, transport socket, tuner off") &&
                             Mentions("NCCL_ALGO Tree, NCCL_PROTO LL") && Mentions("4 KiB") &&
                             !Mentions("Note:"));
  // braid try chooses the plugin itself.
  CHECK_THAT(compare("plugin", "NCCL_NET_PLUGIN=none").err, Mentions("says network Braid"));
}

}  // namespace
}  // namespace braid::test
