#include "net_erdma/erdma_transport.h"

#include "net_erdma/cm_connector.h"
#include "net_erdma/machine.h"
#include "net_ib/verbs/direct_connector.h"
#include "net_ib/verbs/verbs_rail.h"
#include "plugin/base/os/pci_layout.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::erdma {
namespace {

// One queue pair does not fill the link.
constexpr int kQueuePairs = 4;

#if defined(__aarch64__)
constexpr bool kMayBeGrace = true;
#else
constexpr bool kMayBeGrace = false;
#endif

std::string interfaceFile(const std::string& interface, const char* file) {
  return readSmallFile(verbs::sysfsRoot() + "/class/net/" + interface + "/" + file);
}

std::optional<IpAddress> addressOf(const Interface& interface) {
  for (const int version : {4, 6}) {
    for (const Subnet& subnet : interface.addresses) {
      if (subnet.address.version == version && !subnet.address.isLinkLocal()) return subnet.address;
    }
  }
  return std::nullopt;
}

// The RDMA function and its Ethernet interface are two PCI devices that share only their MAC. In iWARP the
// GID is that MAC. In the other modes the kernel has done the pairing, and the GID is its address.
Result<const Interface*> pairedInterface(const Host& host, const verbs::Port& port) {
  const uint8_t* raw = port.gid.value.raw;
  const std::string mac =
      format("%02x:%02x:%02x:%02x:%02x:%02x", raw[0], raw[1], raw[2], raw[3], raw[4], raw[5]);
  for (const Interface& interface : host.allInterfaces) {
    const bool paired =
        port.device->isIwarp()
            ? addressOf(interface) && interfaceFile(interface.name, "address") == mac
            : interface.name == port.gid.interface ||
                  std::ranges::count(interface.addresses, port.gid.address(), &Subnet::address) != 0;
    if (paired) return &interface;
  }
  return Status(Blame::kSystem,
                "no interface in this network namespace has " +
                    (port.device->isIwarp() ? "an IP address and its MAC, " + mac : "its GID's address") +
                    "; configure the interface, or give the container the host's network");
}

// Empty with the mainline driver, which has neither compat mode nor peer memory.
std::string compatModeParameter() {
  return readSmallFile(verbs::sysfsRoot() + "/module/erdma/parameters/compat_mode");
}

bool isErdma(const verbs::Device& device) { return verbs::isErdmaFunction(device.sysfs() + "/device"); }

const char* fabricOf(const verbs::Device& device) {
  if (device.isIwarp()) return "iWARP";
  return isErdma(device) && compatModeParameter() == "Y" ? "compat" : "RoCE";
}

// Packets land in any order, and Alibaba vouches for LL128 at two MTUs only. Left to itself, NCCL picks LL128
// only with GPU-direct through PCIe switches alone, or with Grace. A graph file tells it the path outright.
verbs::RailPlan::Ll128Guard guardFor(const verbs::Device& device, const std::string& mtu,
                                     const Settings& settings) {
  using Guard = verbs::RailPlan::Ll128Guard;
  if (mtu == "8500" || mtu == "1400" || settings.ll128Excluded) return Guard::kNone;
  const bool stages = settings.ll128Forced || settings.hasGraphFile || kMayBeGrace;
  if (!stages && PciLayout(settings.hasTopologyFile, verbs::sysfsRoot())
                     .isFarFromGpus(pciPathOf(device.sysfs() + "/device")))
    return Guard::kNone;
  if (!stages && !device.hasPeerMemory() && !device.hasDmaBuf()) return Guard::kNone;
  static std::atomic_flag warned;
  if (!warned.test_and_set()) {
    log::warn(format(
        "%s has %s, at which eRDMA can corrupt LL128, so Braid %suses no "
        "GPU-direct. For full speed set the MTU to 8500 or 1400, or set NCCL_PROTO=^LL128",
        device.name().c_str(), mtu.empty() ? "an MTU that cannot be seen from here" : ("MTU " + mtu).c_str(),
        stages ? "copies what it receives and " : ""));
  }
  return stages ? Guard::kStaging : Guard::kHostMemory;
}

Result<std::unique_ptr<Rail>> makeRail(const Host& host, verbs::Port port) {
  if (port.isInfiniBand())
    return Status(Blame::kUsage, "it is InfiniBand, which needs NCCL_BRAID_TRANSPORT=ib");
  const bool iwarp = port.device->isIwarp();
  // Only rdma_cm needs the interface, which a pod may lack.
  auto paired = pairedInterface(host, port);
  if (iwarp) BRAID_TRY(paired.status());
  const Interface interface = paired.ok() ? **paired : Interface();
  const IpAddress address = iwarp ? addressOf(interface).value_or(IpAddress()) : port.gid.address();
  verbs::RailPlan plan{
      .transportName = "erdma",
      .fabric = fabricOf(*port.device),
      .connectors =
          iwarp ? cmConnectors(port, address, host.settings) : verbs::directConnectors(port, host.settings),
      .interface = interface.name,
      .path = (iwarp ? "" : format("GID %d ", port.gid.index)) + address.text() +
              (paired.ok() ? " on " + interface.name : ""),
      // The port claims 100 Gb/s on every instance type.
      .speedMbps = instanceMbps(verbs::sysfsRoot(), host.settings.instance).value_or(port.speedMbps()),
      .queuePairs = kQueuePairs,
      .splitsMessages = true,
      // Whether eRDMA's sends do is not known, in any mode.
      .completesEarly = iwarp || isErdma(*port.device),
      .ll128Guard =
          guardFor(*port.device, paired.ok() ? interfaceFile(interface.name, "mtu") : "", host.settings),
      .driverHasPeerMemory = !isErdma(*port.device) || !compatModeParameter().empty()};
  return verbs::makeRail(host, std::move(port), std::move(plan));
}

}  // namespace

Result<Rails> discover(const Host& host) {
  const bool named = host.settings.transport == "erdma";
  bool listed = false;
  auto rails = verbs::findRails(
      host, {.objection =
                 [&](const ibv_device& device) {
                   listed |= verbs::isErdma(device);
                   return named || verbs::isErdma(device) ? "" : "is not eRDMA";
                 },
             .contextOf =
                 [](const ibv_device& device) {
                   return device.transport_type == IBV_TRANSPORT_IWARP ? cmContextOf(device)
                                                                       : Result<ibv_context*>(nullptr);
                 },
             .makeRail = [&](verbs::Port port) { return makeRail(host, std::move(port)); }});
  if (rails.ok() || listed || host.settings.ibDisabled == 1) return rails;

  const std::vector<std::string> functions = erdmaFunctions(verbs::sysfsRoot());
  if (functions.empty()) return rails;
  return Status(Blame::kSystem,
                "PCI has eRDMA at " + join(functions, ", ") + " but verbs does not (" +
                    rails.status().message() +
                    "). Install the erdma provider (a recent rdma-core, or Alibaba's eRDMA packages) and "
                    "kernel driver, and give a container /dev/infiniband");
}

}  // namespace braid::erdma
