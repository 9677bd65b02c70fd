// Errors, aborts, exits and forks. "Trap" numbers are those of docs/testing.md.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <span>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {
namespace {

// The receiver is stopped all along, so what was reported done has not been read when its sender ends.
void sendAndExit(bool closing) {
  constexpr size_t kSize = 60'000;
  constexpr int kWarmUp = 6;
  Child receiving([&](const Channel& parent) {
    const Net net;
    Receiver receiver(net, acceptThrough(net, parent));
    const Piece into = receiver.allocate(kSize);
    for (int i = 0; i < kWarmUp; ++i) receiver.finish(receiver.receive(into));
    void* next = receiver.receive(into);
    parent.tell();
    const int done = std::stoi(parent.hear());
    for (int i = 0; i < done; ++i, next = receiver.receive(into))
      EXPECT(receiver.finish(next) == kSize && into.holds(i));
  });
  const std::string handle = receiving.hear();
  Child sending([&](const Channel& parent) {
    const Net net;
    Sender sender(net, net.connect(handleFrom(handle)));
    const Piece from = sender.allocate(kSize);
    for (int i = 0; i < kWarmUp; ++i) sender.finish(sender.send(from));
    parent.hear();
    int done = 0;
    for (bool moving = true; moving && done < 10; done += moving ? 1 : 0) {
      void* send = sender.send(from.fill(done));
      const auto until = std::chrono::steady_clock::now() + (done == 0 ? 20s : 300ms);
      do moving = sender.test(send);
      while (!moving && std::chrono::steady_clock::now() < until);
    }
    parent.tell(std::to_string(done));
    if (closing) sender.close();
    _exit(0);
  });
  receiving.hear();
  // A software RDMA device or stand-in may live in the receiver's process, and cannot be stopped with it.
  const bool stopping = expectedTransport() == "socket";
  if (stopping) kill(receiving.pid(), SIGSTOP);
  sending.tell();
  const std::string done = sending.hear();
  sending.join();
  kill(receiving.pid(), SIGCONT);
  EXPECT(std::stoi(done) > 0);
  receiving.tell(done);
  receiving.join();
}

void oversizedSend(size_t size) {
  const Net net;
  Link link(net);
  const Piece into = link.receiver.allocate(size);
  void* receive = link.receiver.receive(into.part(0, size - 1));
  void* later = link.sender.send(link.sender.allocate(kLarge), 1);
  link.sender.send(link.sender.allocate(size).fill(1));
  EXPECT(link.receiver.errorOf(receive) == Result::kInvalidUsage);
  EXPECT(link.sender.errorOf(later) == Result::kInvalidUsage);
  EXPECT(timesLogged("a send of " + std::to_string(size) + " bytes (tag 0) is larger than its receive") == 2);
  EXPECT(into.untouched());
  link.sender.close();
}

}  // namespace

ISOLATED_TEST("a send reported done arrives after its sender closes and exits", "[trap5][trap14]") {
  sendAndExit(true);
}
ISOLATED_TEST("a send reported done arrives after its sender exits without closing", "[trap5][trap14]") {
  sendAndExit(false);
}

ISOLATED_TEST("a receive reported done finishes its send though the receiver exits at once", "[trap5]") {
  Child peer([](const Channel& parent) {
    const Net net;
    Receiver receiver(net, acceptThrough(net, parent));
    const Piece into = receiver.allocate(kLarge);
    receiver.finish(receiver.receive(into));
    _exit(0);
  });
  const Net net;
  Sender sender(net, connectThrough(net, peer));
  EXPECT(sender.finish(sender.send(sender.allocate(kLarge))) == kLarge);
  peer.join();
  sender.close();
}

ISOLATED_TEST("a small send larger than its receive is an error on both ends", "[trap8]") {
  oversizedSend(kSmall);
}
ISOLATED_TEST("a large send larger than its receive is an error on both ends", "[trap8]") {
  oversizedSend(kLarge);
}

