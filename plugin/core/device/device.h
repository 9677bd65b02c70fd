#pragma once

#include <atomic>
#include <bitset>
#include <vector>

#include "plugin/transport/rail.h"

namespace braid {

inline constexpr size_t kMaxMembers = 8;
inline constexpr size_t kMaxRails = 12;

// A rail and what was last seen of its link. Asking the NIC can be slow, so only the background thread does.
class WatchedRail {
 public:
  explicit WatchedRail(std::unique_ptr<Rail> rail) : rail_(std::move(rail)) {}

  Rail& rail() const { return *rail_; }
  // Tells the rails of a process apart.
  uint16_t id() const { return id_; }

  uint32_t nextTurn() { return turns_++; }

  bool isUp() {
    wanted_.store(true, std::memory_order_relaxed);
    return up_.load(std::memory_order_relaxed);
  }

  void refresh() {
    if (wanted_.exchange(false, std::memory_order_relaxed) || !up_.load(std::memory_order_relaxed))
      up_.store(rail_->linkIsUp(), std::memory_order_relaxed);
  }

 private:
  static inline std::atomic<uint16_t> lastId_{0};

  std::unique_ptr<Rail> rail_;
  uint16_t id_ = ++lastId_;
  std::atomic<uint32_t> turns_{0};
  std::atomic<bool> up_{true};
  std::atomic<bool> wanted_{false};
};

// The rails behind what NCCL calls a device: its members, which share the load; then standbys of their
// transport; then rails of the fallback transport.
struct Device {
  std::vector<WatchedRail*> rails;
  size_t members = 1;
  size_t firstFallback = 0;              // 0 if the members are of the fallback transport themselves
  std::bitset<kMaxRails> barredFromGpu;  // standbys on a PCIe path where LL128 is not safe

  Rail& rail(size_t index = 0) const { return rails[index]->rail(); }
  const Capabilities& can(size_t index = 0) const { return rail(index).info().capabilities; }
  bool hasFallback() const { return firstFallback < rails.size(); }

  // For a peer on another fabric. Only the process's first use is logged.
  Device fallenBack(const std::string& peer) const;
  // With this member first. Connections take turns, so that small messages too use every member.
  Device ledBy(size_t member) const;
};

}  // namespace braid
