// The timers of connecting, liveness and recovery, and their clock.
#pragma once

#include "plugin/base/util/clock.h"

namespace braid::timing {

using namespace std::chrono_literals;

// Tests put a clock of their own here.
using ClockFunction = Time (*)();
inline ClockFunction clock = Clock::now;
inline Time now() { return clock(); }

// The background thread

// Each connection is looked at this often.
inline constexpr Duration kTick = 50ms;
// Long enough that the gaps within a training step do not cost page faults.
inline constexpr Duration kQuietBeforeRest = 400ms;
// Handshakes and replays under way are polled this often, for so long after their last step.
inline constexpr Duration kFastPoll = 1ms;
inline constexpr Duration kFastPollFor = 200ms;
// While NCCL polls accept, its thread answers the callers.
inline constexpr Duration kYieldToAccept = 2ms;
// A longer gap between two looks means that this process was stopped, which is no fault of the peer.
inline constexpr Duration kMaxTimeInATick = 1s;
// Counting retransmissions costs a system call for each lane.
inline constexpr Duration kRetransmitCountInterval = 1s;

// Silence

// The kernel is asked about a connection this often while it waits, and this often while it is idle.
inline constexpr Duration kInspectInterval = 200ms;
inline constexpr Duration kIdleInspectInterval = 1s;
// Outlasts TCP's first two retransmissions. It grows with the round trip, and after moves that did not help.
inline constexpr Duration kMinSilence = 1200ms;
inline constexpr int kRoundTripsOfSilence = 4;
// By now a queue is less likely than a middlebox that has lost the flow, which a new dial would cure.
inline constexpr Duration kLongSilence = 10s;
// Dials that get no answer for this long show that the other paths are silent too. Queues that hold up all
// paths never empty at quite the same moment, so the first to answer is not preferred for a while.
inline constexpr Duration kAllPathsSilent = kMinSilence / 2;
inline constexpr Duration kGraceAfterAllSilent = kMinSilence;
// A downed link, or the receiver's word, makes a lane suspect until the sender's own probes can tell.
inline constexpr Duration kHintLifetime = 3s;
inline constexpr Duration kOutageWorthAWarning = 3s;

// Keepalive

// Keeps idle data sockets known to middleboxes.
inline constexpr std::chrono::seconds kDataKeepalive = 60s;
// An idle sender must find a fault well before its receiver gives up, since that may be unable to call.
inline constexpr std::chrono::seconds kControlKeepalive = 10s;
inline constexpr std::chrono::seconds kFastKeepalive = 1s;
// The kernel ends a socket after 127 unanswered probes, so in a long outage they come more slowly.
inline constexpr std::chrono::seconds kSlowKeepalive = 10s;
// A queue pair that waits is probed with a read, and its socket is asked whether the peer has ended.
inline constexpr Duration kRdmaProbeInterval = 600ms;
inline constexpr Duration kRdmaSocketInterval = 100ms;
// A port's events tell of its link. This is for a driver that has none.
inline constexpr Duration kPortQueryInterval = 400ms;
// A queue pair that has been stopped completes its receives well within this.
inline constexpr Duration kDrainTime = 200ms;
// A RoCE queue pair whose neighbour is known connects within this, so its caller waits.
inline constexpr Duration kUsualTimeToConnect = 3ms;
// First connects pass over rails that have failed, unless all others fail too.
inline constexpr Duration kLaneFailureLifetime = 300s;

// Death

// After an orderly close. A proxy may close for a peer that lives, which then gets this long to show itself.
inline constexpr Duration kClosedAndRefused = 500ms;
inline constexpr Duration kClosedAndSilent = 3s;
inline constexpr Duration kClosedAndNotResumed = 10s;
// Resets and refusals may be a firewall's, as well as those of a host that has restarted.
inline constexpr Duration kRefusedAfterReset = 10s;
// As long as stock NCCL retries a first connect.
inline constexpr Duration kRefusedAtConnect = 60s;

// Dialing

// When a fresh dial starts beside one that gets no answer. It notices a repair sooner than one that has
// backed off. These grow with the round trip.
inline constexpr Duration kRedialAfter = 1200ms;
inline constexpr Duration kRedialAtConnectAfter = 3500ms;  // outlasts two lost SYNs
inline constexpr Duration kRedialInSetupAfter = 3s;
// The first dial goes on for this long, as the path may only be slow.
inline constexpr Duration kSlowDialLifetime = 60s;
// How long a better path has the race to itself.
inline constexpr Duration kLeadWhileConnecting = 150ms;
inline constexpr Duration kLeadOnceTaken = 1s;
inline constexpr Duration kLeadOfAFailingPath = 20ms;
// Backoff of a connection without lanes: short at first, since most faults are.
inline constexpr Duration kFirstUrgentBackoff = 100ms;
inline constexpr Duration kMaxUrgentBackoff = 400ms;
inline constexpr Duration kStockRetrySleep = 100ms;
// Backoff of the probes for a lost rail or a missing bulk lane.
inline constexpr Duration kFirstProbeBackoff = 250ms;
inline constexpr Duration kMaxProbeBackoff = 3s;
// After a shortage of descriptors or ports, no extra stream is opened for this long.
inline constexpr Duration kShortageLifetime = 30s;
// A path that fails this soon after it was taken is held back, twice as long each time: each try stalls
// the job.
inline constexpr Duration kTrialTime = 4s;
inline constexpr Duration kFirstHold = 250ms;
inline constexpr Duration kRelapseBackoffStep = 20ms;
// A sender that has heard a reconnect request is left to it for this long.
inline constexpr Duration kTimeForTheSender = 1s;
// A peer's host that has taken a dial this long ago has a process that is stopped or starved.
inline constexpr Duration kSlowAnswer = 1s;

// Accepting

// A real peer that is dropped for its silence simply calls again.
inline constexpr Duration kHelloTimeout = 5s;
inline constexpr Duration kSweepInterval = 100ms;
// Running out of descriptors is an error only if it lasts.
inline constexpr Duration kToleratedShortage = 2s;
// A sender whose lane does not work tries another rail at once.
inline constexpr Duration kTimeToTryAnotherRail = 2500ms;

// Closing

// What a closing connection has yet to send gets a moment. On a dead network only the first one waits.
inline constexpr Duration kLinger = 250ms;
inline constexpr Duration kPauseAfterLinger = 5s;
// A control socket outlives the last connection, since the next communicator often follows at once.
inline constexpr Duration kPeerLinger = 1s;

// Warnings

// Connections to a peer find the same change within this time, and share one warning.
inline constexpr Duration kSameEvent = 5s;
inline constexpr Duration kSlowLaneWorthAWarning = 5s;
inline constexpr Duration kNoAnswerWorthAWarning = 30s;
inline constexpr Duration kUnpolledListenerWorthAWarning = 60s;

}  // namespace braid::timing
