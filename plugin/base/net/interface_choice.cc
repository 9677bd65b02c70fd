#include "plugin/base/net/interface_choice.h"

#include <algorithm>
#include <initializer_list>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

constexpr const char* kOnlyLinkLocal = "it has only a link-local address";

// How likely an interface is to reach the job's other hosts, best first. Only the best tier found is used.
enum class Tier {
  kInfiniBand,
  kBootstrapSubnet,
  kNic,
  kPodVeth,
  kTunnel,
  kDummy,
  kLinkLocal,
  kLoopback,
  kDeadEnd
};

const char* wordsFor(Tier tier) {
  constexpr const char* kWords[] = {"IP over InfiniBand",
                                    "in the subnet of NCCL_COMM_ID",
                                    "a NIC",
                                    "a veth",
                                    "a tunnel or overlay",
                                    "a dummy device",
                                    "only link-local",
                                    "the loopback",
                                    "a dead end"};
  return kWords[static_cast<size_t>(tier)];
}

bool isKind(const Interface& interface, std::initializer_list<std::string_view> kinds) {
  return std::ranges::count(kinds, interface.kind) != 0;
}

bool isNic(const Interface& interface) {
  return isKind(interface, {"", "bond", "team", "vlan", "macvlan", "ipvlan", "ipoib", "dsa"});
}

bool isLinkLocalOnly(const Interface& interface) {
  return std::ranges::all_of(interface.addresses,
                             [](const Subnet& subnet) { return subnet.address.isLinkLocal(); });
}

bool isDeadEnd(const Interface& interface, const std::vector<Interface>& all) {
  if (interface.name.starts_with("docker") || interface.name.starts_with("virbr"))
    return !interface.hasGateway;
  if (interface.hasGateway || !isKind(interface, {"bridge"})) return false;
  return std::ranges::none_of(
      all, [&](const Interface& port) { return port.master == interface.index && isNic(port); });
}

Tier tierOf(const Interface& interface, const std::vector<Interface>& all, const Settings& settings) {
  const auto holdsBootstrap = [&](const Subnet& subnet) {
    return subnet.contains(*settings.bootstrapAddress);
  };
  const bool linkLocal = isLinkLocalOnly(interface);
  if (interface.name.starts_with("ib") && !linkLocal) return Tier::kInfiniBand;
  if (settings.bootstrapAddress && std::ranges::any_of(interface.addresses, holdsBootstrap)) {
    return Tier::kBootstrapSubnet;
  }
  if (interface.loopback) return Tier::kLoopback;
  if (linkLocal) return isNic(interface) || isKind(interface, {"veth"}) ? Tier::kLinkLocal : Tier::kDeadEnd;
  // A host whose NICs are unnumbered keeps its routed address on one.
  if (isKind(interface, {"dummy"})) return Tier::kDummy;
  if (isDeadEnd(interface, all)) return Tier::kDeadEnd;
  if (isNic(interface) || isKind(interface, {"bridge", "openvswitch"})) return Tier::kNic;
  return isKind(interface, {"veth", "netkit"}) ? Tier::kPodVeth : Tier::kTunnel;
}

// A veth is a pod's way out if it has the gateway, or if there is no NIC. Otherwise it leads into a pod.
void keepBestTier(std::vector<Interface>& usable, const std::vector<Interface>& all, const Settings& settings,
                  DroppedInterfaces& dropped) {
  const auto tier = [&](const Interface& interface) { return tierOf(interface, all, settings); };
  const bool vethLeadsOut = std::ranges::none_of(usable, [&](const Interface& interface) {
    return tier(interface) == Tier::kNic && interface.hasGateway;
  });
  const Interface leader = *std::ranges::min_element(usable, {}, tier);
  const Tier best = tier(leader);
  std::erase_if(usable, [&](const Interface& interface) {
    const bool wayOut =
        best == Tier::kNic && tier(interface) == Tier::kPodVeth && vethLeadsOut && interface.hasGateway;
    if (tier(interface) == best || wayOut) return false;
    dropped[interface.name] = tier(interface) == Tier::kLinkLocal
                                  ? kOnlyLinkLocal
                                  : format("it is %s, and %s is %s", wordsFor(tier(interface)),
                                           leader.name.c_str(), wordsFor(best));
    return true;
  });
}

