// Interface choice, routes and ports on real kernel interfaces, in network namespaces.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <set>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/fixtures/support/usage.h"

namespace braid::test {
namespace {

std::function<void(const Channel&)> receiveOn(
    int device, const std::function<void()>& check = [] {}) {
  return [=](const Channel& parent) {
    const Net net;
    Receiver receiver(net, acceptThrough(net, parent, device));
    const Piece into = receiver.allocate(kLarge);
    EXPECT(receiver.finish(receiver.receive(into)) == kLarge && into.holds(1));
    parent.hear();
    check();
  };
}

void sendFrom(int device, SecondHost& peer) {
  const Net net;
  Sender sender(net, connectThrough(net, *peer, device));
  sender.finish(sender.send(sender.allocate(kLarge).fill(1)));
  sender.close();
  peer->tell();
  peer->join();
}

std::set<std::string> congestionControlsInUse() {
  const Net net;
  Link link(net);
  link.pass(kSmall);
  std::set<std::string> names;
  for (const int descriptor : tcpSockets()) {
    std::array<char, 17> name{};
    socklen_t length = 16;
    getsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, name.data(), &length);
    names.insert(name.data());
  }
  link.sender.close();
  return names;
}

std::string hostsCongestionControl() {
  std::string name;
  std::ifstream("/proc/sys/net/ipv4/tcp_congestion_control") >> name;
  return name;
}

bool mayUseCubic() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  const bool allowed = setsockopt(probe, IPPROTO_TCP, TCP_CONGESTION, "cubic", 5) == 0;
  close(probe);
  return allowed;
}

void expectCubicIfGranted() {
  setenv("NCCL_BRAID_TCP_CONGESTION", "cubic", 1);
  EXPECT(congestionControlsInUse() ==
         std::set<std::string>{mayUseCubic() ? "cubic" : hostsCongestionControl()});
  EXPECT(timesLogged("WARN") == (mayUseCubic() ? 0 : 1));
}

}  // namespace

ISOLATED_TEST("a routed pod with no variables uses its veth, not a dead-end bridge", "[hosts]") {
  const auto pod = [](const std::string& address) {
    return "ip link add cni0 type bridge; ip link add v0 master cni0 up type veth peer name v1; ip link set "
           "v1 up;"
           "ip addr add 10.244.0.1/24 dev cni0; ip link set cni0 up; ip addr add 169.254.9.9/16 dev eth0;"
           "ip addr add " +
           address + "/32 dev eth0; ip route add default dev eth0";
  };
  SecondHost peer(1, pod("10.1.0.1"), pod("10.2.0.2"), receiveOn(0));
  sendFrom(0, peer);
  EXPECT(logged("transport socket, NICs eth0 (10.1.0.1, ") && !logged("cni0") && !logged("WARN"));
}

ISOLATED_TEST("a dual-stack host reaches one that has only IPv6", "[hosts]") {
  SecondHost peer(1, "ip addr add 10.0.0.1/24 dev eth0; ip addr add fd00::1/64 dev eth0 nodad",
                  "ip addr add fd00::2/64 dev eth0 nodad", receiveOn(0));
  sendFrom(0, peer);
  EXPECT(logged("at [fd00::2]:") && !logged("WARN"));
}

ISOLATED_TEST("a host with only IPv6 reaches a dual-stack one", "[hosts]") {
  SecondHost peer(1, "ip addr add fd00::1/64 dev eth0 nodad",
                  "ip addr add 10.0.0.2/24 dev eth0; ip addr add fd00::2/64 dev eth0 nodad", receiveOn(0));
  sendFrom(0, peer);
  EXPECT(logged("at [fd00::2]:") && !logged("WARN"));
}

