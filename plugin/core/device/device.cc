#include "plugin/core/device/device.h"

#include <algorithm>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid {

Device Device::fallenBack(const std::string& peer) const {
  static std::atomic_flag warned;
  if (!warned.test_and_set()) {
    log::alert(
        format("using %s with %s, because the two hosts chose different transports (this one %s on %s). "
               "Compare their start-up lines, and NCCL_IB_HCA if a host has ports of two kinds",
               printable(rail(firstFallback).info().fabric).c_str(), peer.c_str(),
               printable(rail().info().fabric).c_str(), rail().info().name.c_str()));
  }
  if (firstFallback == 0) return *this;
  return {{rails.begin() + static_cast<ptrdiff_t>(firstFallback), rails.end()}};
}

Device Device::ledBy(size_t member) const {
  Device led = *this;
  const std::span own = std::span(led.rails).first(members);
  std::rotate(own.begin(), own.begin() + static_cast<ptrdiff_t>(member % members), own.end());
  return led;
}

}  // namespace braid
