// braid ab on programs that print no table.
#include "plugin/base/util/text.h"
#include "tests/tools/ab/made_up_logs.h"
#include "tools/ab/report.h"

namespace braid::test {
namespace {

using Arguments = std::vector<std::string>;

constexpr const char* kStepTime = "step_time_ms=([0-9.]+)";

// Its run N of arm A prints the file A.N. The three steps of warm-up would hide the gain of the other two.
class Training : public ScratchFolder {
 public:
  Training() {
    Noise noise(3);
    for (int run = 1; run <= 12; ++run) {
      for (const auto& [arm, pace] : {std::pair{"old", 100}, std::pair{"new", 90}}) {
        std::string text;
        for (int step = 0; step < 5; ++step)
          text += fmt::format("[rank0] step {} step_time_ms={:.2f}\n", step,
                              (step < 3 ? 900 : pace) * noise.factor(0.01));
        write(fmt::format("logs/{}/{}", arm, run), text);
      }
    }
  }

  CommandResult ab(Arguments words) const {
    words.insert(words.begin(), "ab");
    return runCommand(braidIn(*this, words), {}, std::chrono::seconds(250));
  }
  CommandResult run(Arguments options) const {
    options.insert(options.end(), {"--rounds", "6", "-o", "out", "--arm", "old: A=old", "--arm", "new: A=new",
                                   "--", "sh", "-c", "echo >>runs; cat logs/$A/$(wc -l <runs)"});
    return ab(options);
  }
};

results::Reading readingOf(const std::string& pattern, const std::string& output) {
  return results::Metric(pattern, 0).read(output);
}

TEST_CASE("a metric finds a planted gain once the warm-up is skipped, and its folder opens again") {
  const Training job;
  const CommandResult result = job.run({"--metric", kStepTime, "--skip", "3"});
  INFO(result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, Mentions("'new' against 'old': faster, with a figure that is") &&
                             Mentions(" 0.90") && Mentions("lower is better"));
  CHECK_THAT(textIn(job, "out/report.html"), Mentions("<circle") && Mentions("run 6: "));
  CHECK(job.ab({"out"}).out == result.out);
  CHECK_THAT(job.ab({"out", "--skip", "0"}).out, Mentions("'new' against 'old': no difference"));
  CHECK_THAT(job.ab({"out", "--higher-is-better"}).out, Mentions("'new' against 'old': slower"));
  CHECK_THAT(job.ab({"out", "--csv"}).out,
             Mentions("\nold,new,step_time_ms=([0-9.]+),") && Mentions(",faster\n"));
  CHECK_THAT(job.ab({"out", "--json"}).out, Mentions("\"skip\": 3") && Mentions("\"verdict\": \"faster\""));
  CHECK_THAT(runCommand(braidIn(job, {"tuner", "fit", "out"})).err, Mentions("one figure a run"));

  job.write("logs/new/job.sh", "#!/bin/sh\necho step_time_ms=1\n");
  job.write("logs/old/12", textIn(job, "logs/old/11") + "step_time_ms=100\n");
  CHECK_THAT(job.ab({"logs/old", "logs/new", "--metric", kStepTime, "--skip", "3"}).out,
             Mentions("'new': 12 logs") && Mentions("faster") &&
                 Mentions("matches 5 times in logs/old/1, and up to 6"));
  CHECK_THAT(job.ab({"logs/old/1", "logs/new/1"}).err, Mentions("give --metric"));
}

// However many steps agree, they share their run's luck.
TEST_CASE("runs and not steps are the samples, so equal arms differ at most 5 times in 100") {
  Noise noise(13);
  const results::Metric metric(kStepTime, 0);
  int differences = 0;
  for (int trial = 0; trial < 200; ++trial) {
    ab::Experiment experiment{.arms = {{"a"}, {"b"}}, .command = {"true"}, .measure = {metric}};
    for (int run = 0; run < 12; ++run) {
      const double pace = 100 * noise.factor(0.05);
      std::string output;
      for (int step = 0; step < 10; ++step)
        output += fmt::format("step_time_ms={:.2f}\n", pace * noise.factor(0.001));
      experiment.arms[run % 2].logs.push_back({.reading = metric.read(output)});
    }
    differences += verdictOf(compare(experiment), 1) != "no difference";
  }
  CHECK(differences <= 16);  // 10 are expected
}

TEST_CASE("a bad pattern starts nothing, and one that matches nothing stops after one run") {
  const Training job;
  for (const auto& [pattern, words] :
       {std::pair{"step_time_ms=", "has no group"}, std::pair{"(step", "is no regular expression"},
        std::pair{"(a|b)=(\\d+)", "(?:...)"}}) {
    const CommandResult result = job.run({"--metric", pattern});
    CHECK(result.status == 2);
    CHECK_THAT(result.err, Mentions(words));
  }
  CHECK_THAT(job.run({"--skip", "1"}).err, Mentions("need --metric"));
  CHECK(textIn(job, "runs").empty());

  const CommandResult result = job.run({"--metric", "loss=(\\S+)"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions("1-old.01.log has no match") && Mentions("such as:\n  [rank0] step 4"));
  CHECK(textIn(job, "runs") == "\n");
  CHECK_THAT(Training().run({"--metric", kStepTime, "--skip", "5"}).err, Mentions("--skip 5 leaves none"));
}

TEST_CASE("figures are read as programs print them, and never in part") {
  CHECK(readingOf("([\\d.]+)it/s", "1%| 1.00it/s\r2%| 2.00it/s\r3%| 9.00it/s").value == 2);
  CHECK(readingOf("耗时: ([0-9.]+)", "耗时: \x1b[1;32m5.5\x1b[0m.\r\n").value == 5.5);
  CHECK(readingOf("tps: (\\S+)", "tps: 12,345, mfu: 40%").value == 12345);
  CHECK(readingOf("t=(\\S+)", "t=1.5e+03 t=1500 t=1").value == 1500);
  CHECK(readingOf("t=(\\d+),", "t=12,345").value == 12);
  CHECK(readingOf("time (\\d+)", "a:1:1 [0] NCCL INFO time 9\ntime 4").matches == 1);
  for (const char* line : {"t=1,234.5", "t=5,92", "t=1.2e+03"})
    CHECK_THAT(readingOf("t=([0-9.]+)", line).whyNone, Mentions("widen the group"));
  CHECK_THAT(readingOf("t=(\\d+)", "t=1.9").whyNone, Mentions("takes only '1'"));
  for (const char* line : {"t=nan", "t=5,92", "t=12ms"})
    CHECK_THAT(readingOf("t=(\\S+)", line).whyNone, Mentions("wants a number"));
  CHECK_THAT(readingOf("t=(\\S+)", "t=0.00").whyNone, Mentions("above 0"));
  CHECK(readingOf("(?:.|x)*t=(\\d+)", std::string(4000, 'y') + "t=7").value == 7);
  CHECK_THAT(readingOf(".*t=(\\d+)", std::string(1 << 20, 'y') + "t=7").whyNone, Mentions("up to 4 KiB"));
}

TEST_CASE("a program with no figure is judged by its wall time") {
  const Training job;
  const CommandResult result = job.ab(
      {"--rounds", "4", "-o", "out", "--arm", "S=0.01", "--arm", "S=0.6", "--", "sh", "-c", "sleep $S"});
  CHECK(result.status == 0);
  CHECK_THAT(result.out, Mentions("slower, with a wall time that is") && Mentions("start-up included"));
  CHECK(job.ab({"out"}).out == result.out);
}

TEST_CASE("--stock turns off every variable that leads to Braid, and the logs must bear it out") {
  const Training job;
  const auto compare = [&](const char* out, const std::string& script) {
    return runCommand(braidIn(job, {"ab", "--stock", "--rounds", "2", "-o", out, "--", "sh", "-c", script}),
                      {{"NCCL_ENV_PLUGIN", "braid"}, {"NCCL_NET", "Braid"}, {"NCCL_TUNER_PLUGIN", "other"}});
  };
  CHECK_THAT(compare("env", "echo $NCCL_ENV_PLUGIN,$NCCL_NET_PLUGIN,$NCCL_NET,$NCCL_TUNER_PLUGIN").out,
             Mentions("The logs do not confirm the arms"));
  CHECK(textIn(job, "env/1-stock.01.log") == ",none,,other\n");
  CHECK(textIn(job, "env/2-braid.01.log") == "braid,braid,Braid,other\n");
  CHECK_THAT(compare("same", "echo 'n0:1:1 [0] NCCL INFO Using network Socket'").err,
             Mentions("arm 'braid' has NCCL_NET=Braid, but"));

  const CommandResult real =
      compare("real", "unset NCCL_ENV_PLUGIN NCCL_TUNER_PLUGIN; " + testSetting("BRAID_TEST_COMMAND") +
                          " try --net $BRAID_AB_ARM -e 1K -n 1 -w 0");
  INFO(real.err);
  CHECK_THAT(real.out,
             Mentions("they say network Socket") && Mentions("they say network Braid, transport socket"));
}

TEST_CASE("the arms reach the ranks of a real torchrun job") {
  const Training job;
  const CommandResult result = job.ab({"--rounds",
                                       "2",
                                       "--csv",
                                       "--metric",
                                       kStepTime,
                                       "--skip",
                                       "2",
                                       "--arm",
                                       "slow: PAUSE_MS=150 GLOO_SOCKET_IFNAME=lo",
                                       "--arm",
                                       "fast: PAUSE_MS=1 GLOO_SOCKET_IFNAME=lo",
                                       "--",
                                       "unshare",
                                       geteuid() == 0 ? "-n" : "-rn",
                                       "sh",
                                       "-ec",
                                       "ip link set lo up; exec \"$@\"",
                                       "sh",
                                       testSetting("BRAID_TEST_TORCH_PYTHON"),
                                       "-m",
                                       "torch.distributed.run",
                                       "--nproc-per-node",
                                       "2",
                                       "--master-addr",
                                       "127.0.0.1",
                                       "--master-port",
                                       "29500",
                                       testSetting("BRAID_TEST_TRAINING")});
  INFO(result.err);
  REQUIRE(result.status == 0);
  const std::vector<std::string> cells = split(split(result.out, '\n').at(1), ',');
  CHECK(std::stod(cells.at(3)) >= 150);
  CHECK(std::stod(cells.at(5)) < 1);
}

TEST_CASE("a folder of the first release opens") {
  const Training job;
  job.write("kept/ab.json",
            R"({"arms": [{"name": "a", "variables": {}}, {"name": "b", "variables": {"X": "1"}}],
      "command": ["true"], "finished_rounds": 2, "planned_rounds": 2, "stopped": "", "version": 1})");
  for (const char* round : {"01", "02"}) {
    job.write(fmt::format("kept/1-a.{}.log", round), steadyLog());
    job.write(fmt::format("kept/2-b.{}.log", round), steadyLog(0.5));
  }
  CHECK_THAT(job.ab({"kept"}).out, Mentions("faster overall and at 8 of 8 sizes"));
}

}  // namespace
}  // namespace braid::test
