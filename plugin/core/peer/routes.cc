#include "plugin/core/peer/routes.h"

#include <map>

namespace braid {
namespace {

Route boundRoute(const Interface& from, const Subnet& subnet, const ListenAddress& listenAddress) {
  return {
      {subnet.address, from.index, from.name},
      {listenAddress.address, listenAddress.boundPort != 0 ? listenAddress.boundPort : listenAddress.port}};
}

std::optional<Route> routeWithinSubnet(const Interface& from, const ListenAddress& listenAddress) {
  for (const Subnet& subnet : from.addresses) {
    if (from.leadsOut() && subnet.contains(listenAddress.address))
      return boundRoute(from, subnet, listenAddress);
  }
  return std::nullopt;
}

bool isOwnAddress(const Host& host, const IpAddress& address) {
  return std::ranges::any_of(host.allInterfaces, [&](const Interface& interface) {
    return std::ranges::count(interface.addresses, address, &Subnet::address) != 0;
  });
}

}  // namespace

std::string Route::text() const {
  return destination.text() + " from " + (bound() ? source.device : "any interface");
}

std::vector<Route> planRoutes(const Host& host, size_t interface,
                              std::span<const ListenAddress> listenAddresses) {
  enum Rank { kLocal, kPaired, kRouted, kUnbound, kOtherPaired, kOtherUnbound, kLinkLocal };
  const Interface& own = host.interfaces[interface];
  std::multimap<Rank, Route> ranked;
  for (const ListenAddress& listenAddress : listenAddresses) {
    if (listenAddress.address.version == 0) continue;
    const bool chosen = listenAddress.chosen != 0;
    const Route anyWay{{.interfaceIndex = own.index}, {listenAddress.address, listenAddress.port}};
    // Traffic within the host crosses no NIC. A further address that both hosts have leads nowhere.
    if (listenAddress.address.isLoopback() || isOwnAddress(host, listenAddress.address)) {
      if (chosen && (listenAddress.address.isLoopback() || isOwnAddress(host, listenAddresses[0].address)))
        ranked.emplace(kLocal, anyWay);
      continue;
    }
    // All links have the same link-local subnet, so sharing it shows nothing.
    if (listenAddress.address.isLinkLocal() && !listenAddresses[0].address.isLinkLocal()) {
      if (const auto pair = routeWithinSubnet(own, listenAddress)) ranked.emplace(kLinkLocal, *pair);
      continue;
    }
    ranked.emplace(chosen ? kUnbound : kOtherUnbound, anyWay);

    std::optional<Route> pair = routeWithinSubnet(own, listenAddress);
    for (const Interface& other : host.interfaces) {
      if (!pair) pair = routeWithinSubnet(other, listenAddress);
    }
    if (pair) ranked.emplace(chosen ? kPaired : kOtherPaired, *pair);
    if (pair || !chosen || !own.leadsOut()) continue;
    const auto source = std::ranges::find_if(own.addresses, [&](const Subnet& subnet) {
      return subnet.address.version == listenAddress.address.version && !subnet.address.isLinkLocal();
    });
    if (source != own.addresses.end()) ranked.emplace(kRouted, boundRoute(own, *source, listenAddress));
  }
  std::vector<Route> routes;
  routes.reserve(ranked.size());
  for (const auto& [rank, route] : ranked) routes.push_back(route);
  return routes;
}

}  // namespace braid
