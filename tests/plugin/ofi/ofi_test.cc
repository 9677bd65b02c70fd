// What the conformance suite leaves open about the libfabric transport. All of it runs on the tcp provider.
#include <dlfcn.h>

#include <csignal>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/ofi/demanding_fabric.h"

namespace braid::test {
namespace {

// More than the sockets between two processes hold.
constexpr size_t kEndless = 256 << 20;

void* loadedFabric() { return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD); }

void listenFails(const Net& net) {
  Listener listener;
  EXPECT(net->listen(net.context(), 0, listener.handle.data(), &listener.comm) != Result::kSuccess);
}

CommandResult benchBesidePlainLoop(const Environment& environment = {}) {
  return runCommand({testSetting("BRAID_TEST_COMMAND"), "bench", "--stock", "ofi", "--yield", "--rounds", "1",
                     "--seconds", "0.02", "--case", "throughput-512K"},
                    environment, 120s);
}

// Receives one endless message, and stops itself as soon as that has begun to land.
void receiveAndStop(const Channel& parent) {
  const Net net;
  Receiver receiver(net, acceptThrough(net, parent));
  const Piece into = receiver.allocate(kEndless);
  void* receive = receiver.receive(into);
  await([&] { return receiver.test(receive) || !into.part(0, 64).untouched(); });
  parent.tell();
  raise(SIGSTOP);
  receiver.finish(receive);
  EXPECT(into.holds(1));
}

void* sendUntilPeerStops(Sender& sender, const Child& peer) {
  void* send = sender.send(sender.allocate(kEndless).fill(1));
  await([&] { return EXPECT(!sender.test(send)), peer.hasNews(); });
  return send;
}

}  // namespace

TEST_CASE("without libfabric, the error names the file and the cure", "[set-up]") {
  const ScratchFolder libraries;
  libraries.write("libfabric.so.1", "found first, and no library");
  const CommandResult result = benchBesidePlainLoop({{"LD_LIBRARY_PATH", libraries.path()}});
  CHECK(result.status == 1);
  CHECK_THAT(result.err,
             Mentions("cannot load libfabric") && Mentions("libfabric.so.1") && Mentions("Install it"));
}

TEST_CASE("braid bench runs Braid beside a plain loop on the same provider", "[set-up]") {
  const CommandResult result = benchBesidePlainLoop();
  INFO(result.err);
  CHECK(result.status == 0);
  CHECK_THAT(result.out,
             Mentions("transport ofi") && Mentions("Arm libfabric: libfabric ") && Mentions("transport tcp"));
}

ISOLATED_TEST("without a matching provider, the error names the one asked for and those there are",
              "[set-up]") {
  setenv("FI_PROVIDER", "nosuch", 1);
  listenFails(Net());
  const std::string log = pluginLog();
  EXPECT(logged("FI_PROVIDER=nosuch") && log.find("tcp", log.find("built with")) != std::string::npos);
}

// Before 1.18, tcp has reliable datagrams only through ofi_rxm.
ISOLATED_TEST("ranks on different providers get an error on both ends that names both", "[.release2]") {
  const char* both = "the sender uses provider tcp of libfabric 2.";
  Child peer([&](const Channel& parent) {
    setenv("FI_PROVIDER", "tcp;ofi_rxm", 1);
    const Net net;
    const Listener listener = net.listen();
    parent.tell(listener.handleText());
    void* comm = nullptr;
    await([&] { return net->accept(listener.comm, &comm, nullptr) == Result::kInvalidUsage; });
    EXPECT(logged(both));
    parent.hear();
  });
  const Net net;
  EXPECT(net.connectError(handleFrom(peer.hear())) == Result::kInvalidUsage);
  EXPECT(logged(both) && logged("the receiver provider tcp;ofi_rxm") && logged("FI_PROVIDER"));
  peer.tell();
  peer.join();
}

