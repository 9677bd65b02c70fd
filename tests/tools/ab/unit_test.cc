#include "tests/tools/ab/made_up_logs.h"
#include "tools/ab/launch.h"
#include "tools/ab/report.h"
#include "tools/ab/vetting.h"
#include "tools/common/statistics.h"

namespace braid::ab {
namespace {

using namespace test;
using Words = std::vector<std::string>;

struct World {
  int rounds = 10;
  bool interleaved = true;
  double drift = 0.1;  // From round to round, on both arms.
  double spikes = 0;   // The chance that a time doubles.
  double factor = 1;   // On the second arm's times.
};

// Each run is off by 1.5% as a whole, and each size by another 2%.
Experiment experimentIn(const World& world, Noise& noise) {
  static const results::Log clean = results::parseLog(steadyLog());
  Experiment experiment{{{"a"}, {"b"}}, world.interleaved ? Words{"true"} : Words{}};
  for (int round = 0; round < world.rounds; ++round) {
    const double weather = noise.factor(world.drift);
    for (const size_t arm : {0, 1}) {
      const double run = weather * noise.factor(0.015) * (arm == 1 ? world.factor : 1);
      for (results::Row& row : experiment.arms[arm].logs.emplace_back(clean).tables[0].rows) {
        row.outOfPlace.microseconds *= run * noise.factor(0.02) * (noise.uniform() < world.spikes ? 2 : 1);
      }
    }
  }
  return experiment;
}

// Of 400 experiments.
int timesFound(std::string_view verdict, const World& world) {
  Noise noise(7);
  int found = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Experiment experiment = experimentIn(world, noise);
    found += verdictOf(compare(experiment), 1) == verdict;
  }
  return found;
}

Experiment savedArms(const std::string& first, const std::string& second) {
  return {{{"a", {}, {results::parseLog(first)}}, {"b", {}, {results::parseLog(second)}}}};
}

// The refusal, or else the notes.
std::string objectionTo(const std::string& arm, const std::string& text, bool unchecked = false) {
  Experiment experiment{{parseArm(arm)}, {"true"}};
  try {
    vet(experiment, experiment.arms[0], results::parseLog(text), unchecked);
  } catch (const std::runtime_error& error) {
    return std::string("refused: ") + error.what();
  }
  return experiment.notes.empty() ? "" : "noted: " + experiment.notes.back();
}

TEST_CASE("Student's limits agree with the tables") {
  CHECK(std::abs(tools::studentLimit(0.05, 1) - 12.706) < 1e-3);
  CHECK(std::abs(tools::studentLimit(0.05, 2) - 4.303) < 1e-3);
  CHECK(std::abs(tools::studentLimit(0.01, 9) - 3.250) < 1e-3);
  CHECK(std::abs(tools::studentLimit(0.001, 30) - 3.646) < 1e-3);
}

TEST_CASE("equal arms show no difference at least 95 times in 100") {
  const World world =
      GENERATE(World{}, World{.rounds = 3}, World{.spikes = 0.03}, World{.interleaved = false, .drift = 0});
  CAPTURE(world.rounds, world.spikes, world.interleaved);
  CHECK(timesFound("no difference", world) >= 380);
}

TEST_CASE("a planted gain of 10% is found, despite drift or spikes") {
  CHECK(timesFound("faster", {.factor = 0.9}) >= 398);
  CHECK(timesFound("faster", {.spikes = 0.03, .factor = 0.9}) >= 398);
  CHECK(timesFound("slower", {.interleaved = false, .drift = 0, .factor = 1.1}) >= 398);
}

TEST_CASE("all intervals together hold the planted ratio at least 95 times in 100") {
  Noise noise(11);
  int held = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Experiment experiment = experimentIn({.factor = 0.9}, noise);
    const Curve curve = compare(experiment).sections.at(0).others.at(0);
    const auto holds = [](const Ratio& ratio) { return ratio.low < 0.9 && 0.9 < ratio.high; };
    held += holds(curve.overall) && std::ranges::all_of(curve.ratios, holds);
  }
  CHECK(held >= 380);
}

TEST_CASE("one run, or a change in the last digit, proves nothing") {
  Experiment single = savedArms(steadyLog(), steadyLog(0.5));
  const Comparison comparison = compare(single);
  CHECK(verdictOf(comparison, 1) == "too few runs");
  CHECK(std::abs(comparison.sections[0].others[0].overall.value - 0.5) < 1e-3);

  const auto thrice = [](const std::string& time) {
    const std::string run = "8 2 float sum -1 " + time + " 0 0 0 1 0 0 0\n# Out of bounds values : 0 OK\n";
    return run + run + run;
  };
  Experiment rounded = savedArms(thrice("8.1"), thrice("8.2"));
  CHECK(verdictOf(compare(rounded), 1) == "no difference");
  Experiment apart = savedArms(thrice("8.1"), thrice("8.4"));
  CHECK(verdictOf(compare(apart), 1) == "slower");
}

