// Stock NCCL's all-reduce through real faults: of TCP in network namespaces, and of RDMA in the lab.
#include "tests/system/faults/all_reduce.h"
#include "tests/system/faults/scenarios.h"
#include "tests/system/faults/stream.h"
#include "tests/system/nccl/try_command.h"

namespace braid::test {
namespace {

// The links are slow until finish(), so the job outlasts its faults, and ends soon after them.
class SlowedJob {
 public:
  SlowedJob(const Testbed& bed, const std::string& protocol, int iterations, int megabits)
      : bed_(bed), protocol_(protocol) {
    for (int cable = 0; cable < kCables; ++cable) bed.shape(cable, megabits);
    setenv("NCCL_NET_MERGE_LEVEL", "LOC", 1);  // or NCCL would bond what Braid does not
    command_.emplace(allReduceOn(bed, "1M", iterations, {"--proto", protocol, "--logs", logs_.path()}));
  }

  ~SlowedJob() {
    if (std::uncaught_exceptions() > 0)
      std::fprintf(stderr, "%s%s%s", warnings().c_str(), command_->outSoFar().c_str(),
                   command_->errSoFar().c_str());
  }

  void awaitDataOn(int cable) const {
    const uint64_t before = bed_.bytesSent(kNear, cable);
    awaitIdly([&] { return isRunning() && bed_.bytesSent(kNear, cable) > before + (256 << 10); });
  }

  void awaitWarning(const std::string& text) const {
    awaitIdly([&] { return warnings().find(text) != std::string::npos || !isRunning(); }, text.c_str(), 0);
  }

  // Node 0 runs on the near host. The two hosts' rails may have the same names.
  void awaitLossOf(int host, int cable) const {
    const std::string lost = "lost " + bed_.rail(host, cable);
    // A bond says this if its message lane was on another member.
    const std::string missing = "going on without " + bed_.rail(host, cable);
    const auto isTold = [&] {
      const std::string told = warningsOf(host);
      return told.find(lost) != std::string::npos || (isBonded() && told.find(missing) != std::string::npos);
    };
    awaitIdly([&] { return isTold() || !isRunning(); }, lost.c_str(), 0);
  }

  void finish(const std::string& transport) {
    for (int cable = 0; cable < kCables; ++cable) bed_.shape(cable, 0);
    const CommandResult result = command_->finish(120s);
    EXPECT(result.status == 0 && rowsOf(result.out).at(0).at(8) == "0");
    for (const std::string& proof : {"/" + protocol_ + "\n", " messages over " + transport + "\n"})
      expect(result.out.find(proof) != std::string::npos, (proof + " in " + result.out).c_str(), __FILE__,
             __LINE__);
  }

 private:
  bool isRunning() const {
    EXPECT(command_->errSoFar().empty() && rowsOf(command_->outSoFar()).empty());
    return true;
  }

  std::string warnings() const { return warningsOf(kNear) + warningsOf(kFar); }

  std::string warningsOf(int host) const {
    return linesWith(contentsOf(logs_.path() / (host == kNear ? "braid-rank0.log" : "braid-rank1.log")),
                     "WARN");
  }

