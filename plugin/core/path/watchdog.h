#pragma once

#include "plugin/core/connect/dial.h"
#include "plugin/core/datapath/lanes.h"

namespace braid {

// Finds the faults that no lane reports, and times how long the peer has been out of reach. It judges only
// by the word of NICs and kernels: that the peer's process does nothing proves nothing.
//
// A lane is broken once it is reset or its link goes down. One that is only silent may be behind a long
// queue, so it is kept: the connection leaves it only for another path that answers first.
class Watchdog {
 public:
  struct Finding {
    QueuedLane* lane;
    Status cause;
    bool lasting = true;
  };
  struct Suspicion {
    PathFault pathFault;
    // By now a queue is less likely than a middlebox that has lost the flow, which a new dial would cure.
    bool isLong = false;
  };
  enum class Verdict : uint8_t { kWait, kWarn, kGiveUp };

  // A `timeout` of zero is never.
  Watchdog(Duration timeout, Time now) : timeout_(timeout), stalledSince_(now), lastJudged_(now) {}

  // These two are called at each tick. The first gives a lane that is broken. `landed` counts the messages
  // that are known to have arrived.
  std::optional<Finding> inspect(Lanes& lanes, const Device& device, bool pending, uint32_t landed, Time now);
  Verdict judge(bool cutOff, bool peerIsSlow, Time now);

  // While a lane is silent.
  const std::optional<Suspicion>& suspicion() const { return suspicion_; }

  void lanesAreNew(Time now);
  // No message has arrived through the present lanes.
  bool noProgress() const { return noProgress_; }
  Duration timeout() const { return timeout_; }

 private:
  Duration maxWait() const;
  void endOutage();

  Duration timeout_;
  uint32_t landed_ = 0;
  uint8_t silences_ = 0;  // that ended in new lanes, since the last message
  std::optional<Suspicion> suspicion_;
  bool pending_ = false;
  bool noProgress_ = false;
  bool probing_ = false;
  bool warned_ = false;
  Time stalledSince_;
  Time nextProbe_{};
  Time lastJudged_;
  Time lastCutOff_{};
  Duration outage_{};
};

}  // namespace braid