TEST_CASE("only like is compared with like") {
  const auto even = [](uint64_t) { return 1; };
  Experiment ranks = savedArms(steadyLog(), madeUpLog(even, "", "all_reduce", 4));
  CHECK_THROWS_WITH(compare(ranks), Mentions("'b' has no run of all_reduce, float sum, 2 nodes, 2 ranks"));
  Experiment partly = savedArms(steadyLog() + madeUpLog(even, "", "reduce"), steadyLog());
  CHECK(compare(partly).sections.size() == 1);
  CHECK_THAT(partly.notes.at(0), Mentions("'b' has no run of reduce"));
}

TEST_CASE("an arm that compressed is noted, with a warning if real tensors would not shrink so") {
  const auto notesFor = [](const std::string& wireBytes) {
    const std::string sent = "NET/Braid : sent 1 messages, 900 bytes over socket to x";
    Experiment experiment = savedArms(
        steadyLog(1, infoFromBoth(sent)),
        steadyLog(1, infoFromBoth(sent + ", compressed to " + wireBytes + " bytes on the wire in 1.0 ms")));
    vetAll(experiment, false);
    REQUIRE(experiment.notes.size() == 1);
    return experiment.notes[0];
  };
  CHECK_THAT(notesFor("100"),
             Mentions("'b' compressed its traffic 9.00 times") && Mentions("NCCL_BRAID_COMPRESS=0"));
  CHECK_THAT(notesFor("600"), Mentions("1.50 times") && !Mentions("unlike training"));
}

TEST_CASE("arms are read as people type them") {
  const Variables both{{"NCCL_ALGO", "Ring;allreduce:Tree"}, {"NCCL_PROTO", "LL,Simple"}};
  for (const char* separator : {" ", ",", ", ", ";", "\n  "}) {
    const Arm arm =
        parseArm(std::string("my arm:NCCL_ALGO=Ring;allreduce:Tree") + separator + "NCCL_PROTO='LL,Simple'");
    CHECK(arm.name == "my arm");
    CHECK(arm.variables == both);
  }
  CHECK(parseArm("A=x y B= NCCL_IB_HCA==mlx5_0:1").variables ==
        Variables{{"A", "x y"}, {"B", ""}, {"NCCL_IB_HCA", "=mlx5_0:1"}});
  for (const char* text : {"a: b", "A=1 A=2", "NCCL_ALGO", "A B=1", "tree=NCCL_ALGO=Tree"}) {
    CHECK_THROWS_AS(parseArm(text), std::invalid_argument);
  }
  std::vector<Arm> arms{parseArm(""), parseArm("NCCL_PROTO=LL"), parseArm("default")};
  nameArms(arms);
  CHECK(arms[0].name + "|" + arms[1].name + "|" + arms[2].name == "default|PROTO=LL|default (2)");
}

TEST_CASE("a log that bears out its arm passes in silence") {
  const std::string log = steadyLog(
      1, infoFromBoth("Using network Braid") + infoFromBoth("NCCL_ALGO set by environment to Tree") +
             infoFrom("n0", "NCCL_BUFFSIZE set by environment to 1048576.") +
             infoFromBoth("NET/Braid : tuner off, profile ecs.a.b, digest 0123456789abcdef, more"));
  CHECK(objectionTo(
            "NCCL_NET_PLUGIN=braid NCCL_BRAID_TUNER=OFF NCCL_ALGO=tree NCCL_PROTO= NCCL_BUFFSIZE=0x100000 "
            "NCCL_BRAID_INSTANCE=ecs.a.b",
            log)
            .empty());
}

TEST_CASE("a log that contradicts its arm is refused") {
  const std::string socket = infoFromBoth("Using network Socket"),
                    braid = infoFromBoth("Using network Braid");
  const std::string tuner = "NET/Braid : tuner model, profile none, digest 0123456789abcdef";
  const std::string tree = "NCCL_ALGO set by environment to Tree";
  for (const auto& [arm, info, why] : std::vector<std::array<std::string, 3>>{
           {"NCCL_NET_PLUGIN=braid", socket, "says network Socket"},
           {"NCCL_NET_PLUGIN=none", braid, "says network Braid"},
           {"NCCL_NET=IB", socket, "says network Socket"},
           {"NCCL_BRAID_TUNER=off", braid + infoFromBoth(tuner), "says tuner model"},
           {"NCCL_BRAID_TUNER=model", socket, "has no line about the tuner"},
           {"NCCL_BRAID_INSTANCE=ecs.a.b", infoFromBoth(tuner), "says profile none"},
           {"NCCL_BRAID_TRANSPORT=erdma", infoFromBoth("NET/Braid : version 1, transport socket, NICs lo"),
            "says transport socket"},
           {"NCCL_ALGO=Tree", socket, "has no line about the NCCL_ALGO"},
           {"NCCL_ALGO=Tree", socket + infoFrom("n0", tree), "did not reach n1"},
           {"NCCL_ALGO=", socket + infoFromBoth(tree), "has NCCL_ALGO unset"},
           {"NCCL_BUFFSIZE=4", infoFromBoth("NCCL_BUFFSIZE set by environment to 8."),
            "says NCCL_BUFFSIZE 8"},
           {"A=", infoFrom("n0", "Using network IB"), "from only 1 of 2 nodes"},
           {"", infoFrom("n0", "Using network IB") + infoFrom("n1", "Using network Socket"),
            "mixes network IB and Socket"}}) {
    CAPTURE(arm);
    CHECK_THAT(objectionTo(arm, steadyLog(1, info)), Mentions("refused: ") && Mentions(why));
    CHECK_THAT(objectionTo(arm, steadyLog(1, info), true), Mentions("noted: ") && Mentions(why));
  }
  CHECK_THAT(objectionTo("NCCL_BRAID_TUNER=off", steadyLog()),
             Mentions("noted: ") && Mentions("NCCL_DEBUG=INFO"));
}