  const Testbed& bed_;
  const std::string protocol_;
  const ScratchFolder logs_;
  std::optional<RunningCommand> command_;
};

void resetCable(const Testbed& bed, const SlowedJob& job) {
  job.awaitDataOn(0);
  if (!isBonded()) bed.refuseCalls(1);  // the idle standby might answer sooner than the shaped link
  bed.reset(0);
  job.awaitWarning("reconnected " + bed.rail(kNear, 0));
  EXPECT(bed.hits(0) > 0);
  for (int cable = 0; cable < kCables; ++cable) bed.repair(cable);
}

// The second fault strikes the rail that the first has left. Each node sends and receives, so the link goes
// down at a sender and at a receiver.
void loseEachCable(const Testbed& bed, const SlowedJob& job, int downedHost) {
  job.awaitDataOn(0);
  bed.blackHole(0);
  for (const int host : {kNear, kFar}) job.awaitLossOf(host, 0);
  job.awaitWarning("packets go unanswered");
  EXPECT(bed.hits(0) > 0);
  job.awaitDataOn(1);
  bed.setLink(downedHost, 1, false);
  bed.repair(0);
  job.awaitLossOf(downedHost, 1);  // the other may move to the repaired rail before it notices
  job.awaitDataOn(0);
}

void runAlone(const std::function<void()>& scenario) {
  const ScratchFolder scratch;
  const std::string failure = Child([&](const Channel&) {
                                setenv("TMPDIR", scratch.path().c_str(), 1);  // for flight records
                                scenario();
                              }).outcome();
  INFO(failure);
  REQUIRE(failure.empty());
}

[[maybe_unused]] const bool kAdded = [] {
  for (int variant = 0; variant < 8; ++variant) {
    const std::string protocol = (variant & 1) != 0 ? "LL" : "Simple";
    const bool bonded = (variant & 2) != 0;
    const bool workers = (variant & 4) != 0;
    Scenarios::add("all-reduce with " + protocol + " is right through faults" + describe(bonded, workers),
                   "[tcp]", [=] {
                     configure(bonded, workers);
                     const Testbed bed;
                     SlowedJob job(bed, protocol, 60, 16);
                     resetCable(bed, job);
                     loseEachCable(bed, job, workers ? kNear : kFar);
                     job.finish("socket");
                   });
  }
  return true;
}();

}  // namespace

TEST_CASE("launchers that do not fit the nodes, or do not exist, are named", "[tcp]") {
  CHECK_THAT(braidTry("--launcher env").err,
             Mentions("--launcher must be given once for each of the 2 nodes"));
  CHECK_THAT(braidTry("--launcher env --launcher no-such-launcher").err,
             Mentions("cannot run no-such-launcher"));
}

// The rest are hidden: tests/fixtures/lab/suite runs them in the guest, one after another, as they share its
// devices.
TEST_CASE("all-reduce is right through a drop and a downed link on Soft-RoCE", "[.rxe]") {
  const bool bonded = GENERATE(false, true);
  runAlone([&] {
    setenv("NCCL_BRAID_TRANSPORT", "ib", 1);
    configure(bonded, false);
    const Testbed bed("rxe");
    SlowedJob job(bed, bonded ? "Simple" : "LL", 20, 8);
    loseEachCable(bed, job, kNear);
    job.finish("ib");
    bed.setLink(kNear, 1, true);
  });
}

TEST_CASE("all-reduce is right through a reset on Soft-iWARP", "[.siw]") {
  const std::string protocol = GENERATE("LL", "Simple");
  runAlone([&] {
    setenv("NCCL_BRAID_TRANSPORT", "erdma", 1);
    configure(false, false);
    const Testbed bed("siw");
    SlowedJob job(bed, protocol, 18, 8);
    resetCable(bed, job);
    job.finish("erdma");
  });
}

TEST_CASE("traffic goes on beside a black hole that also eats ARP, and comes back", "[.rxe]") {
  runAlone([] {
    setenv("NCCL_BRAID_TRANSPORT", "ib", 1);
    setenv("BRAID_TEST_TRANSPORT", "ib", 1);
    configure(false, false);
    const Testbed bed("rxe");
    Stream stream(bed);
    bed.awaitDataOn(0);
    bed.blackHole(0);
    bed.setArp(0, false);
    stream.awaitWarning(kNear, "lost " + bed.rail(kNear, 0));
    // Several probes of the lost port wait for their neighbour meanwhile.
    for (const auto end = std::chrono::steady_clock::now() + 6s; std::chrono::steady_clock::now() < end;)
      stream.awaitFlow();
    bed.setArp(0, true);
    bed.repair(0);
    stream.awaitWarning(kNear, "works again, and carries the traffic");
    bed.awaitDataOn(0);
    stream.finish();
  });
}

TEST_CASE("a bond of two RDMA ports falls to TCP, and comes back", "[.rxe]") {
  runAlone([] {
    setenv("NCCL_BRAID_TRANSPORT", "auto", 1);
    setenv("BRAID_TEST_TRANSPORT", "ib", 1);
    configure(true, false);
    const Testbed bed("rxe");
    Stream stream(bed);
    for (int cable = 0; cable < kCables; ++cable) bed.awaitDataOn(cable);
    for (int cable = 0; cable < kCables; ++cable) bed.setLink(kFar, cable, false);
    stream.awaitWarning(kNear, "so lo to 127.0.0.1 carries the traffic");
    stream.awaitFlow();
    for (int cable = 0; cable < kCables; ++cable) bed.setLink(kFar, cable, true);
    stream.awaitWarning(kNear, "works again, and carries the traffic");
    for (int cable = 0; cable < kCables; ++cable) bed.awaitDataOn(cable);
    stream.finish();
  });
}

}  // namespace braid::test
