#include "net_ib/verbs/current_port.h"

#include <algorithm>
#include <cstring>

namespace braid::verbs {

Result<std::shared_ptr<const Port>> CurrentPort::get() {
  const std::lock_guard lock(mutex_);
  const Device& device = *port_->device;
  const uint32_t changes = device.events().portChanges();
  const std::optional<Gid> inPlace = readGid(device, port_->number, port_->gid.index);
  if (changes == changesSeen_ && inPlace && isFirstGid(*inPlace)) return port_;

  Port port = *port_;
  if (const int error = library().queryPort(device.context(), port.number, &port.attributes))
    return failure("cannot query " + port.name(), error);
  port.gids = readGids(device, port.number, port.attributes.gid_tbl_len);
  const auto moved = std::ranges::find_if(port.gids, [&](const Gid& gid) { return isFirstGid(gid); });
  auto gid =
      moved != port.gids.end() && !settings_.gidIndex ? Result<Gid>(*moved) : chooseGid(port, settings_);
  BRAID_TRY(gid.status().within(port.name()));
  port.gid = *gid;
  changesSeen_ = changes;
  return port_ = std::make_shared<const Port>(std::move(port));
}

bool CurrentPort::isFirstGid(const Gid& gid) const {
  return std::memcmp(&gid.value, &firstGid_.value, sizeof gid.value) == 0 &&
         gid.roceVersion == firstGid_.roceVersion;
}

}  // namespace braid::verbs