TEST_CASE("one rank, wrong results and unfinished runs are refused even when unchecked") {
  const std::string log = steadyLog();
  const std::string rows = log.substr(0, log.find("# Out of"));
  CHECK_THAT(objectionTo("", madeUpLog([](uint64_t) { return 1; }, "", "all_reduce", 1), true),
             Mentions("MPI=1"));
  CHECK_THAT(objectionTo("", rows + "# Out of bounds values : 1 FAILED\n", true),
             Mentions("has wrong results"));
  CHECK_THAT(objectionTo("", rows, true), Mentions("refused: ") && Mentions("is incomplete"));
}

TEST_CASE("each launcher is told to hand on the variables") {
  const Arm arm = parseArm("NCCL_ALGO=Tree NCCL_PROTO=");
  const auto line = [&](const Words& command, bool openMpi) {
    return commandText(launchOf(command, arm, {}, openMpi).command);
  };
  CHECK(line({"mpirun", "t"}, true) == "mpirun -x NCCL_ALGO -x NCCL_DEBUG -x NCCL_DEBUG_SUBSYS t");
  CHECK(line({"mpirun", "--mca", "mca_base_env_list", "A", "t"}, true) ==
        "mpirun --mca mca_base_env_list 'A;NCCL_ALGO;NCCL_DEBUG;NCCL_DEBUG_SUBSYS' t");
  CHECK(line({"mpirun", "t"}, false) == "mpirun t");
  CHECK(line({"srun", "--export=ALL,A=1", "t"}, false) == "srun --export=ALL,A=1 t");
  CHECK(line({"/bin/srun", "--export=NONE"}, false) ==
        "/bin/srun --export=NCCL_ALGO,NCCL_DEBUG,NCCL_DEBUG_SUBSYS");
  CHECK(line({"srun", "--export", "A"}, false) == "srun --export A,NCCL_ALGO,NCCL_DEBUG,NCCL_DEBUG_SUBSYS");

  const Variables inherited{{"NCCL_PROTO", "LL"}, {"NCCL_DEBUG_FILE", "f"}, {"SLURM_EXPORT_ENV", "NONE"}};
  const Variables environment = launchOf({"job.sh"}, arm, inherited, false).environment;
  CHECK(environment.count("NCCL_PROTO") + environment.count("NCCL_DEBUG_FILE") == 0);
  CHECK(environment.at("SLURM_EXPORT_ENV") == "NCCL_ALGO,NCCL_DEBUG,NCCL_DEBUG_SUBSYS");
  CHECK(environment.at("BRAID_AB_EXPORTS") == "-x NCCL_ALGO -x NCCL_DEBUG -x NCCL_DEBUG_SUBSYS");

  CHECK_THROWS_WITH(refuseOverrides({"mpirun", "-x", "NCCL_ALGO=Ring"}, {arm}), Mentions("would override"));
  CHECK_NOTHROW(refuseOverrides({"sh", "-c", "MY_NCCL_ALGO=1 ssh host NCCL_PROTO=$NCCL_PROTO t"}, {arm}));
}

TEST_CASE("names stay text in the page and in CSV, and the page needs nothing else") {
  Noise noise(3);
  Experiment experiment = experimentIn({.factor = 0.9}, noise);
  const std::string markup = "=\"><script>";
  experiment.arms[1].name = experiment.arms[1].variables["A"] = experiment.command[0] = markup;
  experiment.note(markup);
  const Comparison comparison = compare(experiment);
  const std::string page = pageOf(experiment, comparison);
  CHECK_THAT(page, Mentions("<svg") && Mentions("=&#34;&#62;&#60;script&#62;") && !Mentions("<script"));
  for (const char* foreign : {"src=", "href=", "url(", "nan", "inf"}) CHECK_THAT(page, !Mentions(foreign));
  CHECK_THAT(csvOf(experiment, comparison),
             Mentions("\na,\"'=\"\"><script>\",all_reduce,2,2,float,sum,1024,"));
}

}  // namespace
}  // namespace braid::ab