// Best first. Which of them reaches a peer is found out by calling it.
std::vector<Subnet> usableAddresses(const Interface& interface, const Settings& settings) {
  std::multimap<std::tuple<bool, bool, int, int>, Subnet> ranked;
  std::map<std::pair<bool, int>, int> seen;
  for (const Subnet& subnet : interface.addresses) {
    const IpAddress& address = subnet.address;
    if (settings.ipVersion.value_or(address.version) != address.version ||
        !settings.interfaces.admits(interface.name, address)) {
      continue;
    }
    const bool holdsBootstrap = settings.bootstrapAddress && subnet.contains(*settings.bootstrapAddress);
    const bool linkLocal = address.isLinkLocal();
    ranked.emplace(
        std::tuple(!holdsBootstrap, linkLocal, seen[{linkLocal, address.version}]++, address.version),
        subnet);
  }
  std::vector<Subnet> usable;
  for (const auto& [rank, subnet] : ranked) {
    // Every interface has one of these, which is seldom meant for traffic.
    const bool isAutomatic = subnet.address.version == 6 && subnet.address.isLinkLocal();
    if (usable.size() < kMaxAddresses &&
        (usable.empty() || !isAutomatic || settings.interfaces.names(interface.name)))
      usable.push_back(subnet);
  }
  return usable;
}

std::string whyNoAddress(const Interface& interface, const Settings& settings) {
  if (interface.addresses.empty()) return "it has no address";
  std::vector<Subnet> left = interface.addresses;
  std::erase_if(left, [&](const Subnet& subnet) {
    return !settings.interfaces.admits(interface.name, subnet.address);
  });
  if (left.empty()) return "it is left out by " + settings.interfacesOrigin;
  return format("NCCL_SOCKET_FAMILY allows only IPv%d", settings.ipVersion.value_or(0));
}

Status noInterface(const std::vector<Interface>& all, const Settings& settings) {
  std::vector<std::string> present;
  for (const Interface& interface : all) {
    std::vector<std::string> facts;
    for (const Subnet& subnet : interface.addresses)
      facts.push_back(format("%s/%d", subnet.address.text().c_str(), subnet.prefix));
    if (facts.empty()) continue;
    if (!interface.running) facts.emplace_back("down");
    present.push_back(interface.name + " (" + join(facts, ", ") + ")");
  }
  std::string message = "no running network interface has a usable address";
  if (!settings.interfaces.empty()) message += " and matches " + settings.interfacesOrigin;
  if (settings.ipVersion) message += format(" (NCCL_SOCKET_FAMILY allows only IPv%d)", *settings.ipVersion);
  return {Blame::kUsage, message + "; this host has " + (present.empty() ? "none" : join(present, ", "))};
}

}  // namespace

Result<std::vector<Interface>> chooseInterfaces(const std::vector<Interface>& all, const Settings& settings,
                                                DroppedInterfaces* dropped) {
  DroppedInterfaces unasked;
  DroppedInterfaces& reasons = dropped != nullptr ? *dropped : unasked;
  std::vector<Interface> usable;
  for (const Interface& interface : all) {
    std::vector<Subnet> addresses = usableAddresses(interface, settings);
    if (interface.running && !addresses.empty()) {
      usable.emplace_back(interface).addresses = std::move(addresses);
    } else {
      reasons[interface.name] = interface.running ? whyNoAddress(interface, settings) : "it is down";
    }
  }
  // Naming an interface that has only an IPv6 link-local address is meant; a prefix that matches it is not.
  const auto isUnconfigured = [&](const Interface& interface) {
    return isLinkLocalOnly(interface) && interface.addresses[0].address.version == 6 &&
           !settings.interfaces.names(interface.name);
  };
  if (settings.interfaces.selects() && !std::ranges::all_of(usable, isUnconfigured)) {
    for (const Interface& interface : usable) {
      if (isUnconfigured(interface)) reasons[interface.name] = kOnlyLinkLocal;
    }
    std::erase_if(usable, isUnconfigured);
  }
  if (usable.empty()) return noInterface(all, settings);

  if (!settings.interfaces.selects()) keepBestTier(usable, all, settings, reasons);
  for (; usable.size() > kMaxInterfaces; usable.pop_back())
    reasons[usable.back().name] = format("at most %zu are used", kMaxInterfaces);
  return usable;
}

}  // namespace braid
