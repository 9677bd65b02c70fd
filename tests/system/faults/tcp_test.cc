// The built library through real faults of TCP, in network namespaces.
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/system/faults/scenarios.h"
#include "tests/system/faults/stream.h"

namespace braid::test {
namespace {

using std::this_thread::sleep_for;

void survivesReset() {
  const SlowTestbed bed;
  Stream stream(bed);
  EXPECT(!stream.warned(kNear));
  if (!isBonded()) bed.refuseCalls(1);  // the idle standby might answer sooner than the shaped link
  bed.reset(0);
  stream.awaitWarning(kNear, "reconnected eth0 to 10.0.0.2");
  bed.awaitDataOn(0);
  stream.finish();
  EXPECT(bed.hits(0) == 1 && !stream.warned(kNear, "lost") && !stream.warned(kFar));
}

// Twice, since each change is worth a warning. On a busy machine the silence may be noticed before the link.
void takesBackLink(int host, int cable) {
  const SlowTestbed bed;
  Stream stream(bed);
  const std::string path = bed.rail(kNear, cable) + " to 10.0." + std::to_string(cable) + ".2";
  const auto told = [&](const std::string& text) {
    const std::string log = stream.log(kNear);
    size_t count = 0;
    for (size_t at = 0; (at = log.find("WARN NET/Braid : " + text, at)) != std::string::npos; ++at) ++count;
    return count;
  };
  bed.awaitDataOn(cable);
  for (size_t flaps = 1; flaps <= 2 || !stream.warned(kNear, bed.rail(host, cable) + " is down"); ++flaps) {
    EXPECT(flaps <= 5);
    bed.setLink(host, cable, false);
    awaitIdly([&] { return told("lost " + path) == flaps; });
    stream.awaitFlow();
    bed.setLink(host, cable, true);
    awaitIdly([&] { return told(path + " works again") == flaps; });
    bed.awaitDataOn(cable);
  }
  stream.finish();
}

void takesBackBlackHole(int cable) {
  const SlowTestbed bed;
  Stream stream(bed);
  bed.awaitDataOn(cable);
  bed.blackHole(cable);
  const std::string path = bed.rail(kNear, cable) + " to 10.0." + std::to_string(cable) + ".2";
  stream.awaitWarning(kNear, "lost " + path);
  // The two directions close one after the other, so small packets may seem to pass.
  EXPECT(stream.warned(kNear, "go unanswered") && bed.hits(cable) > 0);
  stream.awaitFlow();
  bed.repair(cable);
  stream.awaitWarning(kNear, path + " works again");
  bed.awaitDataOn(cable);
  stream.finish();
}

// As a wrong MTU does, or a firewall that has lost its state: calls get through, and little else.
void leavesHalfDeadRail(int host, int largestPacket) {
  const SlowTestbed bed(9000);
  Stream stream(bed);
  bed.filter(host, 0, "meta length > " + std::to_string(largestPacket), "drop");
  if (host == kNear) bed.reset(0);  // so that an answer is needed
  stream.awaitWarning(kNear, "so eth1 to 10.0.1.2 carries the traffic");
  stream.finish();
  EXPECT(bed.hits(0) > 1);
}

void givesUp(Cut cut) {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "5", 1);
  const SlowTestbed bed;
  const Stream stream(bed);
  cutOff(bed, cut);
  for (const int host : {kNear, kFar}) {
    awaitIdly([&] { return stream.error(host) != Result::kSuccess; });
    EXPECT(stream.error(host) == Result::kRemoteError);
    EXPECT(stream.warned(host, "is unreachable on every rail; trying for up to 5 s"));
    EXPECT(stream.warned(host, "unreachable on every rail for 5 s (NCCL_BRAID_PEER_TIMEOUT)"));
  }
}

void outlastsOutage() {
  const SlowTestbed bed;
  Stream stream(bed);
  cutOff(bed, Cut::kBlackHoles);
  for (const int host : {kNear, kFar}) stream.awaitWarning(host, "is unreachable on every rail");
  bed.repair(1);
  bed.awaitDataOn(1);  // by a bound or an unbound socket, whichever calls first
  stream.finish();
}

// With one NIC the kernel's retransmission is the recovery, as on stock.
void keepsLanesThrough(const std::string& verdict) {
  const OneNicTestbed bed;
  Stream stream(bed);
  bed.filter(kFar, 0, "meta l4proto tcp", verdict);
  stream.awaitWarning(kNear, "is unreachable on every rail");
  bed.repair(0);
  stream.awaitFlow();
  stream.finish();
  EXPECT(!stream.warned(kNear, "reconnected") && stream.log(kFar).find("resumed") == std::string::npos);
}

void reconnectsPastLostFlow() {
  const OneNicTestbed bed;
  Stream stream(bed);
  // As a firewall that has lost its state: only new flows get through.
  shell(bed.launcher(kNear) + " sh -c 'echo 20000 21000 > /proc/sys/net/ipv4/ip_local_port_range'");
  bed.filter(kFar, 0, "tcp sport > 21000", "drop");
  stream.awaitWarning(kNear, "reconnected eth0");
  stream.awaitFlow();
  stream.finish();
}

void namesWrongMtu() {
  const SlowTestbed bed(9000);
  for (const int host : {kNear, kFar}) bed.setLink(host, 1, false);
  const Stream stream(bed);
  bed.filter(kFar, 0, "meta length > 1500", "drop");
  stream.awaitWarning(kNear, "check that the MTU");
}

void redialsBulkLanes() {
  configure(false, true);
  const OneNicTestbed bed;
  // The control socket and the message lane get through.
  bed.filter(kFar, 0, "tcp flags == syn numgen inc mod 2000000000 > 1", "reject with tcp reset");
  Stream stream(bed);
  stream.awaitWarning(kNear, "going on with fewer bulk lanes");
  const std::string count = bed.launcher(kNear) + " ss -Htn state established | wc -l";
  bed.repair(0);
  awaitIdly([&] { return runCommand({"sh", "-c", count}).out == "4\n"; });
  stream.finish();
  EXPECT(!stream.warned(kNear, "reconnected"));
}

// With `auto`, which the slow links turn on.
void compressesThroughFaults() {
  setenv("NCCL_BRAID_COMPRESS", "auto", 1);
  const SlowTestbed bed;
  Stream stream(bed);
  const auto wireBytes = [&] { return bed.bytesSent(kNear, 0) + bed.bytesSent(kNear, 1); };
  bed.awaitDataOn(0);
  bed.reset(0);
  stream.awaitWarning(kNear, "eth0 to 10.0.0.2");
  bed.awaitDataOn(0);
  bed.setLink(kNear, 0, false);
  stream.awaitWarning(kNear, "lost eth0");
  // Replays are over by now, and only data that has shrunk can come faster than the wire.
  const uint64_t wireBefore = wireBytes();
  const uint64_t payloadBefore = stream.bytes();
  awaitIdly([&] { return stream.bytes() - payloadBefore > 16 << 20; });
  EXPECT(wireBytes() - wireBefore < (stream.bytes() - payloadBefore) * 19 / 20);
  stream.finish();
}

enum class Meanwhile : uint8_t { kNothing, kLinkDown, kBlackHole };

void waitsForStoppedPeer(int stopped, Meanwhile fault) {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "3", 1);
  const SlowTestbed bed;
  Stream stream(bed);
  kill(stream.pid(stopped), SIGSTOP);
  if (fault == Meanwhile::kLinkDown) bed.setLink(1 - stopped, 0, false);
  if (fault == Meanwhile::kBlackHole) bed.blackHole(0);
  sleep_for(8s);
  kill(stream.pid(stopped), SIGCONT);
  stream.finish();
  EXPECT(stream.warned(1 - stopped, "a request has waited over 1 s"));
  EXPECT(fault == Meanwhile::kNothing ? !stream.warned(kNear, "eth") : stream.warned(kNear, "lost eth0"));
  EXPECT(!stream.warned(kNear, "unreachable") && !stream.warned(kFar, "eth"));
}

