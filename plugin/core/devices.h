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
  bool gpuMemory = false;
  bool dmaBuf = false;
};

// What NCCL calls a device.
struct Device {
  Rail* rail;
  Rail* fallback;  // for a peer on another fabric; null if the user named the transport

  // Null if it has no rail on this fabric.
  Rail* railOn(const Fabric& fabric) const;
  // Only the process's first is logged.
  void warnOfFallback(const std::string& peer) const;
};

// The devices of this process, found once so that the list stays stable.
//
// NCCL answers a failed init by falling back to its own sockets in silence. So when Braid cannot start, it
// shows one placeholder device, and every use of that device fails with the cause.
class Devices {
 public:
  // `transports` is in order of preference. The last is the fallback, with a rail for each interface.
  explicit Devices(std::span<const Transport> transports);

  const Host& host() const { return host_; }
  int count() const { return failure_.ok() ? static_cast<int>(rails_.size()) : 1; }
  Result<DeviceProperties> properties(int device) const;
  Result<Device> device(int index) const;

 private:
  Status discoverHost();
  Status discoverRails(std::span<const Transport> transports);

  Host host_;
  Rails rails_;
  Rails fallbacks_;
  bool onFallback_ = false;
  Status failure_;
};

}  // namespace braid
