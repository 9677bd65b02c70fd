// Making connections. "Trap" numbers are those of docs/testing.md.
#include <cstring>
#include <list>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/usage.h"

namespace braid::test {

ISOLATED_TEST("connect and accept never block, and neither needs a call after its own end", "[trap3]") {
  const Net net;
  const Listener listener = net.listen();
  for (int i = 0; i < 100; ++i) EXPECT(net.tryAccept(listener) == nullptr);
  // Each side is polled alone, to its end.
  Link link(net, listener);
  link.pass(kSmall);
  link.sender.close();
}

ISOLATED_TEST("a sender may send before the receiver has accepted", "[trap3]") {
  const Net net;
  const Listener listener = net.listen();
  Sender sender(net, net.connect(listener.handle));
  void* send = sender.send(sender.allocate(kSmall).fill(1));
  bool sent = sender.test(send);
  Receiver receiver(net, net.accept(listener));
  const Piece into = receiver.allocate(kSmall);
  void* receive = receiver.receive(into);
  await([&] { return sent = sent || sender.test(send); });
  receiver.finish(receive);
  EXPECT(into.holds(1));
  sender.close();
}

ISOLATED_TEST("many connects to one peer run at once, and each reaches its own listener", "[trap4]") {
  constexpr int kCount = 24;
  const Net net;
  std::vector<Listener> listeners(kCount);
  for (Listener& listener : listeners) listener = net.listen();
  std::vector<void*> comms(kCount);
  await([&] {
    for (int i = kCount; i-- > 0;)
      comms[i] = comms[i] != nullptr ? comms[i] : net.tryConnect(listeners[i].handle);
    return std::ranges::count(comms, nullptr) == 0;
  });
  for (int i = 0; i < kCount; ++i) {
    Sender sender(net, comms[i]);
    Receiver receiver(net, net.accept(listeners[i]));
    const Piece into = receiver.allocate(kSmall);
    void* receive = receiver.receive(into);
    sender.finish(sender.send(sender.allocate(kSmall).fill(i)));
    receiver.finish(receive);
    EXPECT(into.holds(i));
    sender.close();
  }
}

ISOLATED_TEST("an abandoned connect is never accepted, and finalize reclaims it", "[trap4]") {
  const Net keeper;
  Link kept(keeper);
  kept.passLate();
  const size_t before = descriptors();

  Net net;
  Listener loser = net.listen();
  // The first call cannot finish unless the peer's answer comes within it.
  while (void* comm = net.tryConnect(loser.handle)) {
    net->closeSend(comm);
    net->closeListen(loser.comm);
    loser = net.listen();
  }
  const auto until = std::chrono::steady_clock::now() + 300ms;
  while (std::chrono::steady_clock::now() < until) EXPECT(net.tryAccept(loser) == nullptr);
  net.finalize();
  await([&] { return descriptors() <= before; });
}

ISOLATED_TEST("a handle may be unaligned, and a listener may stay open or never be used", "[trap4]") {
  const Net net;
  const Listener spare = net.listen();
  std::array<char, nccl::kHandleBytes + 1> shifted{};
  Listener listener;
  EXPECT(net->listen(net.context(), receiverDevice(), &shifted[1], &listener.comm) == Result::kSuccess);
  void* send = nullptr;
  void* receive = nullptr;
  await([&] {
    if (send == nullptr)
      EXPECT(net->connect(net.context(), senderDevice(), &shifted[1], &send, nullptr) == Result::kSuccess);
    if (receive == nullptr) receive = net.tryAccept(listener);
    return send != nullptr && receive != nullptr;
  });
  EXPECT(net.tryAccept(listener) == nullptr);
  EXPECT(net.tryAccept(spare) == nullptr);
  Sender(net, send).close();
  Receiver(net, receive).close();
  EXPECT(net->closeListen(listener.comm) == Result::kSuccess);
  EXPECT(net->closeListen(spare.comm) == Result::kSuccess);
  EXPECT(warningsSinceStart() == 0);
}

ISOLATED_TEST("one listener serves connections in turn and at once, which outlive it", "[trap4]") {
  const Net net;
  const Listener listener = net.listen();
  const auto accept = [&] {
    void* comm = nullptr;
    await([&] { return (comm = net.tryAccept(listener)) != nullptr; });
    return comm;
  };
  const auto pass = [](Sender& sender, Receiver& receiver, uint32_t seed) {
    const Piece into = receiver.allocate(kLarge);
    void* receive = receiver.receive(into);
    void* send = sender.send(sender.allocate(kLarge).fill(seed));
    bool sent = false;
    bool received = false;
    await([&] {
      sent = sent || sender.test(send);
      received = received || receiver.test(receive);
      return sent && received;
    });
    EXPECT(into.holds(seed));
    sender.close();
  };
  for (uint32_t turn = 0; turn < 2; ++turn) {
    Sender sender(net, net.connect(listener.handle));
    Receiver receiver(net, accept());
    pass(sender, receiver, turn);
  }

  Sender first(net, net.connect(listener.handle));
  Sender second(net, net.connect(listener.handle));
  Receiver fromFirst(net, accept());
  Receiver fromSecond(net, accept());
  EXPECT(net.tryAccept(listener) == nullptr);
  EXPECT(net->closeListen(listener.comm) == Result::kSuccess);
  pass(second, fromSecond, 2);
  pass(first, fromFirst, 3);
  EXPECT(warningsSinceStart() == 0);
}

ISOLATED_TEST("a zeroed, stock, other-version or damaged handle is refused by name", "[trap4][trap17]") {
  const Net net;
  EXPECT(net.connectError({}) == Result::kInvalidUsage);
  EXPECT(logged("handle is all zeros"));

  const HandleBytes stock{2, 0, 0x7f, 0x01, 127, 0, 0, 1};  // a sockaddr_in
  EXPECT(net.connectError(stock) == Result::kInvalidUsage);
  EXPECT(logged("uses stock NCCL's network or another plugin"));

  HandleBytes future = net.listen().handle;
  future[6] = 99;
  EXPECT(net.connectError(future) == Result::kInvalidUsage);
  EXPECT(logged("speaks wire version 99"));

  HandleBytes damaged = net.listen().handle;
  std::memset(&damaged[32], 0x55, damaged.size() - 32);
  EXPECT(net.connectError(damaged) == Result::kInvalidUsage);
  EXPECT(logged("handle is damaged"));
}

ISOLATED_TEST("connecting to a closed listener or a dead process is an error", "") {
  setenv("NCCL_SOCKET_RETRY_CNT", "3", 1);
  Child peer([](const Channel& parent) {
    const Net net;
    parent.tell(net.listen().handleText());
    parent.hear();
  });
  const Net net;
  const Listener closed = net.listen();
  net->closeListen(closed.comm);
  EXPECT(net.connectError(closed.handle) == Result::kRemoteError);
  EXPECT(logged("the listener is closed"));

  const HandleBytes handle = handleFrom(peer.hear());
  peer.kill();
  const size_t before = timesLogged("process has ended");
  EXPECT(net.connectError(handle) == Result::kRemoteError);
  EXPECT(timesLogged("process has ended") > before);  // even if another test has taken the port
}

ISOLATED_TEST("connections cost no thread or port each, and leak no descriptor", "[trap21]") {
  const Net net;
  Link first(net);
  first.passLate();
  const size_t descriptorsBefore = descriptors();
  const size_t portsBefore = listeningPorts();
  const size_t threadsBefore = threads();
  std::list<Link> links;
  for (int i = 0; i < 40; ++i) links.emplace_back(net).pass(kSmall);
  await([&] { return threads() <= threadsBefore; });  // one that has connected a queue pair is ending
  EXPECT(listeningPorts() == portsBefore);
  links.front().sender.close();
  links.clear();
  // A dial that is slow has the other paths tried, which costs a few once.
  await([&] { return descriptors() <= descriptorsBefore + 8; });
}

}  // namespace braid::test