ISOLATED_TEST("an interface with only a link-local address works when it is named", "[hosts]") {
  setenv("NCCL_BRAID_IFNAME", "eth0", 1);
  const std::string untilUsable = "until ip -6 addr show eth0 -tentative | grep -q fe80; do sleep 0.02; done";
  SecondHost peer(1, "true", untilUsable, receiveOn(0));
  shell(untilUsable);
  sendFrom(0, peer);
  EXPECT(logged("at [fe80::"));
}

ISOLATED_TEST("hosts on a cable with self-assigned addresses need no variables", "[hosts]") {
  SecondHost peer(1, "ip addr add 169.254.10.1/16 dev eth0", "ip addr add 169.254.20.2/16 dev eth0",
                  receiveOn(0));
  sendFrom(0, peer);
  EXPECT(logged("at 169.254.20.2:") && !logged("WARN"));
}

ISOLATED_TEST("a named interface is used with whichever of its addresses reaches the peer", "[hosts]") {
  setenv("NCCL_BRAID_IFNAME", "eth0", 1);
  for (const std::string shared : {"10.5.0.", "169.254.7.", "fe80::"}) {
    Child([&](const Channel&) {
      const auto configure = [&](const std::string& host) {
        return "ip addr flush dev eth0; ip addr add 10." + host + ".0.1/24 dev eth0; ip addr add " + shared +
               host + "/24 dev eth0";
      };
      SecondHost peer(1, configure("1"), configure("2"), receiveOn(0));
      sendFrom(0, peer);
      EXPECT(logged(shared == "fe80::" ? "at [fe80::" : "at " + shared + "2:"));
    }).join();
  }
}

ISOLATED_TEST("NICs pair by subnet, whatever their order", "[hosts]") {
  setenv("NCCL_BRAID_BOND", "0", 1);
  SecondHost peer(2, "ip addr add 10.0.0.1/24 dev eth0; ip addr add 10.0.1.1/24 dev eth1",
                  "ip addr add 10.0.0.2/24 dev eth0; ip addr add 10.0.1.2/24 dev eth1", receiveOn(1));
  sendFrom(0, peer);
  EXPECT(bytesThrough("eth1", true) > kLarge && bytesThrough("eth0", true) < kLarge && !logged("WARN"));
}

ISOLATED_TEST("routed NICs that NCCL chose are used, though another pair shares a subnet", "[hosts]") {
  setenv("NCCL_BRAID_BOND", "0", 1);
  const auto host = [](const std::string& own, const std::string& other) {
    return "ip addr add 10.0.0." + own + "/24 dev eth0; ip addr add 10." + own +
           ".0.1/24 dev eth1; ip route add 10." + other + ".0.0/24 dev eth1";
  };
  SecondHost peer(2, host("1", "2"), host("2", "1"), receiveOn(1));
  sendFrom(1, peer);
  EXPECT(bytesThrough("eth1", true) > kLarge && bytesThrough("eth0", true) < kLarge && !logged("WARN"));
}

ISOLATED_TEST("with two NICs in one subnet, both ends keep to the chosen one", "[hosts]") {
  setenv("NCCL_BRAID_BOND", "0", 1);
  const auto host = [](const std::string& first, const std::string& second) {
    return "cd /proc/sys/net/ipv4/conf; echo 1 > all/arp_ignore; for d in *; do echo 0 > $d/rp_filter; done;"
           "ip addr add 10.0.0." +
           first + "/24 dev eth0; ip addr add 10.0.0." + second + "/24 dev eth1";
  };
  SecondHost peer(2, host("1", "11"), host("2", "12"), receiveOn(1, [] {
                    // Its hellos alone would be more.
                    EXPECT(bytesThrough("eth1", true) > 1024);
                    for (const int descriptor : tcpSockets()) {
                      const bool listens = socketOption(descriptor, SOL_SOCKET, SO_ACCEPTCONN) == 1;
                      EXPECT(listens || socketOption(descriptor, SOL_SOCKET, SO_BINDTOIFINDEX) > 0);
                    }
                  }));
  sendFrom(1, peer);
  EXPECT(bytesThrough("eth1", true) > kLarge && bytesThrough("eth0", true) < kLarge && !logged("WARN"));
}

