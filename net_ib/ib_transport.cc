#include "net_ib/ib_transport.h"

#include "net_ib/verbs/direct_connector.h"
#include "net_ib/verbs/verbs_rail.h"
#include "plugin/base/util/text.h"

namespace braid::ib {
namespace {

std::string objection(const ibv_device& device) {
  // eRDMA can pass for RoCE, but places data out of order.
  if (verbs::isErdma(device)) return "is eRDMA, which needs NCCL_BRAID_TRANSPORT=erdma";
  if (device.transport_type == IBV_TRANSPORT_IWARP) return "is iWARP, which needs NCCL_BRAID_TRANSPORT=erdma";
  return device.transport_type == IBV_TRANSPORT_IB ? "" : "is neither InfiniBand nor RoCE";
}

std::unique_ptr<Rail> makeRail(const Host& host, verbs::Port port) {
  const bool infiniBand = port.isInfiniBand();
  verbs::RailPlan plan{.transportName = "ib",
                       .fabric = infiniBand ? "IB" : "RoCE",
                       .connectors = verbs::directConnectors(port, host.settings),
                       .interface = port.gid.interface,
                       .path = infiniBand
                                   ? format("LID %u", port.attributes.lid)
                                   : format("GID %d %s", port.gid.index, port.gid.address().text().c_str()),
                       .speedMbps = port.speedMbps(),
                       .queuePairs = 1,
                       .splitsMessages = false,
                       .adaptiveRouting = infiniBand};
  return verbs::makeRail(host, std::move(port), std::move(plan));
}

}  // namespace

Result<Rails> discover(const Host& host) {
  bool listed = false;
  auto rails = verbs::findRails(
      host, {.objection = [&](const ibv_device& device) { return listed = true, objection(device); },
             .makeRail = [&](verbs::Port port) { return makeRail(host, std::move(port)); }});
  if (rails.ok() || listed || host.settings.ibDisabled == 1) return rails;

  const std::string folder = verbs::sysfsRoot() + "/class/infiniband/";
  std::vector<std::string> adapters = entriesOf(folder);
  std::erase_if(adapters,
                [&](const std::string& name) { return verbs::isErdmaFunction(folder + name + "/device"); });
  if (adapters.empty()) return rails;
  return Status(
      Blame::kSystem,
      "the kernel has " + join(adapters, ", ") + " but verbs does not (" + rails.status().message() +
          "). Install the adapter's provider and give a container /dev/infiniband, or set NCCL_IB_DISABLE=1");
}

}  // namespace braid::ib
