// Decides when compression pays, from the queue for a lane's link and the load of its thread.
#pragma once

#include "plugin/base/config/settings.h"
#include "plugin/transport/lane.h"

namespace braid::codec {

// For the calling thread's load.
void countCodingTime(Time start, Time end);

// Times a call that may move part of a large frame, for the calling thread's load.
class MovingTime {
 public:
  explicit MovingTime(bool isLarge) : start_(isLarge ? Clock::now() : Time()) {}

  // A call that moved nothing was only waiting.
  void end(bool moved) const {
    if (moved && start_ != Time()) count();
  }

 private:
  void count() const;

  const Time start_;
};

// For lanes whose sending costs the thread no time.
void countMovedByNic(uint64_t bytes);

// Says whether coding pays on one lane: while its bytes queue for the link, and the thread has time to spare.
// Once coding holds the link up, the queue empties, and pieces go as they are until it is back.
class Gate {
 public:
  struct LinkProgress {
    uint64_t deliveredBytes;
    Duration minRoundTrip;
    uint64_t bytesPerSecond = 0;  // 0 if it is not known
  };

  enum class Mover : uint8_t { kKernel, kNic };

  explicit Gate(Compression mode, Mover mover = Mover::kKernel) : mode_(mode), mover_(mover) {}

  bool isOpen() const;

  // After the lane has taken part of a large frame. `bytes` is its running total.
  void noteSent(uint64_t bytes);
  // For a lane that learns it at no cost. The look itself may come only with the next burst.
  void noteDelivered(uint64_t bytes) {
    if (mark_ && !mark_->wasInTime && bytes >= mark_->bytes && !wantsProgress()) mark_->wasInTime = true;
  }
  // Whether to call noteProgress(). Asking is cheap.
  bool wantsProgress() const { return mark_ && Clock::now() >= mark_->nextLook; }
  void noteProgress(const std::optional<LinkProgress>& progress, Time now);

 private:
  // How much the lane had taken at some time.
  struct Mark {
    uint64_t bytes;
    Time at;
    uint64_t movedByNic;  // for all lanes of the thread
    Time nextLook;
    std::optional<uint64_t> deliveredWhenDue;  // if that was too little
    bool wasInTime = false;
  };

  Duration lookAfter() const;
  void score(int change, Time now);

  const Compression mode_;
  const Mover mover_;
  std::optional<Mark> mark_;
  Time nextMark_{};
  Duration minRoundTrip_{};
  int queueScore_ = 0;
};

}  // namespace braid::codec
