#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "plugin/core/device/bonding.h"
#include "plugin/core/device/device.h"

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
  int nics = 1;
  RailAndPlane place;
  std::span<const int> parts;  // the devices that NCCL had fused into it; empty for a physical one
};

// The devices of this process. The physical ones are found once, and fused ones only ever follow them, so an
// index keeps its meaning. Calls are safe from any thread.
//
// NCCL answers a failed init by falling back to its own sockets in silence. So when Braid cannot start, it
// shows one placeholder device, and every use of that device fails with the cause.
class Devices {
 public:
  // The arguments are those of chooseTransport and Bonding.
  Devices(std::span<const Transport> transports, bool ncclRunsOwnRdma);

  const Host& host() const { return host_; }
  // Empty if Braid cannot start.
  std::string transportName() const { return failure_.ok() ? infoOf(0).transportName : ""; }
  int physicalCount() const { return physicalCount_; }
  int count() const;
  Result<DeviceProperties> properties(int device) const;
  Result<Device> device(int index) const;

  bool letsNcclFuse() const { return !failure_.ok() || bonding_->letsNcclFuse(infoOf(0)); }
  // One device made of these physical ones. Asking again gives the same.
  Result<int> fuse(std::span<const int> parts);

  void watchLinks();

 private:
  struct Entry {
    std::string name;
    std::vector<size_t> members;
    std::vector<int> parts;
  };

  Status discoverHost();
  RailAndPlane placeOf(std::span<const size_t> members) const;
  void add(std::vector<size_t> members, std::vector<int> parts);
  Result<const Entry*> entry(int index) const;
  const RailInfo& infoOf(size_t rail) const { return rails_[rail]->rail().info(); }

  Host host_;
  std::optional<Bonding> bonding_;
  std::vector<std::unique_ptr<WatchedRail>> rails_;
  std::vector<std::unique_ptr<WatchedRail>> fallbacks_;
  bool ncclRunsOwnRdma_ = false;
  bool onFallback_ = false;
  int physicalCount_ = 1;
  Status failure_;
  mutable std::mutex mutex_;
  std::deque<Entry> entries_;  // NCCL keeps pointers into them
};

}  // namespace braid