ISOLATED_TEST("where the chosen NICs do not reach each other, an unbound socket does, with a warning",
              "[hosts]") {
  // The peer's eth1 address answers only through eth0.
  SecondHost peer(2,
                  "ip addr add 10.0.0.1/24 dev eth0; ip addr add 10.1.0.1/24 dev eth1; ip route add "
                  "10.2.0.0/24 via 10.0.0.2",
                  "echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore; ip addr add 10.0.0.2/24 dev eth0;"
                  "ip addr add 10.2.0.2/24 dev eth1",
                  [](const Channel& parent) {
                    setenv("NCCL_BRAID_IFNAME", "10.2.0.0/16", 1);
                    receiveOn(0)(parent);
                  });
  sendFrom(0, peer);
  EXPECT(timesLogged("WARN") == 1 && logged("from any interface"));
}

ISOLATED_TEST("a peer that cannot be reached is an error after stock's number of retries", "[hosts]") {
  setenv("NCCL_SOCKET_RETRY_CNT", "2", 1);
  setenv("NCCL_SOCKET_RETRY_SLEEP_MSEC", "10", 1);
  SecondHost peer(1, "ip addr add 10.0.0.1/24 dev eth0", "ip addr add fd00::2/64 dev eth0 nodad",
                  [](const Channel& parent) {
                    const Net net;
                    parent.tell(net.listen().handleText());
                    parent.hear();
                  });
  EXPECT(Net().connectError(handleFrom(peer->hear())) == Result::kRemoteError);
  EXPECT(logged("cannot connect to [fd00::2]:") && logged("Check NCCL_SOCKET_IFNAME"));
}

ISOLATED_TEST("processes share NCCL_BRAID_PORT_RANGE, and a full range is an error", "[hosts]") {
  becomeHost();
  setenv("NCCL_BRAID_PORT_RANGE", "40000-40001", 1);
  const auto hold = [](const std::string& port) {
    return [=](const Channel& parent) {
      const Net net;
      Link link(net);
      link.pass(kSmall);
      EXPECT(logged("listening on 127.0.0.1:" + port));
      parent.tell();
      parent.hear();
    };
  };
  const Child first(hold("40000"));
  first.hear();
  const Child second(hold("40001"));
  second.hear();
  const Net net;
  Listener listener;
  EXPECT(net->listen(net.context(), 0, listener.handle.data(), &listener.comm) == Result::kInvalidUsage);
  EXPECT(logged("every port of NCCL_BRAID_PORT_RANGE=40000-40001 is in use"));
}

ISOLATED_TEST("by default the host's congestion control is kept", "") {
  EXPECT(congestionControlsInUse() == std::set{hostsCongestionControl()});
}

ISOLATED_TEST("NCCL_BRAID_TCP_CONGESTION=cubic asks for CUBIC", "") { expectCubicIfGranted(); }

ISOLATED_TEST("being refused CUBIC is no error", "[plain]") {
  tableSymbol(12);  // while its file is still readable
  if (geteuid() == 0) EXPECT(setuid(65534) == 0);
  expectCubicIfGranted();
}

ISOLATED_TEST("NCCL_BRAID_TCP_CONGESTION=reno needs no privilege", "[plain]") {
  setenv("NCCL_BRAID_TCP_CONGESTION", "reno", 1);
  tableSymbol(12);
  if (geteuid() == 0) EXPECT(setuid(65534) == 0);
  EXPECT(congestionControlsInUse() == std::set<std::string>{"reno"});
}

ISOLATED_TEST("NCCL_BRAID_TCP_CONGESTION=host keeps the host's", "") {
  setenv("NCCL_BRAID_TCP_CONGESTION", "host", 1);
  EXPECT(congestionControlsInUse() == std::set{hostsCongestionControl()});
}

}  // namespace braid::test
