#include "plugin/core/devices.h"

#include "plugin/base/cores.h"
#include "plugin/base/interface_choice.h"
#include "plugin/base/log.h"
#include "plugin/base/text.h"

namespace braid {

Devices::Devices(std::span<const Transport> transports) {
  failure_ = discoverHost();
  if (failure_.ok()) failure_ = discoverRails(transports);
  if (!failure_.ok()) {
    log::warn("version " BRAID_VERSION " cannot start: " + failure_.message());
    return;
  }
  std::vector<std::string> summaries;
  for (const auto& rail : rails_) summaries.push_back(rail->info().summary);
  log::startUp("version " BRAID_VERSION ", transport " + rails_[0]->info().transportName + ", NICs " +
               join(summaries, ", "));
}

Result<DeviceProperties> Devices::properties(int device) const {
  if (!failure_.ok() && device == 0) return DeviceProperties{"braid-unusable", nullptr, 0, 0, 10000};
  auto found = rail(device);
  BRAID_TRY(found.status());
  const RailInfo& info = (*found)->info();
  return DeviceProperties{info.name.c_str(), info.pciPath.empty() ? nullptr : info.pciPath.c_str(),
                          static_cast<uint64_t>(device), info.port, info.speedMbps};
}

Result<Rail*> Devices::rail(int device) const {
  BRAID_TRY(failure_);
  if (device < 0 || device >= count())
    return Status(Blame::kUsage, format("there is no device %d, only %d in all", device, count()));
  return rails_[device].get();
}

Status Devices::discoverHost() {
  const Environment environment = processEnvironment();
  for (const std::string& warning : unknownSettings(environment)) log::warn(warning);
  auto settings = parseSettings(environment);
  BRAID_TRY(settings.status());
  auto all = discoverInterfaces();
  BRAID_TRY(all.status());
  auto chosen = chooseInterfaces(*all, *settings);
  BRAID_TRY(chosen.status());

  host_ = {.settings = std::move(*settings), .interfaces = std::move(*chosen), .cores = usableCores()};
  int reachable = 0;
  for (const Interface& interface : *all) {
    for (const Subnet& subnet : interface.addresses) host_.addresses.push_back(subnet.address);
    if (interface.running && !interface.loopback && !interface.addresses.empty()) ++reachable;
  }
  host_.multiHomed = reachable > 1;
  return {};
}

Status Devices::discoverRails(std::span<const Transport> transports) {
  const std::string& wanted = host_.settings.transport;
  std::vector<std::string> names;
  for (const Transport& transport : transports) {
    names.emplace_back(transport.name);
    if (wanted != "auto" && wanted != transport.name) continue;
    auto rails = transport.discover(host_);
    BRAID_TRY(rails.status());
    rails_ = std::move(*rails);
    return {};
  }
  return {Blame::kUsage,
          "NCCL_BRAID_TRANSPORT=" + wanted + " is not in this version, which has " + join(names, ", ")};
}

}  // namespace braid
