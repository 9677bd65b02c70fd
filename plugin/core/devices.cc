#include "plugin/core/devices.h"

#include <algorithm>
#include <atomic>

#include "plugin/base/cores.h"
#include "plugin/base/interface_choice.h"
#include "plugin/base/log.h"
#include "plugin/base/text.h"

namespace braid {

Rail* Device::railOn(const Fabric& fabric) const {
  if (rail->info().fabric == fabric) return rail;
  return fallback != nullptr && fallback->info().fabric == fabric ? fallback : nullptr;
}

void Device::warnOfFallback(const std::string& peer) const {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  log::warn(
      format("using %s with %s, because the two hosts chose different transports (this one %s on %s). "
             "Compare their start-up lines, and NCCL_IB_HCA if a host has ports of two kinds",
             printable(fallback->info().fabric).c_str(), peer.c_str(), printable(rail->info().fabric).c_str(),
             rail->info().name.c_str()));
}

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
  auto found = this->device(device);
  BRAID_TRY(found.status());
  const RailInfo& info = found->rail->info();
  return DeviceProperties{info.name.c_str(),
                          info.pciPath.empty() ? nullptr : info.pciPath.c_str(),
                          info.guid,
                          info.port,
                          info.speedMbps,
                          info.capabilities.gpuMemory,
                          info.capabilities.dmaBuf};
}

Result<Device> Devices::device(int index) const {
  BRAID_TRY(failure_);
  if (index < 0 || index >= count()) {
    return Status(Blame::kUsage, format("there is no device %d, only %d in all", index, count()));
  }
  Rail* rail = rails_[index].get();
  if (onFallback_) return Device{rail, rail};
  return Device{rail, fallbacks_.empty() ? nullptr : fallbacks_[rail->info().interface].get()};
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

  const auto reachable = std::ranges::count_if(*all, [](const Interface& interface) {
    return interface.running && !interface.loopback && !interface.addresses.empty();
  });
  host_ = {std::move(*settings), std::move(*chosen), std::move(*all), reachable > 1, usableCores()};
  return {};
}

Status Devices::discoverRails(std::span<const Transport> transports) {
  const std::string& wanted = host_.settings.transport;
  const bool named = wanted != "auto";
  std::vector<std::string> names;
  for (const Transport& transport : transports) {
    names.emplace_back(transport.name);
    if (named && wanted != transport.name) continue;
    onFallback_ = &transport == &transports.back();
    auto rails = transport.discover(host_);
    if (!rails.ok() && !named && !onFallback_) {
      const std::string why =
          format("not using transport %s: %s", transport.name, rails.status().message().c_str());
      isAbsent(rails.status()) ? log::detail(why) : log::warn(why);
      continue;
    }
    BRAID_TRY(rails.status().within(format("transport %s", transport.name)));
    rails_ = std::move(*rails);
    if (named || onFallback_) return {};
    if (auto fallbacks = transports.back().discover(host_); fallbacks.ok())
      fallbacks_ = std::move(*fallbacks);
    return {};
  }
  return {Blame::kUsage,
          "NCCL_BRAID_TRANSPORT=" + wanted + " is not in this version, which has " + join(names, ", ")};
}

}  // namespace braid
