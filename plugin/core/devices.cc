#include "plugin/core/devices.h"

#include <algorithm>

#include "plugin/base/cores.h"
#include "plugin/base/interface_choice.h"
#include "plugin/base/log.h"
#include "plugin/base/text.h"
#include "plugin/core/bonding.h"

namespace braid {
namespace {

// A connection that could use more would only take longer to find the one that works.
constexpr size_t kMostFallbacks = 2;
constexpr size_t kMostRdmaStandbys = 2;

std::vector<std::unique_ptr<WatchedRail>> watched(Rails rails) {
  std::vector<std::unique_ptr<WatchedRail>> all;
  for (auto& rail : rails) all.push_back(std::make_unique<WatchedRail>(std::move(rail)));
  return all;
}

// From 2.29.7 on, NCCL enters its own view of each adapter first, and a device of the same name inherits its
// GPU-direct. Where the user describes the layout, the names must be those in that description.
bool mustNotPassForStocks(const RailInfo& rail, const Settings& settings) {
  const Capabilities& can = rail.capabilities;
  const bool hostOnly = settings.collNet || !(can.gpuMemory || can.dmaBuf);
  return rail.reachesGpuForOthers && hostOnly && !settings.layoutIsGiven;
}

}  // namespace

Devices::Devices(std::span<const Transport> transports) {
  failure_ = discoverHost();
  if (failure_.ok()) failure_ = discoverRails(transports);
  if (!failure_.ok()) {
    log::warn("version " BRAID_VERSION " cannot start: " + failure_.message());
    return;
  }
  std::vector<RailInfo> infos;
  std::vector<std::string> summaries;
  for (const auto& rail : rails_) summaries.push_back(infos.emplace_back(rail->rail().info()).summary);
  log::startUp("version " BRAID_VERSION ", transport " + infos[0].transportName + ", NICs " +
               join(summaries, ", "));

  const BondingFacts facts = infos.size() > 1 ? BondingFacts::of(host_.settings) : BondingFacts();
  for (std::vector<size_t>& members : planBonds(infos, facts)) add(std::move(members), {});
  physicalCount_ = static_cast<int>(entries_.size());
}

int Devices::count() const {
  const std::lock_guard lock(mutex_);
  return std::max(physicalCount_, static_cast<int>(entries_.size()));
}

Result<DeviceProperties> Devices::properties(int device) const {
  if (!failure_.ok() && device == 0) return DeviceProperties{"braid-unusable", nullptr, 0, 0, 10000};
  auto found = entry(device);
  BRAID_TRY(found.status());
  const Entry& shown = **found;
  const RailInfo& first = infoOf(shown.members[0]);
  int speedMbps = 0;
  for (const size_t member : shown.members) speedMbps += infoOf(member).speedMbps;
  return DeviceProperties{shown.name.c_str(),
                          first.pciPath.empty() ? nullptr : first.pciPath.c_str(),
                          first.guid,
                          first.port,
                          speedMbps,
                          first.capabilities.gpuMemory,
                          first.capabilities.dmaBuf,
                          static_cast<int>(shown.members.size()),
                          shown.parts};
}

Result<Device> Devices::device(int index) const {
  auto found = entry(index);
  BRAID_TRY(found.status());
  const std::vector<size_t>& members = (*found)->members;
  Device device{.members = members.size()};
  for (const size_t member : members) device.rails.push_back(rails_[member].get());

  const size_t most = onFallback_ ? kMostRails : members.size() + kMostRdmaStandbys;
  for (size_t step = 1; step < rails_.size() && device.rails.size() < most; ++step) {
    const size_t other = (members[0] + step) % rails_.size();
    if (std::ranges::count(members, other) == 0 && infoOf(other).fabric == infoOf(members[0]).fabric)
      device.rails.push_back(rails_[other].get());
  }
  device.firstFallback = onFallback_ ? 0 : device.rails.size();
  for (size_t step = 0; step < std::min(fallbacks_.size(), kMostFallbacks); ++step)
    device.rails.push_back(fallbacks_[(infoOf(members[0]).interface + step) % fallbacks_.size()].get());
  return device;
}

Result<int> Devices::fuse(std::span<const int> parts) {
  const std::lock_guard lock(mutex_);
  std::vector<size_t> members;
  for (const int part : parts) {
    if (part < 0 || part >= physicalCount_ || std::ranges::count(parts, part) != 1)
      return Status(Blame::kUsage, format("cannot fuse device %d: it is not physical, or named twice", part));
    if (!failure_.ok()) return 0;  // the placeholder stands for this one too
    for (const size_t member : entries_[part].members) {
      // A refusal would end the job under NCCL 2.24. The rails left out remain standbys.
      if (members.empty() ||
          (members.size() < kMostMembers && areOfOneKind(infoOf(members[0]), infoOf(member)))) {
        members.push_back(member);
      } else {
        log::warn(infoOf(member).name + " cannot share connections with " + infoOf(members[0]).name +
                  ", so their fused device leaves it out; NCCL_NET_MERGE_LEVEL=LOC keeps them apart");
      }
    }
  }
  if (members.empty()) return Status(Blame::kUsage, "cannot fuse no devices");
  size_t index = physicalCount_;
  while (index < entries_.size() && !std::ranges::equal(entries_[index].parts, parts)) ++index;
  if (index == entries_.size()) add(std::move(members), {parts.begin(), parts.end()});
  return static_cast<int>(index);
}

void Devices::watchLinks() {
  for (const auto& rail : rails_) rail->refresh();
  for (const auto& rail : fallbacks_) rail->refresh();
}

// NCCL tells devices apart by name, and a fusion that repeats its first part's takes that one's place in the
// topology. A fusion that is on no PCI bus must, because NCCL loses it when it looks for a new place.
void Devices::add(std::vector<size_t> members, std::vector<int> parts) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const size_t member : members) names.push_back(infoOf(member).name);
  std::string name = join(names, "+");
  while (parts.size() > 1 && std::ranges::count(entries_, name, &Entry::name) != 0) name += '+';
  if (members.size() > 1) log::startUp("connections on " + name + " are striped over its NICs");
  if (mustNotPassForStocks(infoOf(members[0]), host_.settings)) name += "-host";
  if (!parts.empty() && infoOf(members[0]).pciPath.empty()) name = entries_[parts[0]].name;
  entries_.push_back({std::move(name), std::move(members), std::move(parts)});
}

Result<const Devices::Entry*> Devices::entry(int index) const {
  BRAID_TRY(failure_);
  const std::lock_guard lock(mutex_);
  if (index >= 0 && static_cast<size_t>(index) < entries_.size()) return &entries_[index];
  return Status(Blame::kUsage, format("there is no device %d, only %zu in all", index, entries_.size()));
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
      isAbsent(rails.status()) ? log::detail(why) : log::alert(why);
      continue;
    }
    BRAID_TRY(rails.status().within(format("transport %s", transport.name)));
    rails_ = watched(std::move(*rails));
    if (named || onFallback_) return {};
    if (auto fallbacks = transports.back().discover(host_); fallbacks.ok())
      fallbacks_ = watched(std::move(*fallbacks));
    return {};
  }
  return {Blame::kUsage,
          "NCCL_BRAID_TRANSPORT=" + wanted + " is not in this version, which has " + join(names, ", ")};
}

}  // namespace braid
