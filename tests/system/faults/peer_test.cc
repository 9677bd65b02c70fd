// Connecting to a peer, and telling whether it lives, through real faults of TCP in network namespaces.
#include <sys/resource.h>

#include <list>
#include <thread>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/fixtures/support/usage.h"
#include "tests/system/faults/scenarios.h"
#include "tests/system/faults/testbed.h"

namespace braid::test {
namespace {

// The caller sends from the near host, and a child receives on the far one.
class Pair {
 public:
  explicit Pair(const std::function<void(Receiver&, const Channel&)>& receive)
      : far_([&](const Channel& parent) {
          bed.enter(kFar);
          const Net net;
          const Listener listener = net.listen();
          parent.tell(listener.handleText());
          void* comm = nullptr;
          awaitIdly([&] { return (comm = net.tryAccept(listener)) != nullptr; });
          Receiver receiver(net, comm);
          receive(receiver, parent);
        }),
        net_((bed.enter(kNear), -1)),
        handle_(handleFrom(far_.hear())) {}

  bool connects() {
    void* comm = net_.tryConnect(handle_);
    if (comm != nullptr) sender.emplace(net_, comm);
    return comm != nullptr;
  }

  const Net& net() const { return net_; }
  Child& far() { return far_; }
  Result connectError() const { return net_.connectError(handle_); }

  const Testbed bed;

 private:
  Child far_;
  const Net net_;
  HandleBytes handle_;

 public:
  std::optional<Sender> sender;
};

void receiveOne(Receiver& receiver, const Channel& parent) {
  const Piece into = receiver.allocate(kLarge);
  void* request = receiver.receive(into);
  EXPECT(!receiver.test(request));
  parent.tell();
  awaitIdly([&] { return receiver.test(request); });
  EXPECT(into.holds(1));
  receiver.close();
  parent.hear();
}

void sendOne(Pair& pair) {
  void* request = pair.sender->send(pair.sender->allocate(kLarge).fill(1));
  awaitIdly([&] { return pair.sender->test(request); });
  pair.sender->close();
  pair.far().tell();
  pair.far().join();
}

void connectsThrough(const std::string& verdict) {
  Pair pair(receiveOne);
  for (int cable = 0; cable < kCables; ++cable) pair.bed.filter(kFar, cable, "meta l4proto tcp", verdict);
  const auto end = std::chrono::steady_clock::now() + 4s;
  awaitIdly([&] {
    EXPECT(!pair.connects());
    return std::chrono::steady_clock::now() > end;
  });
  EXPECT(pair.bed.hits(0) > 0);
  pair.bed.repair(0);
  awaitIdly([&] { return pair.connects(); });
  sendOne(pair);
}

// Two rounds of two routes on each cable.
void connectsThroughShortRefusal() {
  Pair pair(receiveOne);
  for (int cable = 0; cable < kCables; ++cable)
    pair.bed.filter(kFar, cable, "tcp flags syn numgen inc mod 2000000000 < 4", "reject with tcp reset");
  awaitIdly([&] { return pair.connects(); });
  sendOne(pair);
  EXPECT(pair.bed.hits(0) == 4 && pair.bed.hits(1) == 4 && !logged("WARN"));
}

void failsOnLastingRefusal() {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "4", 1);
  Pair pair(receiveOne);
  for (int cable = 0; cable < kCables; ++cable)
    pair.bed.filter(kFar, cable, "meta l4proto tcp", "reject with tcp reset");
  EXPECT(pair.connectError() == Result::kRemoteError);
  EXPECT(logged("The peer's process has ended, or a firewall rejects the port"));
}

void losesLastAcknowledgement() {
  Pair pair(receiveOne);
  awaitIdly([&] { return pair.connects(); });
  pair.far().hear();
  // The grant has come, so the next data is the acknowledgement. Its reset keeps the kernel from resending
  // it.
  pair.bed.filter(kNear, 0, "tcp flags & psh == psh numgen inc mod 2000000000 0", "reject with tcp reset");
  sendOne(pair);
  EXPECT(pair.bed.hits(0) == 1 && !logged("failed"));
}

void idleSenderIsMissed() {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "4", 1);
  Pair pair([](Receiver& receiver, const Channel& parent) {
    void* request = receiver.receive(receiver.allocate(kLarge));
    EXPECT(!receiver.test(request));
    parent.tell();
    awaitIdly([] { return logged("is unreachable on every rail; trying for up to 4 s"); });
    EXPECT(receiver.errorOf(request) == Result::kRemoteError && logged("NCCL_BRAID_PEER_TIMEOUT"));
    parent.tell();
    parent.hear();
  });
  awaitIdly([&] { return pair.connects(); });
  pair.far().hear();
  cutOff(pair.bed, Cut::kBlackHoles);
  pair.far().hear();
  EXPECT(!logged("WARN"));
  // The sender learns of it as soon as it can.
  for (int cable = 0; cable < kCables; ++cable) pair.bed.repair(cable);
  const Piece piece = pair.sender->allocate(kLarge);
  void* request = nullptr;
  const Result posted =
      pair.net()->isend(pair.sender->get(), piece.data, piece.size, 0, piece.mhandle, nullptr, &request);
  EXPECT((posted == Result::kSuccess ? pair.sender->errorOf(request) : posted) == Result::kRemoteError);
  EXPECT(logged("NCCL_BRAID_PEER_TIMEOUT"));
}

