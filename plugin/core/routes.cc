#include "plugin/core/routes.h"

namespace braid {
namespace {

Route boundRoute(const Interface& from, const Subnet& subnet, const Door& door) {
  return {{subnet.address, from.index, from.name},
          {door.address, door.boundPort != 0 ? door.boundPort : door.port}};
}

std::optional<Route> routeWithinSubnet(const Interface& from, const Door& door) {
  for (const Subnet& subnet : from.addresses) {
    if (subnet.contains(door.address)) return boundRoute(from, subnet, door);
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

std::vector<Route> planRoutes(const Host& host, size_t interface, std::span<const Door> doors) {
  const Interface& own = host.interfaces[interface];
  std::vector<Route> local;
  std::vector<Route> paired;
  std::vector<Route> routed;
  std::vector<Route> unbound;
  for (const Door& door : doors) {
    if (door.address.version == 0) continue;
    const Route anyWay{{.interfaceIndex = own.index}, {door.address, door.port}};
    // Traffic within the host crosses no NIC. Another NIC's address that both hosts have leads nowhere.
    if (door.address.isLoopback() || isOwnAddress(host, door.address)) {
      if (door.chosen != 0) local.push_back(anyWay);
      continue;
    }
    unbound.push_back(anyWay);

    std::optional<Route> pair = routeWithinSubnet(own, door);
    for (const Interface& other : host.interfaces) {
      if (!pair) pair = routeWithinSubnet(other, door);
    }
    if (pair) paired.push_back(*pair);
    if (pair || door.chosen == 0 || own.loopback) continue;
    for (const Subnet& subnet : own.addresses) {
      if (subnet.address.version == door.address.version) routed.push_back(boundRoute(own, subnet, door));
    }
  }
  for (const std::vector<Route>* routes : {&paired, &routed, &unbound})
    local.insert(local.end(), routes->begin(), routes->end());
  return local;
}

}  // namespace braid
