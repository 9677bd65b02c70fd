#pragma once

#include <span>

#include "plugin/transport/rail.h"

namespace braid {

// What NCCL is told about a device.
struct DeviceProperties {
  const char* name;
  const char* pciPath;  // null if unknown
  uint64_t guid;
  int port;
  int speedMbps;
};

// The devices of this process, found once so that the list stays stable.
//
// NCCL answers a failed init by falling back to its own sockets in silence. So when Braid cannot start, it
// shows one placeholder device, and every use of that device fails with the cause.
class Devices {
 public:
  // `transports` is in order of preference.
  explicit Devices(std::span<const Transport> transports);

  const Host& host() const { return host_; }
  int count() const { return failure_.ok() ? static_cast<int>(rails_.size()) : 1; }
  Result<DeviceProperties> properties(int device) const;
  Result<Rail*> rail(int device) const;

 private:
  Status discoverHost();
  Status discoverRails(std::span<const Transport> transports);

  Host host_;
  Rails rails_;
  Status failure_;
};

}  // namespace braid
