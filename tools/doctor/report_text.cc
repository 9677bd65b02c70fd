#include <fmt/core.h>

#include "plugin/base/util/text.h"
#include "tools/common/byte_size.h"
#include "tools/doctor/page.h"
#include "tools/doctor/report.h"

namespace braid::doctor {
namespace {

std::string orElse(const std::string& text, const char* otherwise) { return text.empty() ? otherwise : text; }

std::string instanceText(const InstanceFacts& instance) {
  std::string text =
      orElse(instance.type, instance.alibaba ? "Alibaba Cloud, of no known type" : "of no known type");
  text += ": " + counted(instance.cpus, "CPU") + ", " + counted(instance.gpus, "GPU");
  if (!instance.gpu.empty()) text += " (" + instance.gpu + ")";
  return instance.erdma == 0 ? text : text + ", " + counted(instance.erdma, "eRDMA device");
}

std::string ncclText(const NcclFacts& nccl) {
  if (nccl.path.empty()) return "not found";
  const char* use = nccl.net
                        ? (nccl.tuner ? "Braid's network and tuner" : "Braid's network, but not its tuner")
                        : (nccl.tuner ? "Braid's tuner, but not its network" : "nothing of Braid");
  return fmt::format("{} at {}; it would use {}", orElse(nccl.version, "an unknown release"), nccl.path, use);
}

std::string limitsText(const LimitFacts& limits) {
  return fmt::format("memlock {}, descriptors {}, Braid's ports {}, ephemeral ports {}",
                     limits.memlock == kUnlimited ? "unlimited" : tools::formatByteSize(limits.memlock),
                     limits.descriptors, orElse(limits.ports, "any"), orElse(limits.ephemeral, "unknown"));
}

void addOverview(const Checkup& checkup, Page& page) {
  page.fact("Host", checkup.host);
  page.fact("Instance", instanceText(checkup.instance));
  page.fact("NCCL", ncclText(checkup.nccl));
  page.fact("Plugin", checkup.plugin.path.empty() ? "not found"
                                                  : orElse(checkup.plugin.version, "an unknown release") +
                                                        " at " + checkup.plugin.path);
  page.fact("Transport", checkup.transport.empty()
                             ? "none: Braid cannot start"
                             : checkup.transport + ", shown to NCCL as " + join(checkup.devices, ", "));
  for (const RailFacts& rail : checkup.rails) page.fact(rail.fallback ? "Fallback" : "Rail", rail.summary);
  page.fact("Tuner", orElse(checkup.tuner.summary, "cannot start"));
  page.fact("Limits", limitsText(checkup.limits));
  for (const LibraryFacts& library : checkup.libraries)
    page.fact("Library", orElse(library.path, (library.name + " is missing").c_str()));
}

void addNics(const Checkup& checkup, Page& page) {
  if (!checkup.nics.empty()) page.heading("NICs");
  const auto verdict = [](const auto& one) { return one.kept ? "kept" : "dropped"; };
  const auto because = [](const auto& one) { return one.reason.empty() ? "" : ": " + one.reason; };
  for (const NicFacts& nic : checkup.nics) {
    const std::string about = nic.rdma ? "RDMA" : join(nic.addresses, ", ");
    page.line("  {:<9}{}{}{}", verdict(nic), nic.name, about.empty() ? "" : " (" + about + ")", because(nic));
    for (const GidFacts& gid : nic.gids) {
      page.line("    {:<9}GID {} ({}{}{}){}", verdict(gid), gid.index, gid.address,
                gid.roce == 0 ? "" : fmt::format(", v{}", gid.roce),
                gid.interface.empty() ? "" : ", " + gid.interface, because(gid));
    }
  }
}

void addLinks(const Checkup& checkup, Page& page) {
  if (!checkup.links.empty()) page.heading("Rails to " + checkup.peer);
  for (const LinkFacts& link : checkup.links) {
    page.line(
        "  {:<9}{} to {} over {}{}", link.state, link.local, link.remote, link.transport,
        link.gbps == 0 ? "" : fmt::format(": {:.2f} Gb/s each way, {:.1f} us", link.gbps, link.latency));
  }
}

}  // namespace

std::string formatText(const Checkup& checkup) {
  Page page;
  addOverview(checkup, page);
  addNics(checkup, page);
  if (!checkup.variables.empty()) page.heading("Variables");
  for (const VariableFacts& variable : checkup.variables)
    page.line("  {}={}  ({})", variable.name, variable.value, variable.origin);
  addLinks(checkup, page);
  addFindings(checkup.findings, page);
  page.heading(formatTally(checkup.findings));
  return page.text();
}

}  // namespace braid::doctor
