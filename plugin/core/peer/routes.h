#pragma once

#include <vector>

#include "plugin/base/net/tcp.h"
#include "plugin/core/wire/hello.h"

namespace braid {

// One way to reach a peer.
struct Route {
  tcp::Source source;
  Endpoint destination;

  bool bound() const { return source.address.version != 0; }
  std::string text() const;

  bool operator==(const Route& other) const {
    return source.address == other.source.address && source.device == other.source.device &&
           destination.address == other.destination.address && destination.port == other.destination.port;
  }
};

// The ways to a peer's listen addresses from the interface with this index in `host`, best first. To the
// peer's chosen NIC: from a NIC in its subnet, from our chosen NIC, and unbound. Only then to its other NICs.
std::vector<Route> planRoutes(const Host& host, size_t interface,
                              std::span<const ListenAddress> listenAddresses);

}  // namespace braid
