#include "plugin/core/device/devices.h"

#include <algorithm>

#include "plugin/base/net/interface_choice.h"
#include "plugin/base/os/cores.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/device/transport_choice.h"
#include "plugin/version/version.h"

namespace braid {
namespace {

// A connection that could use more would only take longer to find the one that works.
constexpr size_t kMaxFallbacks = 2;
constexpr size_t kMaxRdmaStandbys = 2;

std::vector<std::unique_ptr<WatchedRail>> watched(Rails rails) {
  std::vector<std::unique_ptr<WatchedRail>> all;
  for (auto& rail : rails) all.push_back(std::make_unique<WatchedRail>(std::move(rail)));
  return all;
}

// From 2.29.7 on, NCCL enters its own view of each adapter first, and a device of the same name inherits its
// GPU-direct. A layout that the user describes may go by the names, so they stay where the job works all the
// same.
bool mustNotPassForStocks(const RailInfo& rail, const Settings& settings) {
  const Capabilities& can = rail.capabilities;
  if (!rail.reachesGpuForOthers || settings.forcesMerge) return false;
  return !(can.gpuMemory || can.dmaBuf) || (settings.collNet && !settings.layoutIsGiven());
}

}  // namespace

Devices::Devices(std::span<const Transport> transports, bool ncclRunsOwnRdma) {
  failure_ = discoverHost();
  auto chosen = failure_.ok() ? chooseTransport(host_, transports) : failure_;
  failure_ = chosen.status();
  if (!failure_.ok()) {
    log::alert(std::string("version ") + kBuildVersion + " cannot start: " + failure_.message());
    return;
  }
  rails_ = watched(std::move(chosen->rails));
  fallbacks_ = watched(std::move(chosen->fallbacks));
  onFallback_ = chosen->onFallback;
  std::vector<RailInfo> infos;
  std::vector<std::string> summaries;
  for (const auto& rail : rails_) summaries.push_back(infos.emplace_back(rail->rail().info()).summary);
  log::startUp(std::string("version ") + kBuildVersion + ", transport " + infos[0].transportName + ", NICs " +
               join(summaries, ", "));

  bonding_.emplace(host_.settings, ncclRunsOwnRdma);
  ncclRunsOwnRdma_ = ncclRunsOwnRdma;
  for (std::vector<size_t>& members : bonding_->plan(infos)) add(std::move(members), {});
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
                          placeOf(shown.members),
                          shown.parts};
}

Result<Device> Devices::device(int index) const {
  auto found = entry(index);
  BRAID_TRY(found.status());
  const std::vector<size_t>& members = (*found)->members;
  Device device{.members = members.size()};
  for (const size_t member : members) device.rails.push_back(rails_[member].get());

  std::vector<size_t> standbys;
  for (size_t step = 1; step < rails_.size(); ++step) {
    const size_t other = (members[0] + step) % rails_.size();
    if (std::ranges::count(members, other) == 0 && infoOf(other).fabric == infoOf(members[0]).fabric)
      standbys.push_back(other);
  }
  const auto isNear = [&](size_t other) { return bonding_->mayStandIn(infoOf(members[0]), infoOf(other)); };
  std::stable_partition(standbys.begin(), standbys.end(), isNear);
  standbys.resize(std::min(standbys.size(), onFallback_ ? kMaxRails - members.size() : kMaxRdmaStandbys));
  for (const size_t standby : standbys) {
    device.barredFromGpu[device.rails.size()] = !isNear(standby);
    device.rails.push_back(rails_[standby].get());
  }
  device.firstFallback = onFallback_ ? 0 : device.rails.size();
  for (size_t step = 0; step < std::min(fallbacks_.size(), kMaxFallbacks); ++step)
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
          (members.size() < kMaxMembers && areOfOneKind(infoOf(members[0]), infoOf(member)))) {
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

// As stock has it: a fusion's plane is a mark, and a bit for each of its planes in the order first seen.
RailAndPlane Devices::placeOf(std::span<const size_t> members) const {
  constexpr int kFusedPlanes = 1 << 14;
  RailAndPlane place = infoOf(members[0]).place;
  std::vector<int> planes{-1};
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (std::ranges::count(planes, infoOf(rail).place.plane) == 0) planes.push_back(infoOf(rail).place.plane);
  }
  if (members.size() == 1) return place;
  int bits = 0;
  for (const size_t member : members) {
    if (infoOf(member).place.rail != place.rail) place.rail = -1;
    bits |=
        1 << std::min<ptrdiff_t>(std::ranges::find(planes, infoOf(member).place.plane) - planes.begin(), 13);
  }
  place.plane = bits == 1 ? -1 : kFusedPlanes | bits;
  return place;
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
  // NCCL keeps one number for each name, and looks it up in its own list for GIN and RMA.
  const int number = static_cast<int>(entries_.size());
  const bool isRenumbered =
      ncclRunsOwnRdma_ && members.size() == 1 && infoOf(members[0]).stockNumber.value_or(number) != number;
  if (mustNotPassForStocks(infoOf(members[0]), host_.settings)) {
    name += "-host";
  } else if (isRenumbered && parts.empty()) {
    name += "-braid";
  }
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
  for (const std::string& odd : settings->oddValues) log::startUp(odd);
  auto all = discoverInterfaces();
  BRAID_TRY(all.status());
  auto chosen = chooseInterfaces(*all, *settings);
  BRAID_TRY(chosen.status());

  const auto reachable = std::ranges::count_if(*all, [](const Interface& interface) {
    return interface.running && !interface.loopback && !interface.addresses.empty();
  });
  host_ = {std::move(*settings), std::move(*chosen), std::move(*all), reachable > 1, coresOfThisRank()};
  return {};
}

}  // namespace braid
