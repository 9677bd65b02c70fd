#include "plugin/env/bootstrap_interface.h"

#include <algorithm>

#include "plugin/base/net/interface_choice.h"
#include "plugin/base/util/text.h"

namespace braid::env {
namespace {

// NCCL takes "ib" names first, and within a class IPv4 first. It turns to "docker" and "lo" only if there is
// nothing else, and then no name would help.
const Interface* choiceOfNccl(const std::vector<Interface>& all, const Settings& settings) {
  for (const char* prefix : {"ib", ""}) {
    for (const int version : {4, 6}) {
      const auto isOfVersion = [&](const Subnet& subnet) { return subnet.address.version == version; };
      const auto found = std::ranges::find_if(all, [&](const Interface& interface) {
        return interface.running && interface.name.starts_with(prefix) &&
               !interface.name.starts_with("docker") && !interface.name.starts_with("lo") &&
               std::ranges::any_of(interface.addresses, isOfVersion);
      });
      if (found != all.end() && settings.ipVersion.value_or(version) == version) return &*found;
    }
  }
  return nullptr;
}

// With NCCL_COMM_ID the bootstrap goes by that address.
bool userHasChosen(const Environment& environment) {
  return std::ranges::any_of(std::array{"NCCL_SOCKET_IFNAME", "NCCL_COMM_ID"}, [&](const char* name) {
    return environment.contains(name) && !environment.at(name).empty();
  });
}

}  // namespace

std::optional<BootstrapFix> fixForBootstrap(const std::vector<Interface>& all,
                                            const Environment& environment) {
  auto settings = parseSettings(environment);
  if (!settings.ok() || userHasChosen(environment)) return std::nullopt;
  const Interface* taken = choiceOfNccl(all, *settings);
  auto chosen = chooseInterfaces(all, *settings);
  if (taken == nullptr || !chosen.ok() || chosen->front().loopback) return std::nullopt;

  std::vector<std::string> names;
  for (const Interface& interface : *chosen) names.push_back(interface.name);
  if (std::ranges::count(names, taken->name) != 0) return std::nullopt;

  // That NCCL_BRAID_IFNAME keeps data off a NIC says nothing against a bootstrap there.
  settings->interfaces = {};
  DroppedInterfaces dropped;
  if (!chooseInterfaces(all, *settings, &dropped).ok() || !dropped.contains(taken->name)) return std::nullopt;
  return BootstrapFix{taken->name, dropped.at(taken->name), "=" + join(names, ",")};
}

}  // namespace braid::env