ISOLATED_TEST("auto does not load libfabric on a host without its hardware", "[set-up]") {
  const ScratchFolder sysfs;
  setenv("SYSFS_PATH", sysfs.path().c_str(), 1);
  setenv("NCCL_BRAID_TRANSPORT", "auto", 1);
  const Net net;
  EXPECT(logged("no NIC needs libfabric") && loadedFabric() == nullptr);
}

ISOLATED_TEST("on an EFA, auto takes TCP as stock does, and says what would be faster", "[set-up]") {
  const ScratchFolder sysfs;
  std::filesystem::create_directories(sysfs.path() / "bus/pci/drivers/efa/0000:10:1b.0");
  setenv("SYSFS_PATH", sysfs.path().c_str(), 1);
  setenv("NCCL_BRAID_TRANSPORT", "auto", 1);
  const Net net;
  EXPECT(logged("WARN NET/Braid : not using transport ofi") && logged("Install aws-ofi-nccl"));
  EXPECT(logged("transport socket") && loadedFabric() == nullptr);
}

ISOLATED_TEST("signal handlers and the environment stay as they were, and NCCL_IB_DISABLE is ignored",
              "[set-up]") {
  setenv("NCCL_IB_DISABLE", "1", 1);
  std::signal(SIGINT, _exit);
  const auto state = [] {
    std::vector<std::string> facts;
    for (char** variable = environ; *variable != nullptr; ++variable) facts.emplace_back(*variable);
    for (int signal = 1; signal < SIGSYS; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      facts.push_back(std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)));
    }
    return facts;
  };
  const auto before = state();
  const Net net;
  Link link(net);
  link.pass(kLarge);
  link.sender.close();
  EXPECT(state() == before);
  EXPECT(timesLogged("NCCL_PROTO=^LL128") == 1 && logged(", staged)"));
}

ISOLATED_TEST("messages are delivered to a receiver that makes no calls, and may exit once it has them",
              "[peers]") {
  Child peer([](const Channel& parent) {
    const Net net;
    Receiver receiver(net, acceptThrough(net, parent));
    const Piece into = receiver.allocate(8 << 20);
    void* receive = receiver.receive(into);
    parent.hear();
    EXPECT(into.holds(1));
    receiver.finish(receive);
    receive = receiver.receive(into);
    while (!receiver.test(receive)) continue;
    _exit(0);
  });
  const Net net;
  Sender sender(net, connectThrough(net, peer));
  const Piece from = sender.allocate(8 << 20).fill(1);
  sender.finish(sender.send(from));
  peer.tell();
  EXPECT(sender.finish(sender.send(from.part(0, kSmall))) == kSmall);
  peer.join();
  sender.close();
}

