#include "plugin/env/defaults.h"

#include "plugin/base/util/text.h"
#include "plugin/env/bootstrap_interface.h"
#include "tuner/profile.h"

namespace braid::env {
namespace {

std::string valueIn(const Environment& environment, const std::string& name) {
  return environment.contains(name) ? environment.at(name) : "";
}

// A wrong NCCL_BRAID_INSTANCE is for the tuner to report.
std::string instanceType(const Environment& environment, const std::string& sysfs) {
  const std::string named(trim(valueIn(environment, "NCCL_BRAID_INSTANCE")));
  if (named.empty()) return tuner::detectProfile(sysfs).value_or(tuner::Profile()).name;
  auto profile = tuner::findProfile(named);
  return profile.ok() ? profile->name : "";
}

// SYS also turns GPU-direct on across sockets, which can be slower. Alibaba measured a gain on ebmgn9gc, and
// ebmgn9ge cannot be told from it.
bool gainsFromDistantGpuDirect(const std::string& type) {
  return type.starts_with("ecs.ebmgn9gc.") || type.starts_with("ecs.ebmgn9ge.");
}

std::vector<Default> unlessSet(std::vector<Default> defaults, const Environment& environment) {
  std::erase_if(defaults, [&](const Default& each) { return !valueIn(environment, each.name).empty(); });
  return defaults;
}

}  // namespace

std::optional<std::string> otherNetworkIn(const Environment& environment) {
  for (const std::string name : {"NCCL_NET_PLUGIN", "NCCL_NET"}) {
    const std::string value = valueIn(environment, name);
    if (!value.empty() && lowerCase(value).find("braid") == std::string::npos)
      return format("%s=%s", name.c_str(), printable(value).c_str());
  }
  return std::nullopt;
}

std::vector<Default> defaultsForHost(const Environment& environment, const std::string& sysfs) {
  std::vector<Default> defaults;
  auto interfaces = discoverInterfaces();
  if (const auto fix = interfaces.ok() ? fixForBootstrap(*interfaces, environment) : std::nullopt)
    defaults.push_back({"NCCL_SOCKET_IFNAME", fix->list, "NCCL would bootstrap over " + fix->deadEnd});
  if (const std::string type = instanceType(environment, sysfs); gainsFromDistantGpuDirect(type))
    defaults.push_back({"NCCL_NET_GDR_LEVEL", "SYS", "for " + type});
  return unlessSet(std::move(defaults), environment);
}

std::vector<Default> allDefaults(const Environment& environment, const std::string& sysfs) {
  // Without NCCL_NET, a host on which Braid cannot start would take another network than its peers.
  std::vector<Default> defaults =
      unlessSet({{"NCCL_NET_PLUGIN", "braid"}, {"NCCL_NET", "Braid"}}, environment);
  for (Default& each : defaultsForHost(environment, sysfs)) defaults.push_back(std::move(each));
  return defaults;
}

}  // namespace braid::env
