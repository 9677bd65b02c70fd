// The keys of a checkup in JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/doctor/checkup.h"

namespace braid::doctor {

NLOHMANN_JSON_SERIALIZE_ENUM(Severity, {{Severity::kError, "error"},
                                        {Severity::kWarning, "warning"},
                                        {Severity::kNote, "note"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, severity, id, message, fix, unconfirmed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InstanceFacts, alibaba, type, cpus, gpus, gpu, erdma)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NcclFacts, path, version, net, tuner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginFacts, path, version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TunerFacts, profile, summary, digest, settings, figures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GidFacts, index, address, roce, interface, kept, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicFacts, name, rdma, kept, reason, addresses, gids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RailFacts, name, transport, fabric, summary, mbps, gdr, fallback, selector,
                                   mtu, rated)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LimitFacts, memlock, descriptors, ports, ephemeral)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LibraryFacts, name, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariableFacts, name, value, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkFacts, transport, local, remote, state, latency, gbps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Checkup, host, instance, nccl, plugin, transport, devices, tuner, nics,
                                   rails, limits, libraries, variables, peer, links, findings)

// In ASCII, whatever bytes the host's names hold.
inline std::string jsonText(const nlohmann::json& json) {
  return json.dump(2, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace braid::doctor
