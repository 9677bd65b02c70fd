// Non-blocking TCP sockets, for the handshake of every transport.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "plugin/base/config/settings.h"
#include "plugin/base/net/address.h"
#include "plugin/base/os/fd.h"

namespace braid::tcp {

// Options that must be in place before a connection exists. Accepted sockets inherit them.
struct Options {
  int sendBufferBytes = 0;  // 0 leaves the size to the kernel
  int receiveBufferBytes = 0;
  std::string congestionControl;  // empty keeps the host's

  static Options from(const Settings& settings);
};

// The local end of a socket.
struct Source {
  IpAddress address;  // none: the kernel chooses
  unsigned interfaceIndex = 0;
  std::string device;  // empty: packets may use any interface
};

struct Listener {
  Fd socket;
  uint16_t port = 0;
};

Result<Listener> listen(const Source& source, std::optional<PortRange> range, const Options& options);

// Holds a free port without listening on it.
Result<Listener> reservePort(const IpAddress& address);

// Gives no descriptor when nobody is waiting.
Result<Fd> accept(const Fd& listener, Endpoint& from);

// Only starts connecting: the outcome shows in sendSome.
Result<Fd> connect(const Source& source, const Endpoint& to, const Options& options);

// Both give 0 if they would block. The end of the stream is a failure.
Result<size_t> sendSome(const Fd& socket, std::span<const std::byte> bytes);
Result<size_t> receiveSome(const Fd& socket, std::span<std::byte> bytes);

// For options that are an optimisation, so a refusal is no error.
void setOption(const Fd& socket, int level, int name, int value);

// The peer then sees a reset, which it cannot mistake for the end of this process. Unsent data is dropped.
void resetOnClose(const Fd& socket);

// Keepalive would draw a reset from a firewall that an idle socket of stock NCCL never meets.
void stopKeepalive(const Fd& socket);

// Within net.ipv4.tcp_rmem, and unless the user has set a size. The kernel goes on tuning it.
void growReceiveBuffer(const Fd& socket, int bytes);

// How many local ports connections to one address can use.
size_t ephemeralPorts();

// What a call that moved nothing means: success if it would block. `result` is 0 or -1, with errno.
Status outcomeOf(ssize_t result);

}  // namespace braid::tcp