ISOLATED_TEST("a peer that is stopped in mid-message is waited for past the timeout", "[peers]") {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "1", 1);
  Child peer(receiveAndStop);
  const Net net;
  Sender sender(net, connectThrough(net, peer));
  void* send = sendUntilPeerStops(sender, peer);
  for (int i = 0; i < 35; ++i, usleep(100'000)) EXPECT(!sender.test(send));
  kill(peer.pid(), SIGCONT);
  sender.finish(send);
  peer.join();
  EXPECT(warningsSinceStart() == 1 && logged("a request has waited"));
  sender.close();
}

ISOLATED_TEST("a peer that is killed in mid-message is an error, and new connections work", "[peers]") {
  Child peer(receiveAndStop);
  const Net net;
  Sender sender(net, connectThrough(net, peer));
  void* send = sendUntilPeerStops(sender, peer);
  peer.kill();
  EXPECT(sender.errorOf(send) == Result::kRemoteError);
  Link next(net);
  next.pass(kLarge);
  next.sender.close();
}

ISOLATED_TEST("a sender that is killed in mid-message is an error", "[peers]") {
  Child peer([](const Channel& parent) {
    const Net net;
    Sender sender(net, connectThrough(net, parent));
    sender.finish(sender.send(sender.allocate(kEndless)));
  });
  const Net net;
  Receiver receiver(net, acceptThrough(net, peer));
  const Piece into = receiver.allocate(kEndless);
  into.part(0, 64).fill(1);
  void* receive = receiver.receive(into);
  await([&] { return receiver.test(receive) || into.part(0, 64).untouched(); });
  peer.kill();
  EXPECT(receiver.errorOf(receive) == Result::kRemoteError);
}

ISOLATED_TEST("deregMr gets its buffer back from a stopped peer, at the price of the endpoint",
              "[peers][trap13]") {
  setenv("NCCL_PROTO", "^LL128", 1);
  Child peer([](const Channel& parent) {
    const Net net;
    Sender sender(net, connectThrough(net, parent));
    sender.errorOf(sender.send(sender.allocate(kEndless)));
  });
  const Net net;
  Receiver receiver(net, acceptThrough(net, peer));
  Link bystander(net);
  const Piece into = receiver.allocate(kEndless);
  into.part(0, 64).fill(1);
  void* receive = receiver.receive(into);
  await([&] { return receiver.test(receive) || into.part(0, 64).untouched(); });
  kill(peer.pid(), SIGSTOP);
  for (int i = 0; i < 100; ++i, usleep(1000)) EXPECT(!receiver.test(receive));
  receiver.freeMemory();
  kill(peer.pid(), SIGCONT);
  peer.join();
  EXPECT(!logged("Bad address"));

  // The peer may have been stopped between two pieces, and then the endpoint stays.
  const Piece small = bystander.receiver.allocate(kSmall);
  void* pending = bystander.receiver.receive(small);
  int done = 0;
  usleep(300'000);
  EXPECT(net->test(pending, &done, nullptr) == Result::kSuccess || logged("closing the endpoint"));
  Link next(net);
  next.pass(kLarge);
  next.sender.close();
}

ISOLATED_TEST("a fabric that loses messages between running peers is an error at the timeout",
              "[.demanding]") {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "1", 1);
  const Net net;
  Link link(net);
  link.pass(kSmall);
  static_cast<std::atomic<bool>*>(dlsym(loadedFabric(), "demandingFabricIsMute"))->store(true);
  EXPECT(link.sender.errorOf(link.sender.send(link.sender.allocate(8))) == Result::kRemoteError);
  EXPECT(link.receiver.errorOf(link.receiver.receive(link.receiver.allocate(kSmall))) ==
         Result::kRemoteError);
  EXPECT(logged("(NCCL_BRAID_PEER_TIMEOUT): packets go unanswered") && !logged("resumed"));
}

ISOLATED_TEST("GPU memory is reached only through the provider", "[.demanding][trap11]") {
  const Net net;
  EXPECT(logged("GPU memory)"));
  Link link(net);
  const auto onGpu = [&](Comm& comm, const Piece& host) {
    Piece gpu{reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(host.data) | kGpuBit), host.size};
    EXPECT(net->regMr(comm.get(), gpu.data, gpu.size, nccl::kPtrCuda, &gpu.mhandle) == Result::kSuccess);
    return gpu;
  };
  const Piece from = link.sender.allocate(kLarge);
  const Piece into = link.receiver.allocate(kLarge);
  Piece target = onGpu(link.receiver, into);
  // Eagerly, before its receive is posted.
  link.sender.finish(link.sender.send(from.part(0, kSmall).fill(1)));
  link.receiver.finish(link.receiver.receive(target));
  EXPECT(into.part(0, kSmall).holds(1));

  from.fill(2);
  link.finish({link.sender.send(onGpu(link.sender, from))}, link.receiver.receive(target));
  void* data = target.data;
  int size = kLarge;
  void* flush = nullptr;
  EXPECT(net->iflush(link.receiver.get(), 1, &data, &size, &target.mhandle, &flush) == Result::kSuccess);
  EXPECT(flush == nullptr && into.holds(2));
  link.sender.close();
}

ISOLATED_TEST("GPU memory is not offered where LL128's lines may tear", "[.demanding]") {
  unsetenv("NCCL_PROTO");
  const Net net;
  EXPECT(logged("host memory, staged)"));
}

}  // namespace braid::test
