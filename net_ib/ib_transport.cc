#include "net_ib/ib_transport.h"

#include "net_ib/verbs/direct_connector.h"
#include "net_ib/verbs/verbs_rail.h"
#include "plugin/base/text.h"

namespace braid::ib {
namespace {

// Each queue pair takes one path through the switches; a second gives a choice when one is congested.
constexpr int kQueuePairs = 2;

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
                       .queuePairs = kQueuePairs,
                       .splitsMessages = false,
                       .adaptiveRouting = infiniBand};
  return verbs::makeRail(host, std::move(port), std::move(plan));
}

}  // namespace

Result<Rails> discover(const Host& host) {
  return verbs::findRails(host, {.objection = objection, .makeRail = [&](verbs::Port port) {
                                   return makeRail(host, std::move(port));
                                 }});
}

}  // namespace braid::ib
