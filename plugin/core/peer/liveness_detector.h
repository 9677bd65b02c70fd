// The one place that decides that a path has failed or a peer has gone. It judges by the word of NICs and
// kernels: that the peer's process does nothing proves nothing.
#pragma once

#include "plugin/base/config/timing.h"
#include "plugin/core/datapath/lanes.h"
#include "plugin/core/peer/peer.h"

namespace braid {

// Watches one end of a connection. A lane is broken once its transport has ended it. One that is silent, or
// whose link is down, is only suspect: it is kept until another path has answered.
class LivenessDetector {
 public:
  struct Suspicion {
    PathFault fault;
    bool isLong = false;  // even a new lane on the same path, or on a slower fabric, is worth a try
  };
  struct Situation {
    bool pending;    // NCCL waits, or messages are unacknowledged
    bool lanesGone;  // nothing more can arrive, and the peer is being dialed
    PeerEvidence peer;
  };
  enum class Verdict : uint8_t { kWait, kWarn, kUnreachable, kPeerClosed, kPeerRefuses };

  // A `timeout` of zero is never.
  LivenessDetector(Duration timeout, Time now) : timeout_(timeout), stalledSince_(now) {}

  // What a lane's own failure means for its path. Empty if new lanes would not cure it.
  std::optional<PathFault> faultOf(const QueuedLane& lane, const Status& cause, const Device& device,
                                   Time now);

  // At each tick. It gives a lane that is broken. `landed` counts the messages known to have arrived.
  QueuedLane* inspect(Lanes& lanes, const Device& device, bool pending, uint32_t landed, Time now);
  // Makes the next inspect() ask the lanes.
  void lookAgain() { inspectedAt_ = {}; }
  // The receiver's word.
  void suspect(const Suspicion& hint, Time now);
  const std::optional<Suspicion>& suspicion() const { return suspicion_; }

  // While the lanes are suspect or lost, at least at each tick.
  Verdict judge(const Situation& situation, Time now);

  void lanesAreNew(Time now);
  void lanesHaveResumed() { awaitsResume_ = false; }
  // They have done all that was asked of them.
  void lanesWork() { outage_ = {}, warned_ = false; }
  // No message has arrived through the present lanes.
  bool noProgress() const { return noProgress_; }

 private:
  void noteDownedLinks(Lanes& lanes, const Device& device, Time now);
  QueuedLane* askLanes(Lanes& lanes, const Device& device, bool pending, Time now);
  Verdict judgeDeath(const Situation& situation, Duration elapsed);
  Duration minSilence() const;

  const Duration timeout_;
  uint32_t landed_ = 0;
  bool noProgress_ = false;
  bool awaitsResume_ = false;
  uint8_t futileMoves_ = 0;  // since the last message
  bool watching_ = false;
  Time stalledSince_;
  Time inspectedAt_{};
  std::optional<Suspicion> suspicion_;
  std::optional<Suspicion> silence_;
  std::optional<Suspicion> hint_;
  Time hintUntil_{};

  Time tickedAt_{};
  Time judgedAt_{};
  Duration ranSinceJudged_{};  // without the time for which this process was stopped
  Duration outage_{};
  bool warned_ = false;
  std::optional<Time> closedAt_;  // a lane's orderly end
  Duration closedFor_{};
  Duration refusedFor_{};
};

// Whether a socket or queue pair has gone unanswered for longer than loss or a queue would explain.
bool isSilent(const Health& health, Duration minSilence = timing::kMinSilence);

// Fails if a dial has been at one stage for too long.
Status checkDial(Dial::Stage stage, Pace pace, Duration waited, Duration roundTrip);

// How a first connect has gone so far.
struct ConnectRecord {
  Duration elapsed{};
  Duration refusedFor{};
  uint32_t errors = 0;  // the most on one route; silence is none
  bool triedAll = false;
  PeerEvidence peer;
};
bool isHopeless(const ConnectRecord& record, const Settings& settings);

}  // namespace braid