ISOLATED_TEST("a send that came first and is larger than its receive is an error", "[trap8]") {
  const Net net;
  Link link(net);
  link.sender.finish(link.sender.send(link.sender.allocate(kSmall), 4));
  link.pass(kSmall);  // reads past it
  Piece into = link.receiver.allocate(kSmall - 1);
  void* data = into.data;
  int tag = 4;
  void* request = &request;
  EXPECT(net->irecv(link.receiver.get(), 1, &data, &into.size, &tag, &into.mhandle, nullptr, &request) ==
         Result::kInvalidUsage);
  EXPECT(request == nullptr && logged("is larger than its receive"));
}

ISOLATED_TEST("a message past the size limit is refused at once", "") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(1);
  void* request = nullptr;
  EXPECT(net->isend(link.sender.get(), from.data, size_t{1} << 31, 0, from.mhandle, nullptr, &request) ==
         Result::kInvalidUsage);
  EXPECT(logged("over the limit of 2147483647"));
}

ISOLATED_TEST("a peer that closes an idle connection causes no warning", "[trap14]") {
  const Net net;
  Link first(net);
  Link second(net);
  first.pass(kLarge);
  second.pass(kSmall);
  first.sender.close();
  second.receiver.close();
  usleep(400'000);
  first.receiver.close();
  second.sender.close();
  EXPECT(warningsSinceStart() == 0);
}

ISOLATED_TEST("a killed peer fails every request, by name, though its child lives", "[trap21]") {
  Child peer([](const Channel& parent) {
    const Net net;
    const Receiver receiver(net, acceptThrough(net, parent));
    const Sender sender(net, connectThrough(net, parent));
    const pid_t loader = fork();
    if (loader == 0) sleep(20), _exit(0);
    parent.tell(std::to_string(loader));
    pause();
  });
  const Net net;
  Sender sender(net, connectThrough(net, peer));
  Receiver receiver(net, acceptThrough(net, peer));
  const pid_t loader = std::stoi(peer.hear());
  const std::string name = "(pid " + std::to_string(peer.pid()) + ")";
  const Piece from = sender.allocate(kLarge);
  const std::array sends{sender.send(from), sender.send(from)};
  const std::array receives{receiver.receive(receiver.allocate(kLarge)),
                            receiver.receive(receiver.allocate(kSmall))};
  EXPECT(!sender.test(sends[0]) && !receiver.test(receives[0]));

  peer.kill();
  const auto killed = std::chrono::steady_clock::now();
  for (void* request : sends) EXPECT(sender.errorOf(request) == Result::kRemoteError);
  for (void* request : receives) EXPECT(receiver.errorOf(request) == Result::kRemoteError);
  const auto took = std::chrono::steady_clock::now() - killed;
  kill(loader, SIGKILL);
  EXPECT(took < 15s);  // the loader lives for 20
  EXPECT(timesLogged(" failed: ") == 2 && timesLogged(name) >= 2);
  void* request = nullptr;
  EXPECT(net->isend(sender.get(), from.data, 8, 0, from.mhandle, nullptr, &request) == Result::kRemoteError);
  sender.close();
}

ISOLATED_TEST("sending to a receiver that has closed is an error, not a signal", "[trap21]") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kSmall);
  link.receiver.close();
  Result result{};
  void* request = nullptr;
  await([&] {
    int done = 0;
    result = request == nullptr
                 ? net->isend(link.sender.get(), from.data, from.size, 0, from.mhandle, nullptr, &request)
                 : net->test(request, &done, nullptr);
    if (done != 0) request = nullptr;
    return result != Result::kSuccess;
  });
  EXPECT(result == Result::kRemoteError);
}