// Its kernel closes the sockets, and then its address goes.
void missesDeletedPod(int deleted) {
  const Testbed bed;
  std::array<std::optional<Child>, 2> ends;
  for (const int host : {kNear, kFar}) {
    ends[host].emplace([&](const Channel& parent) {
      bed.enter(host);
      const Net net;
      std::optional<Sender> sender;
      std::optional<Receiver> receiver;
      host == kNear ? void(sender.emplace(net, connectThrough(net, parent, 0)))
                    : void(receiver.emplace(net, acceptThrough(net, parent, 0)));
      void* request =
          sender ? sender->send(sender->allocate(kLarge), 1) : receiver->receive(receiver->allocate(kLarge));
      parent.tell();
      parent.hear();
      const Result result = sender ? sender->errorOf(request) : receiver->errorOf(request);
      EXPECT(result == Result::kRemoteError && logged("the peer's process has ended"));
    });
  }
  ends[kNear]->tell(ends[kFar]->hear());
  for (std::optional<Child>& end : ends) end->hear();
  ends[deleted]->kill();
  cutOff(bed, Cut::kBlackHoles);
  ends[1 - deleted]->tell();
  ends[1 - deleted]->join();
}

// The receiver's calls are refused throughout, for longer than would pass for a death.
void reconnectsOneWay() {
  Pair pair(receiveOne);
  awaitIdly([&] { return pair.connects(); });
  pair.far().hear();
  for (int cable = 0; cable < kCables; ++cable)
    pair.bed.filter(kNear, cable, "tcp flags == syn", "reject with tcp reset");
  // The receiver's next keepalive is answered with a reset, of which the idle sender sees nothing.
  pair.bed.filter(kNear, 0, "tcp flags == ack numgen inc mod 2000000000 0", "reject with tcp reset");
  awaitIdly([] { return logged("reconnected"); });
  std::this_thread::sleep_for(12s);
  sendOne(pair);
}

// Stock NCCL sends nothing while it is idle, and so never meets the firewall.
void idlesThroughResets() {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "8", 1);
  Pair pair([](Receiver& receiver, const Channel& parent) {
    parent.hear();
    receiveOne(receiver, parent);
  });
  awaitIdly([&] { return pair.connects(); });
  for (int cable = 0; cable < kCables; ++cable) {
    for (const int host : {kNear, kFar})
      pair.bed.filter(host, cable, "tcp flags & rst == 0", "reject with tcp reset");
  }
  std::this_thread::sleep_for(15s);
  EXPECT(pair.bed.hits(0) > 2);
  for (int cable = 0; cable < kCables; ++cable) pair.bed.repair(cable);
  pair.far().tell();
  pair.far().hear();
  sendOne(pair);
}

