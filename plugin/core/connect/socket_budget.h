#pragma once

#include <atomic>

#include "plugin/base/config/timing.h"
#include "plugin/base/net/tcp.h"

namespace braid {

// What the process can spare for bulk lanes, beyond the one socket that a connection costs on stock NCCL.
// There is one for each process, and its calls are safe from any thread.
class SocketBudget {
 public:
  // All-to-all among thousands of ranks would otherwise spend everything on bulk lanes.
  bool takeBulkLane() {
    constexpr size_t kMax = 4096;
    if (++bulkLanes_ <= std::min({kMax, descriptorLimit() / 8, ports_ / 8})) return true;
    --bulkLanes_;
    return false;
  }
  void giveBack(size_t bulkLanes) { bulkLanes_ -= bulkLanes; }

  // The kernel gives out the lowest free number, so a high one means that all below it are in use.
  void note(Result<Fd>& socket) {
    if (socket.ok() && !*socket) return;
    const size_t limit = descriptorLimit();
    const size_t number = socket.ok() ? socket->get() : 0;
    if (socket.ok()) halfUsed_ = number > limit / 2;
    if (socket.status().code() == Code::kShortage || number > limit / 4 * 3)
      shortUntil_ = timing::now() + timing::kShortageLifetime;
  }

  bool hasSpare(Time now) const { return !halfUsed_ && !isShort(now); }
  // Connections then give their bulk streams back.
  bool isShort(Time now) const { return now < shortUntil_.load(std::memory_order_relaxed); }

 private:
  const size_t ports_ = tcp::ephemeralPorts();
  std::atomic<size_t> bulkLanes_{0};
  std::atomic<bool> halfUsed_{false};
  std::atomic<Time> shortUntil_{};
};

}  // namespace braid
