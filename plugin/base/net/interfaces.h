// The host's network interfaces, as the kernel describes them.
#pragma once

#include <string>
#include <vector>

#include "plugin/base/net/address.h"
#include "plugin/base/util/status.h"

namespace braid {

struct Interface {
  std::string name;
  unsigned index = 0;
  std::string kind;     // "veth", "bridge", "vlan" and so on; empty for hardware
  unsigned master = 0;  // the bridge or bond that it is a port of
  bool running = false;
  bool loopback = false;
  bool hasGateway = false;  // some route leads through it to a router
  std::vector<Subnet> addresses;
  int speedMbps = 0;    // 0 if unknown
  std::string pciPath;  // empty if it is no PCI device

  // False for one that only holds addresses. A socket that is bound to it reaches no other host.
  bool leadsOut() const { return !loopback && kind != "dummy"; }
};

// Every interface of this network namespace, with or without addresses, in the kernel's order.
Result<std::vector<Interface>> discoverInterfaces();

// False once it is switched off, has lost its carrier, or is gone.
bool hasLink(const std::string& interface);

// The PCI function that a sysfs device is, or hangs from as virtio devices do; empty if there is none.
std::string pciPathOf(const std::string& sysfsDevice);

}  // namespace braid
