#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "plugin/base/util/quick_lock.h"
#include "plugin/core/connection/state.h"
#include "plugin/core/datapath/meter.h"
#include "plugin/core/device/memory_registry.h"
#include "plugin/core/peer/liveness_detector.h"
#include "plugin/core/peer/path_search.h"

namespace braid {
namespace recorder {
class StatsSlot;
class Recorder;
}  // namespace recorder

class Connection;

// What NCCL holds between posting an operation and seeing it done.
struct Request {
  Connection* owner = nullptr;
  bool isFlush = false;
};

// What the two ends of a one-way connection have in common: a state, lanes, memory and faults.
// Public calls are safe from any thread. They take `mutex_`, which the protected ones expect held.
//
// Whichever thread holds the lock moves the data and notices faults. Only the background thread dials, and it
// does so without the lock.
class Connection : public Task, protected LaneSink {
 public:
  bool inherited() const { return mark_.inherited(); }

  // True once, when the request is done. `sizes` may be null. It never waits for another thread.
  virtual Result<bool> test(Request& request, int* sizes) = 0;

  // The connection keeps the registration, until withdraw() or its own end.
  Result<Registration*> registerMemory(const Memory& memory);
  // On return nothing touches the memory. A request still open on it ends the connection.
  void withdraw(const Registration* memory);
  // Fails if a lane on this rail could not reach the connection's memory.
  Status cover(size_t rail);

  // From now on the recorder follows it. `id` is the same at both ends, and `device` lives for ever.
  void recordIn(recorder::Recorder& recorder, uint64_t id, const char* device);

  // For the background thread, at each tick: does what a quiet NCCL leaves undone.
  void onTick();

  // What a peer that asks is told once this end has been closed.
  void giveReasonForClosing(const Status& reason);
  // A sender may live on in the background until what it reported done is known to have arrived.
  virtual void close() = 0;
  // Whether messages that were reported done would be lost if the process ended now.
  virtual bool holdsOnlyCopy() { return false; }
  // Empty while the connection lives.
  std::optional<CloseRecord> closeRecord();

 protected:
  // When the background thread should run recover() again.
  enum class Next : uint8_t { kWhenWoken, kAtTick, kAtOnce };

  Connection(PeerPaths peerPaths, Side side);

  // Moves everything on as far as it goes without waiting. `inTick` means that nobody is in a hurry.
  virtual Status advance(bool inTick) = 0;
  // Works on getting the lanes that it should have. It lets go of the lock while it dials.
  virtual Next recover(std::unique_lock<QuickLock>& lock, Time now) = 0;
  // A fault of this lane, which new lanes may cure.
  virtual void lose(QueuedLane& lane, PathFault fault) = 0;
  virtual bool pending() const = 0;
  virtual uint32_t landed() = 0;
  virtual bool hasOpenRequestIn(const Registration* memory) = 0;
  virtual void releaseMemory() = 0;
  // For the flight record: what open requests wait for while there are lanes.
  virtual const char* waitingFor() = 0;

  State state() const { return state_; }
  bool carriesData() const { return state_ <= State::kSuspect; }
  bool isOver() const { return state_ >= State::kClosed; }
  // The only way in which the state changes.
  void transition(Trigger trigger);
  // Has the background thread run recover().
  void wake() { peerPaths_.peer->work().add(*this); }

  void install(OpenedLane opened);
  void progress(bool inTick = false);
  void noteTraffic() { hadTraffic_.store(true, std::memory_order_relaxed); }

  // Passes on what a call of this lane gave, and remembers the lane if that is a failure.
  Status blaming(QueuedLane& lane, Status status) {
    if (!status.ok()) [[unlikely]]
      culprit_ = &lane;
    return status;
  }
  void handleFault(QueuedLane* lane, const Status& cause);
  void inspect();
  void followDetector();
  // Warns of an outage, and ends the connection if the detector gives the peer up. `tried` is for the words.
  void judgeOutage(bool lanesGone, const std::function<std::string()>& tried, Time now);

  // Ends the connection: fences every lane, after telling the peer why if that is possible.
  void fail(const Status& cause);
  // As fail(), but in silence.
  void end();
  // The failure, for NCCL. Only now is it logged: a peer that closes an idle connection is no news.
  Status reportFailure() { return reportFailure(failure_); }
  Status reportFailure(const Status& cause);

  // Its lanes are new and work, after `fault_` or by choice.
  void noteResumed();
  void publishStats(Time now);

  const RailInfo& railInUse() const { return peerPaths_.device.rail(rail_).info(); }

  Result<std::byte*> placeFault(uint32_t size);
  Status faultLanded(const Label& label, uint32_t size) const;
  static Status unexpectedPacket(const Label& label, uint32_t size);

  QuickLock mutex_;
  const PeerPaths peerPaths_;
  MemoryRegistry registry_{peerPaths_.device};
  WireCounters wireCounters_;
  Lanes lanes_;
  LivenessDetector detector_;
  Meter meter_;
  uint32_t openRequests_ = 0;
  uint32_t epoch_ = 0;
  uint8_t rail_ = 0;                // of the message lane
  bool confirms_ = false;           // as that rail's capabilities say
  bool released_ = false;           // NCCL has closed its handle
  std::optional<PathFault> fault_;  // what the present recovery began with

 private:
  bool run() final;
  void countRetransmits(Time now);
  void recordError(const Status& cause, const std::string& text);

  const Side side_;
  const ProcessMark mark_;
  State state_ = State::kConnecting;
  std::atomic<bool> hadTraffic_{false};
  std::atomic<bool> tickDue_{false};
  // These two are only the background thread's.
  int64_t quietTicks_ = 0;
  bool recoversAtTick_ = false;
  QueuedLane* culprit_ = nullptr;
  recorder::Recorder* recorder_ = nullptr;
  std::shared_ptr<recorder::StatsSlot> statsSlot_;
  Time nextRetransmitCount_{};
  uint64_t messagesAtRetransmitCount_ = 0;
  Status reasonForClosing_;
  Status failure_;
  bool failureReported_ = false;
  std::string faultText_;
};

}  // namespace braid
