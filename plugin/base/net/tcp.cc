#include "plugin/base/net/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <atomic>

#include "plugin/base/config/timing.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::tcp {
namespace {

void keepAlive(const Fd& socket) {
  constexpr int kMaxProbes = 127;  // the kernel's limit
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, timing::kDataKeepalive.count());
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, timing::kSlowKeepalive.count());
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kMaxProbes);
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void setCongestionControl(const Fd& socket, const std::string& name) {
  if (setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) == 0) return;
  if (static std::atomic_flag told; !told.test_and_set()) {
    log::warn("keeping the host's congestion control, since the kernel refuses " + name +
              ". Add it to net.ipv4.tcp_allowed_congestion_control, or unset NCCL_BRAID_TCP_CONGESTION");
  }
}

Result<Fd> open(int family, const Source& source, const Options& options) {
  auto socket = Fd::open("cannot open a socket",
                         [&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!socket.ok()) return socket;
  setOption(*socket, IPPROTO_TCP, TCP_NODELAY, 1);
  keepAlive(*socket);
  if (options.sendBufferBytes > 0) setOption(*socket, SOL_SOCKET, SO_SNDBUF, options.sendBufferBytes);
  if (options.receiveBufferBytes > 0) setOption(*socket, SOL_SOCKET, SO_RCVBUF, options.receiveBufferBytes);
  if (!options.congestionControl.empty()) setCongestionControl(*socket, options.congestionControl);
  // Before Linux 5.7 this needs CAP_NET_RAW; without it the bound address and the routes decide.
  if (!source.device.empty()) {
    setsockopt(socket->get(), SOL_SOCKET, SO_BINDTODEVICE, source.device.data(), source.device.size());
  }
  return socket;
}

bool bindTo(const Fd& socket, const Source& source, uint16_t port) {
  sockaddr_storage address{};
  const socklen_t length = Endpoint{source.address, port}.toSockaddr(address, source.interfaceIndex);
  return ::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), length) == 0;
}

Result<Listener> bindAt(const Source& source, uint16_t port, const Options& options, bool listening) {
  auto socket = open(source.address.family(), source, options);
  BRAID_TRY(socket.status());
  if (port != 0) setOption(*socket, SOL_SOCKET, SO_REUSEADDR, 1);  // the last job's TIME_WAIT is no obstacle
  sockaddr_storage bound{};
  socklen_t length = sizeof bound;
  constexpr int kBacklog = 65535;  // cut to net.core.somaxconn
  if (!bindTo(*socket, source, port) || (listening && ::listen(socket->get(), kBacklog) != 0) ||
      getsockname(socket->get(), reinterpret_cast<sockaddr*>(&bound), &length) != 0) {
    const int error = errno;
    return Status::fromErrno("cannot open a port on " + Endpoint{source.address, port}.text(), error);
  }
  return Listener{std::move(*socket), Endpoint::of(bound).port};
}

Result<size_t> bytesMoved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  BRAID_TRY(outcomeOf(result));
  return size_t{0};
}

}  // namespace

void setOption(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

Options Options::from(const Settings& settings) {
  return {settings.sendBufferBytes.value_or(0), settings.receiveBufferBytes.value_or(0),
          settings.congestion == "auto" || settings.congestion == "host" ? "" : settings.congestion};
}

Result<Listener> listen(const Source& source, std::optional<PortRange> range, const Options& options) {
  if (!range) return bindAt(source, 0, options, true);
  for (int port = range->low; port <= range->high; ++port) {
    auto listener = bindAt(source, port, options, true);
    if (listener.status().errorNumber() != EADDRINUSE) return listener;
  }
  return Status(Blame::kUsage, format("every port of NCCL_BRAID_PORT_RANGE=%u-%u is in use on %s; allow two "
                                      "ports for each process on the host",
                                      range->low, range->high, source.address.text().c_str()));
}

Result<Listener> reservePort(const IpAddress& address) { return bindAt({address}, 0, {}, false); }

Result<Fd> accept(const Fd& listener, Endpoint& from) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  auto socket = Fd::open("cannot accept a connection", [&] {
    return accept4(listener.get(), reinterpret_cast<sockaddr*>(&address), &length,
                   SOCK_NONBLOCK | SOCK_CLOEXEC);
  });
  // Other errors belong to one connection that has gone again.
  const int error = socket.status().errorNumber();
  if (!socket.ok() && error != EMFILE && error != ENFILE && error != ENOMEM && error != ENOBUFS) return Fd();
  from = Endpoint::of(address);
  return socket;
}

Result<Fd> connect(const Source& source, const Endpoint& to, const Options& options) {
  auto socket = open(to.address.family(), source, options);
  if (!socket.ok()) return socket;
  if (source.address.version != 0) {
    // A port chosen at connect need only be unique for this peer, so the range lasts.
    setOption(*socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (!bindTo(*socket, source, 0)) return Status::fromErrno("cannot bind", errno, Blame::kPeer);
  }
  sockaddr_storage address{};
  const socklen_t length = to.toSockaddr(address, source.interfaceIndex);
  if (::connect(socket->get(), reinterpret_cast<sockaddr*>(&address), length) == 0 || errno == EINPROGRESS)
    return socket;
  const int error = errno;
  // For IPv6 it may also mean that this host has no address.
  if (error != EADDRNOTAVAIL || (to.address.version == 6 && source.address.version == 0))
    return Status::fromErrno("TCP", error, Blame::kPeer);
  return Status(Blame::kPeer, "no local port is free; widen net.ipv4.ip_local_port_range", Code::kShortage);
}

Result<size_t> sendSome(const Fd& socket, std::span<const std::byte> bytes) {
  return bytesMoved(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

Result<size_t> receiveSome(const Fd& socket, std::span<std::byte> bytes) {
  return bytesMoved(::recv(socket.get(), bytes.data(), bytes.size(), 0));
}

void resetOnClose(const Fd& socket) {
  const ::linger never{1, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &never, sizeof never);
}

void stopKeepalive(const Fd& socket) { setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 0); }

// The kernel makes room for a low-water mark, and keeps it. SO_RCVBUF would end its tuning, at a lower limit.
void growReceiveBuffer(const Fd& socket, int bytes) {
  setOption(socket, SOL_SOCKET, SO_RCVLOWAT, bytes);
  setOption(socket, SOL_SOCKET, SO_RCVLOWAT, 1);
}

size_t ephemeralPorts() {
  constexpr size_t kLinuxDefault = 28232;
  const auto range = split(readSmallFile("/proc/sys/net/ipv4/ip_local_port_range"), '\t');
  if (range.size() != 2) return kLinuxDefault;
  return parseInteger(range[1]).value_or(0) - parseInteger(range[0]).value_or(0) + 1;
}

Status outcomeOf(ssize_t result) {
  const int error = errno;
  if (result == 0)
    return {Blame::kPeer, "the peer closed the connection (its process ended or aborted)", Code::kClosed};
  if (error == EAGAIN || error == EINTR) return {};
  return Status::fromErrno("TCP", error, error == EFAULT || error == ENOMEM ? Blame::kSystem : Blame::kPeer);
}

}  // namespace braid::tcp
