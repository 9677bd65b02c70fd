#include <nlohmann/json.hpp>

#include "tools/doctor/report.h"

namespace braid::doctor {

NLOHMANN_JSON_SERIALIZE_ENUM(Severity, {{Severity::kError, "error"},
                                        {Severity::kWarning, "warning"},
                                        {Severity::kNote, "note"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, severity, id, message, fix, unconfirmed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InstanceFacts, alibaba, type, cpus, gpus, gpu, erdma)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NcclFacts, path, version, net, tuner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginFacts, path, version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TunerFacts, profile, summary, digest, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GidFacts, index, address, roce, interface, kept, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicFacts, name, rdma, kept, reason, addresses, gids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RailFacts, name, transport, fabric, summary, mbps, gdr, fallback, selector)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LimitFacts, memlock, descriptors, ports, ephemeral)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LibraryFacts, name, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariableFacts, name, value, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkFacts, transport, local, remote, state, latency, gbps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Checkup, host, instance, nccl, plugin, transport, devices, tuner, nics,
                                   rails, limits, libraries, variables, peer, links, findings)

std::string formatJson(const Checkup& checkup) {
  nlohmann::json json = checkup;
  json["version"] = kFormatVersion;
  json["errors"] = checkup.count(Severity::kError);
  json["warnings"] = checkup.count(Severity::kWarning);
  return json.dump(2, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

Checkup parseJson(const std::string& text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("version") == kFormatVersion) return json.get<Checkup>();
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): it has the same cure
  }
  throw std::runtime_error("the other end is not this version of `braid doctor`; run the same on both hosts");
}

}  // namespace braid::doctor