void receiveSmallOne(Receiver& receiver, const Channel& parent) {
  const Piece into = receiver.allocate(kSmall);
  void* request = receiver.receive(into);
  parent.tell();
  awaitIdly([&] { return receiver.test(request); });
  EXPECT(into.holds(1));
}

// After the send is done NCCL makes no further call.
void replaysUnasked() {
  Pair pair(receiveSmallOne);
  awaitIdly([&] { return pair.connects(); });
  pair.far().hear();
  pair.bed.filter(kFar, 0, "meta length > 1000 numgen inc mod 2000000000 < 3", "reject with tcp reset");
  pair.sender->finish(pair.sender->send(pair.sender->allocate(kSmall).fill(1)));
  pair.far().join();
  EXPECT(pair.bed.hits(0) > 0);
}

void outlivesItsSender() {
  const OneNicTestbed bed;
  Child receiving([&](const Channel& parent) {
    bed.enter(kFar);
    const Net net;
    Receiver receiver(net, acceptThrough(net, parent, 0));
    receiveSmallOne(receiver, parent);
  });
  Child sending([&](const Channel& parent) {
    bed.enter(kNear);
    const Net net;
    Sender sender(net, connectThrough(net, parent, 0));
    parent.hear();
    sender.finish(sender.send(sender.allocate(kSmall).fill(1)));
    std::this_thread::sleep_for(2s);
    sender.close();
  });
  sending.tell(receiving.hear());
  receiving.hear();
  bed.blackHole(0);
  sending.tell();
  sending.join();
  std::this_thread::sleep_for(2s);
  bed.repair(0);
  receiving.join();
}

// Both ends are in this process, and so each link is two connections.
void fitsStocksDescriptors() {
  constexpr size_t kLinks = 100;
  constexpr size_t kConstant = 16;
  becomeHost();
  configure(false, true);
  const Net net;
  const rlim_t needed = descriptors() + 2 * kLinks + kConstant;
  const rlimit limit{needed, needed};
  EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  std::list<Link> links;
  // The first ones take bulk streams, and have to give them back.
  for (size_t count = 0; count < kLinks; ++count) {
    links.emplace_back(net).pass(count < 10 ? kLarge : kSmall);
    if (count == 10) awaitIdly([&] { return tcpSockets().size() >= 2 * 10 + 2 * 10; });
  }
  EXPECT(logged("kept for new connections"));
  shell(
      "nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }; add rule ip t c "
      "meta length > 1000 numgen inc mod 2000000000 < 100 reject with tcp reset'");
  for (Link& link : links) link.pass(kLarge);
  links.back().sender.close();
}

[[maybe_unused]] const bool kPeerScenariosAdded = [] {
  const auto add = [&](const std::string& name, const std::function<void()>& scenario) {
    Scenarios::add(name, "[tcp]", [=] { configure(false, false), scenario(); });
  };
  add("a connect through silence", [] { connectsThrough("drop"); });
  add("a connect through ICMP errors", [] { connectsThrough("reject with icmpx host-unreachable"); });
  add("a connect through refusals", [] { connectsThrough("reject with tcp reset"); });
  add("a connect through a short refusal", connectsThroughShortRefusal);
  add("a lasting refusal", failsOnLastingRefusal);
  add("a lost last acknowledgement", losesLastAcknowledgement);
  add("a side that only receives", idleSenderIsMissed);
  add("a sender's pod that is deleted", [] { missesDeletedPod(kNear); });
  add("a receiver's pod that is deleted", [] { missesDeletedPod(kFar); });
  add("a reset where only the sender can call", reconnectsOneWay);
  add("resets while the job is idle", idlesThroughResets);
  add("a reset after the last small send", replaysUnasked);
  add("a sender that exits within an outage", outlivesItsSender);
  add("a job at its limit of descriptors", fitsStocksDescriptors);
  return true;
}();

}  // namespace
}  // namespace braid::test
