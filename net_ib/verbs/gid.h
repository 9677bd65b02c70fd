#pragma once

#include <infiniband/verbs.h>

#include <string>
#include <vector>

#include "plugin/base/config/settings.h"

namespace braid::verbs {

class Device;

struct Gid {
  int index = 0;
  ibv_gid value{};
  int roceVersion = 0;  // 0 if sysfs does not say
  std::string interface;

  IpAddress address() const;
};

std::optional<Gid> readGid(const Device& device, uint8_t port, int index);
// The entries in use. Tables have holes, and in a container the entries of other namespaces are unreadable.
std::vector<Gid> readGids(const Device& device, uint8_t port, int tableLength);

Result<Gid> chooseRoceGid(const std::vector<Gid>& gids, const Settings& settings);
Result<Gid> chooseInfiniBandGid(const std::vector<Gid>& gids, const Settings& settings);

// Why chooseRoceGid passes over `gid`. `chosen` is what it gave; null if it failed.
std::string whyNotRoceGid(const Gid& gid, const Gid* chosen, const Settings& settings);

// "its valid GIDs are 1 (10.0.0.1, RoCE v2, eth0), ..."
std::string listGids(const std::vector<Gid>& gids);

// The address under which routers know a port of another InfiniBand subnet; 0 if there is none.
uint16_t floatingLid(const ibv_gid& gid);

}  // namespace braid::verbs
