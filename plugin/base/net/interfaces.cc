#include "plugin/base/net/interfaces.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "plugin/base/net/netlink.h"
#include "plugin/base/os/fd.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

Subnet subnetOf(const ifaddrs& entry) {
  Subnet subnet{IpAddress::of(entry.ifa_addr)};
  for (uint8_t byte : IpAddress::of(entry.ifa_netmask).bytes) subnet.prefix += std::popcount(byte);
  return subnet;
}

void describeFromSysfs(Interface& interface) {
  const std::string folder = "/sys/class/net/" + interface.name;
  // A process can be in one network namespace and see the sysfs of another.
  if (parseInteger(readSmallFile(folder + "/ifindex")) != interface.index) return;
  const int64_t speed = parseInteger(readSmallFile(folder + "/speed")).value_or(0);
  // A veth claims 10 Gb/s whatever lies behind it.
  if (speed > 0 && speed < INT_MAX && interface.kind != "veth") interface.speedMbps = static_cast<int>(speed);
  interface.pciPath = pciPathOf(folder + "/device");
}

bool isPciAddress(const std::string& name) {
  int length = 0;
  std::sscanf(name.c_str(), "%*x:%*2x:%*2x.%*1x%n", &length);
  return length > 0 && static_cast<size_t>(length) == name.size();
}

}  // namespace

Result<std::vector<Interface>> discoverInterfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return Status::fromErrno("cannot list the network interfaces", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  const std::map<unsigned, LinkFacts> links = linkFacts();

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));  // eth0:1 is eth0's address
    auto interface = std::ranges::find(interfaces, name, &Interface::name);
    if (interface == interfaces.end()) {
      interface = interfaces.insert(interface, {.name = name, .index = if_nametoindex(name.c_str())});
      interface->running = (entry->ifa_flags & IFF_RUNNING) != 0;
      interface->loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    }
    if (const Subnet subnet = subnetOf(*entry); subnet.address.version != 0)
      interface->addresses.push_back(subnet);
  }

  for (Interface& interface : interfaces) {
    if (const auto link = links.find(interface.index); link != links.end()) {
      interface.kind = link->second.kind;
      interface.master = link->second.master;
      interface.hasGateway = link->second.hasGateway;
    }
    if (!interface.addresses.empty()) describeFromSysfs(interface);
  }
  return interfaces;
}

// IFF_RUNNING can lag the carrier by a second, so the driver is asked.
bool hasLink(const std::string& interface) {
  auto socket =
      Fd::open("cannot open a socket", [] { return ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!socket.ok()) return true;
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  ethtool_value carrier{.cmd = ETHTOOL_GLINK};
  request.ifr_data = reinterpret_cast<char*>(&carrier);
  if (ioctl(socket->get(), SIOCETHTOOL, &request) == 0) return carrier.data != 0;
  if (ioctl(socket->get(), SIOCGIFFLAGS, &request) == 0) return (request.ifr_flags & IFF_RUNNING) != 0;
  return errno != ENODEV;
}

std::string pciPathOf(const std::string& sysfsDevice) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(sysfsDevice.c_str(), nullptr), std::free);
  std::string path = resolved ? resolved.get() : "";
  while (!path.empty() && !isPciAddress(path.substr(path.rfind('/') + 1))) path.resize(path.rfind('/'));
  return path;
}

}  // namespace braid
