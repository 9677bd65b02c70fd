#include "plugin/base/net/address.h"

#include <arpa/inet.h>

#include <cstring>

#include "plugin/base/util/text.h"

namespace braid {

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  IpAddress address;
  address.version = text.find(':') == std::string::npos ? 4 : 6;
  if (inet_pton(address.family(), text.c_str(), address.bytes.data()) != 1) return std::nullopt;
  return address;
}

IpAddress IpAddress::of(const sockaddr* address) {
  IpAddress ip;
  if (address != nullptr && address->sa_family == AF_INET) {
    ip.version = 4;
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    ip.version = 6;
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  }
  return ip;
}

bool IpAddress::isLinkLocal() const {
  return version == 4 ? bytes[0] == 169 && bytes[1] == 254 : bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool IpAddress::isLoopback() const {
  return version == 4 ? bytes[0] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, 16) == 0;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(family(), bytes.data(), buffer.data(), buffer.size());
  return buffer.data();
}

std::optional<Subnet> Subnet::parse(const std::string& text) {
  const size_t slash = text.find('/');
  const auto address = IpAddress::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  const int64_t prefix =
      slash == std::string::npos ? address->bits() : parseInteger(text.substr(slash + 1)).value_or(-1);
  if (prefix < 0 || prefix > address->bits()) return std::nullopt;
  return Subnet{*address, static_cast<int>(prefix)};
}

bool Subnet::contains(const IpAddress& other) const {
  const int whole = prefix / 8;
  if (other.version != address.version || std::memcmp(other.bytes.data(), address.bytes.data(), whole) != 0) {
    return false;
  }
  return prefix % 8 == 0 || (other.bytes[whole] ^ address.bytes[whole]) >> (8 - prefix % 8) == 0;
}

Endpoint Endpoint::of(const sockaddr_storage& address) {
  sockaddr_in6 either{};  // both families keep the port in the same place
  std::memcpy(&either, &address, sizeof either);
  return {IpAddress::of(reinterpret_cast<const sockaddr*>(&address)), ntohs(either.sin6_port)};
}

socklen_t Endpoint::toSockaddr(sockaddr_storage& out, unsigned scope) const {
  if (address.version == 6) {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&v6.sin6_addr, address.bytes.data(), sizeof v6.sin6_addr);
    if (address.isLinkLocal()) v6.sin6_scope_id = scope;
    std::memcpy(&out, &v6, sizeof v6);
    return sizeof v6;
  }
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  std::memcpy(&v4.sin_addr, address.bytes.data(), sizeof v4.sin_addr);
  std::memcpy(&out, &v4, sizeof v4);
  return sizeof v4;
}

std::string Endpoint::text() const {
  return format(address.version == 6 ? "[%s]:%u" : "%s:%u", address.text().c_str(), port);
}

std::optional<HostAndPort> HostAndPort::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  const int64_t port = parseInteger(text.substr(colon + 1)).value_or(-1);
  std::string host = lowerCase(text.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool named =
      !host.empty() && host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
  if (port < 0 || port > UINT16_MAX || !(bracketed ? IpAddress::parse(host).has_value() : named))
    return std::nullopt;
  return HostAndPort{host, static_cast<uint16_t>(port)};
}

std::string HostAndPort::text() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

}  // namespace braid
