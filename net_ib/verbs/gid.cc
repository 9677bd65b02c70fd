#include "net_ib/verbs/gid.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "net_ib/verbs/device.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

// Some drivers fill unused entries with the default prefix.
bool isEmpty(const ibv_gid& gid) {
  return gid.global.interface_id == 0 &&
         (gid.global.subnet_prefix == 0 || (gid.raw[0] == 0xfe && gid.raw[1] == 0x80));
}

Result<Gid> gidAt(const std::vector<Gid>& gids, int index, const std::string& chooser) {
  const auto found = std::ranges::find(gids, index, &Gid::index);
  if (found != gids.end()) return *found;
  return Status(Blame::kUsage,
                format("GID %d%s is empty; %s", index, chooser.c_str(), listGids(gids).c_str()));
}

const char* excludingVariable(const Gid& gid, const Settings& settings) {
  const IpAddress address = gid.address();
  if (settings.gidIpVersion.value_or(address.version) != address.version) return "NCCL_IB_ADDR_FAMILY";
  if (settings.roceVersion.value_or(gid.roceVersion) != gid.roceVersion) return "NCCL_IB_ROCE_VERSION_NUM";
  return settings.gidRange && !settings.gidRange->contains(address) ? "NCCL_IB_ADDR_RANGE" : nullptr;
}

// The gravest first. A link-local GID works within one switched network only.
std::array<int, 3> drawbacksOf(const Gid& gid) {
  return {gid.address().isLinkLocal(), -gid.roceVersion, gid.address().version};
}

}  // namespace

IpAddress Gid::address() const {
  in6_addr raw{};
  std::memcpy(&raw, &value, sizeof raw);
  IpAddress ip{.version = static_cast<uint8_t>(IN6_IS_ADDR_V4MAPPED(&raw) ? 4 : 6)};
  const size_t skipped = ip.version == 4 ? 12 : 0;
  std::memcpy(ip.bytes.data(), value.raw + skipped, sizeof value - skipped);
  return ip;
}

std::optional<Gid> readGid(const Device& device, uint8_t port, int index) {
  Gid gid{index};
  if (library().queryGid(device.context(), port, index, &gid.value) != 0 || isEmpty(gid.value))
    return std::nullopt;
  const auto attribute = [&](const char* name) {
    return readSmallFile(format("%s/ports/%u/gid_attrs/%s/%d", device.sysfs().c_str(), port, name, index));
  };
  const std::string type = attribute("types");
  gid.roceVersion = type.ends_with("v2") ? 2 : type.ends_with("v1") ? 1 : 0;
  gid.interface = attribute("ndevs");
  return gid;
}

std::vector<Gid> readGids(const Device& device, uint8_t port, int tableLength) {
  std::vector<Gid> gids;
  for (int index = 0; index < tableLength; ++index) {
    if (std::optional<Gid> gid = readGid(device, port, index)) gids.push_back(std::move(*gid));
  }
  return gids;
}

Result<Gid> chooseRoceGid(const std::vector<Gid>& gids, const Settings& settings) {
  if (settings.gidIndex) return gidAt(gids, *settings.gidIndex, ", which NCCL_IB_GID_INDEX names,");

  std::vector<Gid> allowed;
  std::ranges::copy_if(gids, std::back_inserter(allowed),
                       [&](const Gid& gid) { return excludingVariable(gid, settings) == nullptr; });
  if (allowed.empty()) {
    return Status(
        Blame::kUsage,
        (gids.empty()
             ? ""
             : "no GID fits NCCL_IB_ADDR_FAMILY, NCCL_IB_ADDR_RANGE and NCCL_IB_ROCE_VERSION_NUM; ") +
            listGids(gids));
  }
  return *std::ranges::min_element(allowed, {}, drawbacksOf);
}

std::string whyNotRoceGid(const Gid& gid, const Gid* chosen, const Settings& settings) {
  if (settings.gidIndex) return format("NCCL_IB_GID_INDEX names %d", *settings.gidIndex);
  if (const char* variable = excludingVariable(gid, settings))
    return format("it is left out by %s", variable);
  if (chosen == nullptr) return {};
  constexpr const char* kWords[] = {"it is link-local", "RoCE v2 is preferred", "IPv4 is preferred",
                                    "an earlier one is as good"};
  const auto own = drawbacksOf(gid);
  const auto best = drawbacksOf(*chosen);
  return kWords[std::ranges::mismatch(own, best).in1 - own.begin()];
}

Result<Gid> chooseInfiniBandGid(const std::vector<Gid>& gids, const Settings& settings) {
  const auto routable = std::ranges::find(gids, settings.routableGidIndex.value_or(1), &Gid::index);
  return routable != gids.end() && floatingLid(routable->value) != 0 ? *routable : gidAt(gids, 0, "");
}

std::string listGids(const std::vector<Gid>& gids) {
  if (gids.empty()) return "it has no valid GID: give its interface an address, in this network namespace";
  std::vector<std::string> texts;
  texts.reserve(gids.size());
  for (const Gid& gid : gids) {
    texts.push_back(format("%d (%s%s%s%s)", gid.index, gid.address().text().c_str(),
                           gid.roceVersion == 0 ? "" : format(", v%d", gid.roceVersion).c_str(),
                           gid.interface.empty() ? "" : ", ", gid.interface.c_str()));
  }
  return "its valid GIDs are " + join(texts, ", ");
}

uint16_t floatingLid(const ibv_gid& gid) { return gid.raw[4] << 8 | gid.raw[5]; }

}  // namespace braid::verbs
