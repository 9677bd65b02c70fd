#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "plugin/base/util/quick_lock.h"
#include "plugin/core/datapath/meter.h"
#include "plugin/core/device/memory_registry.h"
#include "plugin/core/path/path_search.h"
#include "plugin/core/path/peer_paths.h"
#include "plugin/core/path/watchdog.h"
#include "plugin/core/wire/packets.h"

namespace braid {
namespace recorder {
class StatsSlot;
class Recorder;
}  // namespace recorder

class Connection;

// What NCCL holds between posting an operation and seeing it done.
struct Request {
  Connection* owner = nullptr;
};

// What the two ends of a one-way connection have in common: lanes, memory, faults and timers.
// Public calls are safe from any thread. They take `mutex_`, which the protected ones expect held.
class Connection : public std::enable_shared_from_this<Connection>, protected LaneSink {
 public:
  virtual ~Connection() = default;

  bool inherited() const { return mark_.inherited(); }

  // True once, when the request is done. `sizes` may be null.
  virtual Result<bool> test(Request& request, int* sizes) = 0;

  // The connection keeps the registration, until withdraw() or its own end.
  Result<Registration*> registerMemory(const Memory& memory);
  // On return nothing touches the memory. A request still open on it ends the connection.
  void withdraw(const Registration* memory);

  // From now on the recorder follows it. `id` is the same at both ends, and `device` lives for ever.
  void recordIn(recorder::Recorder& recorder, uint64_t id, const char* device);

  // For the background thread, at each tick: does what a quiet NCCL leaves undone.
  void onTick();

  // What a peer that asks is told once this end has been closed.
  void giveReasonForClosing(const Status& reason);
  // A sender may live on in the background until what it reported done is known to have arrived.
  virtual void close() = 0;
  // Empty while the connection lives.
  std::optional<CloseRecord> closeRecord();

 protected:
  Connection(PeerPaths peerPaths, Side side);

  // Moves everything on as far as it goes without waiting. `inTick` means that nobody is in a hurry.
  virtual Status advance(bool inTick) = 0;
  // Works on getting lanes back, at each tick and whenever `timersDue_` asks. A failure ends the connection.
  virtual Status recover(Time now) = 0;
  // A fault of this lane, which new lanes may cure.
  virtual void lose(QueuedLane& lane, PathFault pathFault) = 0;
  // The search for the peer, while this end is cut off from it.
  virtual const PathSearch* search() const = 0;
  virtual bool pending() const = 0;
  virtual uint32_t landed() = 0;
  virtual bool hasOpenRequestIn(const Registration* memory) = 0;
  virtual void releaseMemory() = 0;
  virtual void stopDialing() = 0;
  // For the flight record: what open requests wait for while there are lanes.
  virtual const char* waitingFor() = 0;

  // A lane that the connection has no use for is closed.
  void install(OpenedLane opened);
  void progress(bool inTick = false);
  void noteTraffic() { hadTraffic_.store(true, std::memory_order_relaxed); }

  // Passes on what a call of this lane gave, and remembers the lane if that is a failure.
  Status blaming(QueuedLane& lane, Status status) {
    if (!status.ok()) [[unlikely]]
      culprit_ = &lane;
    return status;
  }
  // Null unless a lane is silent and could be replaced.
  const Watchdog::Suspicion* suspicion() const {
    const auto& found = watchdog_.suspicion();
    return found && railInUse().capabilities.fences ? &*found : nullptr;
  }
  void handleFault(QueuedLane* lane, const Status& cause, bool lasting = false);

  // Ends the connection: fences every lane, after telling the peer why if that is possible.
  void fail(const Status& cause);
  // As fail(), but in silence.
  void end();
  bool failed() const { return !failure_.ok(); }
  // The failure, for NCCL. Only now is it logged: a peer that closes an idle connection is no news.
  Status reportFailure() { return reportFailure(failure_); }
  Status reportFailure(const Status& cause);

  // Its lanes are new and work, after this fault or by choice.
  void noteResumed(const std::optional<PathFault>& pathFault);
  void publishStats(Time now);

  const RailInfo& railInUse() const { return peerPaths_.device.rail(rail_).info(); }

  Result<std::byte*> placeFault(uint32_t size);
  Status faultLanded(const Label& label, uint32_t size) const;
  static Status unexpectedPacket(const Label& label, uint32_t size);

  QuickLock mutex_;
  PeerPaths peerPaths_;
  MemoryRegistry registry_{peerPaths_.device};
  Lanes lanes_;
  Watchdog watchdog_;
  Meter meter_;
  uint32_t openRequests_ = 0;
  uint8_t rail_ = 0;        // of the message lane
  bool timersDue_ = false;  // recover() should not wait for the next tick
  bool closed_ = false;
  std::optional<PathFault> pathFault_;  // until the peer's end has resumed

 private:
  void runTimers();
  Status watch(Time now);
  void countRetransmits(Time now);
  void recordError(const Status& cause, const std::string& text);

  const Side side_;
  const ProcessMark mark_;
  std::atomic<bool> hadTraffic_{false};
  std::atomic<bool> tickDue_{false};
  uint64_t quietTicks_ = 0;  // only the background thread's
  QueuedLane* culprit_ = nullptr;
  // Where a broken lane cannot be replaced, it is waited for.
  Status brokenLane_;
  Time brokenUntil_{};
  recorder::Recorder* recorder_ = nullptr;
  std::shared_ptr<recorder::StatsSlot> statsSlot_;
  Time nextRetransmitCount_{};
  uint64_t messagesAtRetransmitCount_ = 0;
  Status reasonForClosing_;
  Status failure_;
  bool failureReported_ = false;
  std::string faultText_;
};

// The failure when a send does not fit its receive, which either end may be the one to see.
Status oversized(uint32_t size, uint32_t capacity, int tag);

}  // namespace braid