// `level` is NCCL_DEBUG.
void tellsOperator(const char* level, bool hidden) {
  setenv("NCCL_DEBUG", level, 1);
  setenv("NCCL_BRAID_PEER_TIMEOUT", "3", 1);
  const SlowTestbed bed;
  const std::string errors = std::getenv("TMPDIR") + ("/stderr-" + std::to_string(getpid()));
  EXPECT(std::freopen(errors.c_str(), "a", stderr) != nullptr && setvbuf(stderr, nullptr, _IONBF, 0) == 0);
  Stream stream(bed);
  bed.setLink(kNear, 0, false);
  stream.awaitWarning(kNear, "lost eth0");
  stream.awaitFlow();
  kill(stream.pid(kFar), SIGSTOP);
  stream.awaitWarning(kNear, "a request has waited");
  kill(stream.pid(kFar), SIGCONT);
  stream.finish();
  std::ostringstream said;
  said << std::ifstream(errors).rdbuf();
  for (const char* event : {"): lost eth0", "): a request has waited"})
    EXPECT((said.str().find(event) != std::string::npos) == hidden);
}

[[maybe_unused]] const bool kAdded = [] {
  for (const bool bonded : {false, true}) {
    const auto add = [&](const std::string& name, bool workers, const std::function<void()>& scenario) {
      Scenarios::add(name + describe(bonded, workers), "[tcp]",
                     [=] { configure(bonded, workers), scenario(); });
    };
    const int last = bonded ? 1 : 0;
    add("a reset", !bonded, survivesReset);
    add("a link down at the sender", bonded, [=] { takesBackLink(kNear, 0); });
    add("a link down at the receiver", !bonded, [=] { takesBackLink(kFar, last); });
    add("a black hole", bonded, [=] { takesBackBlackHole(last); });
    add("the peer's timeout", bonded, [=] { givesUp(bonded ? Cut::kBlackHoles : Cut::kLinksDown); });
    add("a rail that drops large packets", false, [] { leavesHalfDeadRail(kFar, 4000); });
    add("compression through faults", bonded, compressesThroughFaults);
    add("an outage within the timeout", !bonded, outlastsOutage);
    const int stopped = bonded ? kFar : kNear;
    add("a stopped peer", bonded, [=] { waitsForStoppedPeer(stopped, Meanwhile::kNothing); });
    add("a stopped peer and a link down", false, [=] { waitsForStoppedPeer(stopped, Meanwhile::kLinkDown); });
    add("a stopped peer and a black hole", true,
        [=] { waitsForStoppedPeer(1 - stopped, Meanwhile::kBlackHole); });
  }
  const auto add = [&](const std::string& name, const std::function<void()>& scenario) {
    Scenarios::add(name, "[tcp]", [=] { configure(false, false), scenario(); });
  };
  add("a rail that drops hellos", [] { leavesHalfDeadRail(kFar, 200); });
  add("a rail that drops answers", [] { leavesHalfDeadRail(kNear, 400); });
  add("the peer's timeout where only calls get through", [] { givesUp(Cut::kAllButCalls); });
  add("a pause on one NIC", [] { keepsLanesThrough("drop"); });
  add("a rejecting firewall on one NIC", [] { keepsLanesThrough("reject"); });
  add("a wrong MTU on the only NIC", namesWrongMtu);
  add("bulk lanes that are refused at first", redialsBulkLanes);
  add("a firewall that has lost the flow", reconnectsPastLostFlow);
  add("stderr where NCCL hides warnings", [] { tellsOperator("VERSION", true); });
  add("stderr where NCCL shows warnings", [] { tellsOperator("warn", false); });
  return true;
}();

}  // namespace
}  // namespace braid::test
