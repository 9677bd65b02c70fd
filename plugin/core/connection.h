#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "plugin/core/queued_lane.h"
#include "plugin/core/wire.h"
#include "plugin/transport/rail.h"

namespace braid {

class Connection;

// What NCCL holds between posting an operation and seeing it done.
struct Request {
  Connection* owner = nullptr;
};

// A lane fresh from its handshake.
struct OpenedLane {
  std::unique_ptr<Lane> lane;
  LaneRole role;
  uint8_t bulkIndex = 0;
};

// What the two ends of a one-way connection have in common: lanes, failure and upkeep.
// Public calls are safe from any thread. They take `mutex_`, which the protected ones expect held.
class Connection : protected LaneSink {
 public:
  virtual ~Connection() = default;

  Rail& rail() const { return rail_; }
  bool inherited() const { return mark_.inherited(); }

  // True once, when the request is done. `sizes` may be null.
  virtual Result<bool> test(Request& request, int* sizes) = 0;

  // A lane that the connection has no use for is closed.
  void attach(OpenedLane opened);

  // On return nothing touches the region's memory. A request still open on it ends the connection.
  void withdraw(const Region* region);

  // For the background thread: does what a quiet NCCL leaves undone.
  void tend();

  virtual void close();

 protected:
  Connection(Rail& rail, Side side, std::string peer);

  // Moves everything on as far as it goes without waiting. `tending` means that nobody is in a hurry.
  virtual Status advance(bool tending) = 0;
  virtual bool hasOpenRequestIn(const Region* region) = 0;
  virtual void releaseMemory() = 0;

  void attachLocked(OpenedLane opened);
  void progress(bool tending = false);
  void noteTraffic() { hadTraffic_.store(true, std::memory_order_relaxed); }

  // Fences every lane, after telling the peer why if that is possible.
  void fail(const Status& cause);
  bool failed() const { return !failure_.ok(); }
  // The failure, for NCCL. Only now is it logged: a peer that closes an idle connection is no news.
  Status reportFailure() { return reportFailure(failure_); }
  Status reportFailure(const Status& cause);

  QueuedLane& backLane() { return rail_.info().capabilities.needsReturnLane ? returnLane_ : messageLane_; }
  const std::string& peer() const { return peer_; }

  Result<std::byte*> placeFault(uint32_t size);
  Status faultLanded(const Label& label, uint32_t size) const;
  static Status unexpectedPacket(const Label& label, uint32_t size);

  std::mutex mutex_;
  QueuedLane messageLane_;
  QueuedLane returnLane_;
  std::vector<QueuedLane> bulkLanes_;  // by index; may have holes

 private:
  template <class Visit>
  void forEachLane(Visit visit);

  Rail& rail_;
  const Side side_;
  const std::string peer_;
  const ProcessMark mark_;
  std::atomic<bool> hadTraffic_{false};
  int quietTicks_ = 0;  // only the background thread's
  Status failure_;
  bool failureReported_ = false;
  std::array<char, wire::kMostFaultBytes> faultText_{};
};

// The failure when a send does not fit its receive, which either end may be the one to see.
Status oversized(uint32_t size, uint32_t capacity, int tag);

}  // namespace braid
