#include "plugin/core/connect/listen_sockets.h"

#include "plugin/base/util/log.h"

namespace braid {

Result<std::array<ListenAddress, 4>> ListenSockets::describe(size_t interface) {
  const bool first = entries_.empty();
  if (std::ranges::count(entries_, interface, &Entry::interface) == 0) BRAID_TRY(openOn(interface));
  for (size_t other = 0; first && other < host_.interfaces.size(); ++other) {
    if (other != interface) (void)openOn(other);  // tried again, and reported, when NCCL asks for it
  }

  std::array<ListenAddress, 4> listenAddresses{};
  size_t count = 0;
  const auto add = [&](auto wanted) {
    for (const Entry& entry : entries_) {
      if (count == listenAddresses.size() || !wanted(entry)) continue;
      listenAddresses[count] = entry.listenAddress;
      listenAddresses[count++].chosen = entry.interface == interface ? 1 : 0;
    }
  };
  // The chosen NIC's further addresses leave room for one of another NIC, and its last resort comes last.
  const auto isLastResort = [&](const Entry& entry) {
    const IpAddress& address = entry.listenAddress.address;
    return address.version == 6 && address.isLinkLocal() &&
           host_.interfaces[entry.interface].addresses[0].address != address;
  };
  const size_t maxChosen = listenAddresses.size() - (host_.interfaces.size() > 1 ? 1 : 0);
  add([&](const Entry& entry) {
    return entry.interface == interface && !isLastResort(entry) && count < maxChosen;
  });
  for (const int version : {4, 6}) {
    add([&](const Entry& entry) {
      return entry.interface != interface && entry.listenAddress.address.version == version &&
             !isLastResort(entry);
    });
  }
  add([&](const Entry& entry) { return entry.interface == interface && isLastResort(entry); });
  return listenAddresses;
}

Result<std::vector<RailList::Entry>> ListenSockets::list(const Device& device) {
  BRAID_TRY(describe(device.rail().info().interface).status());
  std::vector<RailList::Entry> rails;
  for (const WatchedRail* watched : device.rails) {
    const RailInfo& info = watched->rail().info();
    RailList::Entry& rail = rails.emplace_back(RailList::Entry{info.fabric, watched->id()});
    if (info.subnet) rail.address = info.subnet->address;
    size_t count = 0;
    for (const Entry& entry : entries_) {
      if (entry.interface != info.interface || count == rail.listenAddresses.size()) continue;
      rail.listenAddresses[count] = entry.listenAddress;
      rail.listenAddresses[count++].chosen = 1;
    }
  }
  return rails;
}

// Succeeds if one of the interface's addresses works.
Status ListenSockets::openOn(size_t interface) {
  const Interface& nic = host_.interfaces[interface];
  const tcp::Options options = tcp::Options::from(host_.settings);
  const size_t before = entries_.size();
  Status firstFailure;
  for (const Subnet& subnet : nic.addresses) {
    auto open = tcp::listen({subnet.address, nic.index}, host_.settings.portRange, options);
    if (!open.ok()) {
      if (firstFailure.ok()) firstFailure = open.status();
      continue;
    }
    ListenAddress listenAddress{.address = subnet.address, .port = open->port};
    sockets_.push_back(std::move(open->socket));

    // Without this, answers leave by whichever NIC the routes prefer, which a VPC may drop as spoofed.
    if (host_.multiHomed && nic.leadsOut()) {
      if (auto bound = tcp::listen({subnet.address, nic.index, nic.name}, host_.settings.portRange, options);
          bound.ok()) {
        listenAddress.boundPort = bound->port;
        sockets_.push_back(std::move(bound->socket));
      }
    }
    interfaces_.resize(sockets_.size(), interface);
    entries_.push_back({interface, listenAddress});
    log::detail("listening on " + Endpoint{listenAddress.address, listenAddress.port}.text() +
                (listenAddress.boundPort == 0 ? "" : " and port " + std::to_string(listenAddress.boundPort)));
  }
  return entries_.size() > before ? Status() : firstFailure;
}

}  // namespace braid
