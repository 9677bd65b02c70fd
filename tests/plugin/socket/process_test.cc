// The TCP path as a guest in a process: its listeners, sockets, threads and memory.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <malloc.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <cstring>
#include <list>

#include "plugin/base/util/bytes.h"
#include "plugin/core/wire/hello.h"
#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/usage.h"

namespace braid::test {
namespace {

uint16_t portOf(const Listener& listener) {
  return std::bit_cast<Handle>(listener.handle).listenAddresses[0].port;
}

int callLoopback(uint16_t port, const std::string& words) {
  const int caller = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  EXPECT(connect(caller, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  EXPECT(send(caller, words.data(), words.size(), 0) == static_cast<ssize_t>(words.size()));
  return caller;
}

bool hungUp(int caller) {
  char byte = 0;
  const ssize_t result = recv(caller, &byte, 1, MSG_DONTWAIT);
  return result == 0 || (result < 0 && errno != EAGAIN);
}

void allowDescriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = count;
  EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

std::string outputOf(const std::vector<std::string>& command) {
  const CommandResult result = runCommand(command);
  EXPECT(result.status == 0);
  return result.out;
}

}  // namespace

ISOLATED_TEST("strangers are dropped and counted while the real peer connects", "") {
  const Net net;
  const Listener listener = net.listen();
  // A hello is padded with zeros, and these make one with no kind and no token.
  std::string wrongToken(Hello::kMinBytes, '\0');
  put(put(reinterpret_cast<std::byte*>(wrongToken.data()), Signature()), uint32_t{Hello::kMinBytes});
  const int silent = callLoopback(portOf(listener), "");
  const int halfHearted = callLoopback(portOf(listener), "Bra");
  const int probe = callLoopback(portOf(listener), "GET /healthz HTTP/1.1\r\n\r\n");
  const int impostor = callLoopback(portOf(listener), wrongToken);
  close(callLoopback(portOf(listener), ""));

  Link link(net, listener);
  link.pass(kLarge);
  for (const int caller : {probe, impostor, silent, halfHearted}) await([&] { return hungUp(caller); });
  EXPECT(logged("(5 so far)") && !logged("(6 so far)") && !logged("WARN"));
  EXPECT(logged("stayed silent") && logged("does not speak") && logged("token belongs to no open listener"));
  link.pass(kSmall);
  link.sender.close();
}

ISOLATED_TEST("a listener that NCCL never polls hints at ranks that differ", "") {
  setenv("NCCL_BRAID_PEER_TIMEOUT", "1", 1);
  const Net net;
  EXPECT(net.tryAccept(net.listen()) == nullptr);
  usleep(1'200'000);
  EXPECT(!logged("WARN"));
  net.listen();
  await([] { return logged("A rank is late, or the ranks differ in NCCL_ALGO"); });
}

ISOLATED_TEST("a crowd of silent callers holds a bounded number of descriptors", "") {
  allowDescriptors(2000);
  const Net net;
  const Listener listener = net.listen();
  const size_t before = descriptors();
  for (int i = 0; i < 600; ++i) callLoopback(portOf(listener), "");
  Link link(net, listener);
  link.pass(kSmall);
  EXPECT(descriptors() < before + 600 + 270);
  link.sender.close();
}

ISOLATED_TEST("garbage on an open stream is an error that names it", "") {
  const Net net;
  const Listener listener = net.listen();
  const int32_t port = htons(portOf(listener));
  Link link(net, listener);
  for (const int descriptor : tcpSockets()) {
    sockaddr_in peer{};
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) != 0 || peer.sin_port != port)
      continue;
    EXPECT(send(descriptor, std::string(64, 'x').data(), 64, 0) == 64);
  }
  EXPECT(link.receiver.errorOf(link.receiver.receive(link.receiver.allocate(kSmall))) ==
         Result::kRemoteError);
  EXPECT(logged("failed: malformed frame: it starts with 0x78787878"));
}

ISOLATED_TEST("a mistyped setting does not fail init, but every use, with the cause", "") {
  setenv("NCCL_BRAID_TRANSPORT", "sokcet", 1);
  setenv("NCCL_BRAID_PORT_RNAGE", "1-2", 1);
  const Net net;
  int devices = 0;
  nccl::PropertiesV12 properties{};
  EXPECT(net->devices(&devices) == Result::kSuccess && devices == 1);
  EXPECT(net->getProperties(0, &properties) == Result::kSuccess);
  Listener listener;
  EXPECT(net->listen(net.context(), 0, listener.handle.data(), &listener.comm) == Result::kInvalidUsage);
  EXPECT(net.connectError({}) == Result::kInvalidUsage);
  EXPECT(timesLogged("NCCL_BRAID_TRANSPORT=sokcet is not valid") == 3);
  EXPECT(logged("did you mean NCCL_BRAID_PORT_RANGE?"));
}

ISOLATED_TEST("GPU memory is not offered, and is refused", "[trap11]") {
  const Net net;
  const Link link(net);
  nccl::PropertiesV12 properties{};
  void* mhandle = &mhandle;
  EXPECT(net->getProperties(0, &properties) == Result::kSuccess && properties.ptrSupport == nccl::kPtrHost);
  EXPECT(net->regMr(link.sender.get(), &properties, 8, nccl::kPtrCuda, &mhandle) == Result::kInvalidUsage);
  EXPECT(mhandle == nullptr && logged("TCP cannot reach GPU memory"));
}

ISOLATED_TEST("stock's buffer sizes, and keep-alive, reach every socket", "") {
  setenv("NCCL_SOCKET_SNDBUF", "50000", 1);
  setenv("NCCL_SOCKET_RCVBUF", "60000", 1);
  const Net net;
  Link link(net);
  link.pass(kLarge);
  for (const int descriptor : tcpSockets()) {
    // The kernel doubles them.
    EXPECT(socketOption(descriptor, SOL_SOCKET, SO_SNDBUF) == 100000 &&
           socketOption(descriptor, SOL_SOCKET, SO_RCVBUF) == 120000);
    EXPECT(socketOption(descriptor, IPPROTO_TCP, TCP_NODELAY) == 1);
    EXPECT(socketOption(descriptor, SOL_SOCKET, SO_KEEPALIVE) == 1);
  }
  link.sender.close();
}

ISOLATED_TEST("bulk streams open at the first large message and share the process's workers", "") {
  setenv("NCCL_SOCKET_NTHREADS", "2", 1);
  setenv("NCCL_NSOCKS_PERTHREAD", "3", 1);
  const Net net;
  std::list<Link> links;
  links.emplace_back(net).pass(kSmall);
  const size_t threadsBefore = threads();
  for (int i = 0; i < 3; ++i) {
    Link& link = links.emplace_back(net);
    const size_t sockets = tcpSockets().size();
    link.pass(kSmall);
    EXPECT(tcpSockets().size() == sockets);
    await([&] { return link.pass(kLarge), usleep(20'000), tcpSockets().size() >= sockets + 2 * 6; });
    usleep(400'000);
    link.pass(4 << 20);
    EXPECT(tcpSockets().size() == sockets + 2 * 6);
  }
  EXPECT(threads() == threadsBefore + 2);
  links.back().sender.close();
  EXPECT(logged("6 streams on 2 workers") && logged("with 6 bulk lanes"));
}

ISOLATED_TEST("running out of descriptors is an error with the cure", "[plain]") {
  const Net net;
  const Listener listener = net.listen();
  allowDescriptors(3);
  EXPECT(net.connectError(listener.handle) == Result::kSystemError);
  EXPECT(logged("ulimit -n"));
}

ISOLATED_TEST("a passing shortage of descriptors fails no accept", "[plain]") {
  const Net net;
  const Listener listener = net.listen();
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(portOf(listener)), {htonl(INADDR_LOOPBACK)}};
  allowDescriptors(3);
  EXPECT(connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  for (int i = 0; i < 10; ++i) EXPECT(net.tryAccept(listener) == nullptr);
  allowDescriptors(1000);
  Link link(net, listener);
  link.pass(kSmall);
  link.sender.close();
}

ISOLATED_TEST("bulk streams leave descriptors for new connections", "") {
  setenv("NCCL_SOCKET_NTHREADS", "8", 1);
  allowDescriptors(400);
  const Net net;
  std::list<Link> links;
  for (int i = 0; i < 60; ++i) {
    links.emplace_back(net);
    links.back().pass(kLarge);
    if (i == 0)
      await([&] { return links.back().pass(kLarge), usleep(20'000), tcpSockets().size() >= 5 + 2 * 8; });
    usleep(i == 0 ? 400'000 : 0);
    links.back().pass(kLarge);
  }
  links.front().sender.close();
  EXPECT(logged("with 8 bulk lanes"));
}

ISOLATED_TEST("a forked child makes connections of its own", "[plain]") {
  const Net net;
  Link inherited(net);
  Child child([&](const Channel& parent) {
    Sender sender(net, connectThrough(net, parent));
    sender.finish(sender.send(sender.allocate(kLarge).fill(5)));
    sender.close();
  });
  Receiver receiver(net, acceptThrough(net, child));
  const Piece into = receiver.allocate(kLarge);
  receiver.finish(receiver.receive(into));
  EXPECT(into.holds(5));
  child.join();
  inherited.pass(kLarge);
}

ISOLATED_TEST("2,000 connections need fixed threads and ports, 64 KiB each when idle, and leak nothing",
              "[plain][trap21]") {
  constexpr size_t kConnections = 2000;
  constexpr size_t kSize = 64 << 10;
  allowDescriptors(4 * kConnections + 100);
  mallopt(M_PERTURB, 0);  // Meson has every allocation filled, also the pages that Braid never touches
  const Net net;
  Link first(net);
  const Piece from = first.sender.allocate(kLarge);
  const Piece into = first.receiver.allocate(kLarge);
  first.passLate();
  const std::array before{threads(), listeningPorts(), descriptors()};
  const size_t residentBefore = residentBytes();

  std::list<Link> links;
  for (size_t i = 0; i < kConnections; ++i) {
    Link& link = links.emplace_back(net);
    for (const size_t size : {kSmall, kSmall, kSize, kLarge}) {
      void* receive = link.receiver.receive(into);
      link.finish({link.sender.send(from.part(0, size))}, receive);
    }
  }
  EXPECT(threads() == before[0] && listeningPorts() == before[1]);
  // Both ends of each are in this process.
  size_t each = SIZE_MAX;
  for (int i = 0; i < 400 && each > 64 << 10; ++i, usleep(50'000))
    each = (residentBytes() - residentBefore) / kConnections;
  expect(each <= 64 << 10, ("at most 64 KiB each, not " + std::to_string(each)).c_str(), __FILE__, __LINE__);
  links.front().sender.close();
  links.clear();
  await([&] { return descriptors() <= before[2]; });
  EXPECT(threads() == before[0] && listeningPorts() == before[1]);
}

ISOLATED_TEST("a sweep over idle connections costs one system call", "[plain]") {
  const std::string trace =
      outputOf({"strace", "-c", "-e", "trace=recvfrom,recvmsg,epoll_wait,epoll_pwait", "-o", "/dev/stdout",
                "-f", std::filesystem::read_symlink("/proc/self/exe"), "[sweeping]"});
  const std::string total = trace.substr(trace.rfind("100.00"));
  size_t calls = 0;
  EXPECT(std::sscanf(total.c_str(), "%*f %*f %*d %zu", &calls) == 1);
  // Polling each socket would take 100,000.
  EXPECT(calls > 2000 && calls < 50'000);
}

// Hidden: the test above runs it.
ISOLATED_TEST("2,000 sweeps over 50 idle connections", "[.sweeping]") {
  const Net net;
  std::list<Link> links;
  std::vector<void*> receives;
  for (int i = 0; i < 50; ++i)
    receives.push_back(links.emplace_back(net).receiver.receive(links.front().receiver.allocate(8)));
  for (int sweep = 0; sweep < 2000; ++sweep) {
    for (void* receive : receives) EXPECT(!links.front().receiver.test(receive));
  }
  Sender& last = links.back().sender;
  EXPECT(links.back().finish({last.send(last.allocate(8))}, receives.back())[0] == 8);
}

ISOLATED_TEST("the library needs only libc and exports only NCCL's symbols", "[plain][trap16]") {
  std::istringstream dynamic(outputOf({"readelf", "-d", testSetting("BRAID_TEST_PLUGIN")}));
  for (std::string line; std::getline(dynamic, line);) {
    const auto has = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (has("NEEDED"))
      EXPECT(has("[libc.so") || has("[ld-linux") || has("[libpthread.so") || has("[libdl.so"));
    if (has("SONAME")) EXPECT(has("[libnccl-net-braid.so]"));
  }
  std::istringstream symbols(
      outputOf({"nm", "-D", "--defined-only", "-j", testSetting("BRAID_TEST_PLUGIN")}));
  int count = 0;
  for (std::string symbol; symbols >> symbol; ++count)
    EXPECT(symbol.starts_with("ncclNetPlugin_v") || symbol.starts_with("ncclCollNetPlugin_v") ||
           symbol.starts_with("ncclEnvPlugin_v") || symbol.starts_with("ncclTunerPlugin_v") ||
           symbol.starts_with("ncclProfiler_v"));
  EXPECT(count == 7 + 7 + 6 + 1 + 7);
}

ISOLATED_TEST("once NCCL 2.28 has chosen Braid by name, the default name leads to it too", "[trap15]") {
  setenv("NCCL_NET_PLUGIN", "braid", 1);
  const auto& table = netTable<nccl::NetV11>(11);
  void* context = nullptr;
  EXPECT(table.init(&context, 1, nullptr, logger, nullptr) == Result::kSuccess);
  void* reopened = dlopen("libnccl-net.so", RTLD_NOW);
  EXPECT(reopened != openPlugin());  // the forwarder, and not the file found on the library path
  EXPECT(reopened != nullptr && dlsym(reopened, "ncclNetPlugin_v11") == &table);
}

}  // namespace braid::test