ISOLATED_TEST("after an abort's deregMr nothing touches the buffers, and the other end gets an error",
              "[trap13]") {
  constexpr size_t kHuge = 2 << 20;
  const Net net;
  for (int round = 0; round < 6; ++round) {
    Link link(net);
    for (int i = 0; i < round; ++i) link.pass(kLarge);
    std::vector<void*> sends;
    std::vector<void*> receives;
    const Piece from = link.sender.allocate(kHuge);
    for (int i = 0; i < 4; ++i) sends.push_back(link.sender.send(from));
    for (int i = 0; i < 4; ++i) receives.push_back(link.receiver.receive(link.receiver.allocate(kHuge)));
    // These two cannot finish.
    void* send = link.sender.send(from, 1);
    void* receive = link.receiver.receive(link.receiver.allocate(kHuge), 2);
    for (int i = 0; i <= round; ++i) EXPECT(!link.receiver.test(receive) && !link.sender.test(send));

    // Freed memory is unmapped, so touching it would crash or fail with EFAULT.
    Comm& aborted = round % 2 == 0 ? static_cast<Comm&>(link.sender) : link.receiver;
    aborted.freeMemory();
    EXPECT((round % 2 == 0 ? link.receiver.errorOf(receive) : link.sender.errorOf(send)) ==
           Result::kRemoteError);
    link.sender.close();
  }
  EXPECT(!logged("Bad address"));
}

ISOLATED_TEST("what is written to an aborted send's buffer never reaches the peer", "[trap6][trap13]") {
  constexpr uint8_t kSent = 1;
  constexpr uint8_t kWrittenLater = 2;
  const Net net;
  Link link(net);
  link.pass(kLarge);
  const Piece into = link.receiver.allocate(kLarge);
  void* receive = link.receiver.receive(into);
  EXPECT(!link.receiver.test(receive));
  std::vector<uint8_t> memory(kLarge);
  Piece from{memory.data(), memory.size(), nullptr};
  EXPECT(net->regMr(link.sender.get(), from.data, from.size, nccl::kPtrHost, &from.mhandle) ==
         Result::kSuccess);
  std::ranges::fill(memory, kSent);
  void* send = link.sender.send(from);
  for (int i = 0; i < 5 && !link.sender.test(send); ++i) usleep(1000);

  EXPECT(net->deregMr(link.sender.get(), from.mhandle) == Result::kSuccess);
  std::ranges::fill(memory, kWrittenLater);
  int done = 0;
  await([&] { return net->test(receive, &done, nullptr) != Result::kSuccess || done == 1; });
  const std::span arrived(into.data, into.size);
  EXPECT(std::ranges::count(arrived, kWrittenLater) == 0);
  EXPECT(done == 0 || std::ranges::equal(arrived, std::vector(kLarge, kSent)));
  link.sender.close();
}

ISOLATED_TEST("null comms and handles are accepted in clean-up", "[trap13]") {
  const Net net;
  Link link(net);
  for (const auto close : {net->closeSend, net->closeRecv, net->closeListen, net->finalize})
    EXPECT(close(nullptr) == Result::kSuccess);
  EXPECT(net->deregMr(nullptr, nullptr) == Result::kSuccess);
  EXPECT(net->deregMr(link.sender.get(), nullptr) == Result::kSuccess);
  link.pass(kSmall);
  link.sender.close();
}

ISOLATED_TEST("fork under traffic disturbs nothing, and inherited connections are refused in the child", "") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kLarge);
  const Piece into = link.receiver.allocate(kLarge);
  for (uint32_t round = 0; round < 8; ++round) {
    void* receive = link.receiver.receive(into);
    void* send = link.sender.send(from.fill(round));
    const pid_t child = fork();
    if (child == 0) {
      int done = 0;
      const bool refused = round > 0 || net->test(send, &done, nullptr) == Result::kInvalidUsage;
      net->deregMr(link.sender.get(), from.mhandle);
      net->closeSend(link.sender.get());
      net->closeRecv(link.receiver.get());
      _exit(refused ? 0 : 1);
    }
    link.finish({send}, receive);
    EXPECT(into.holds(round));
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  link.sender.close();
}

}  // namespace braid::test
