#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace braid {

// An IPv4 or IPv6 address. The layout travels on the wire.
struct IpAddress {
  uint8_t version = 0;  // 4, 6, or 0 for none
  std::array<uint8_t, 16> bytes{};

  static std::optional<IpAddress> parse(const std::string& text);
  static IpAddress of(const sockaddr* address);

  int family() const { return version == 6 ? AF_INET6 : AF_INET; }
  int bits() const { return version == 6 ? 128 : 32; }
  bool isLinkLocal() const;
  bool isLoopback() const;
  std::string text() const;

  bool operator==(const IpAddress&) const = default;
};

// An address and the length of its network's prefix.
struct Subnet {
  IpAddress address;
  int prefix = 0;

  // "10.0.0.0/8", "fd00::/64", or one address.
  static std::optional<Subnet> parse(const std::string& text);
  bool contains(const IpAddress& other) const;
};

struct Endpoint {
  IpAddress address;
  uint16_t port = 0;

  static Endpoint of(const sockaddr_storage& address);
  // `scope` is the interface that a link-local IPv6 address belongs to.
  socklen_t toSockaddr(sockaddr_storage& out, unsigned scope) const;
  std::string text() const;
};

// An endpoint as people write it.
struct HostAndPort {
  std::string host;  // a name or an address
  uint16_t port = 0;

  // "name:port", "10.0.0.1:port" or "[fd00::1]:port". The port may be 0.
  static std::optional<HostAndPort> parse(const std::string& text);
  std::string text() const;
};

}  // namespace braid
