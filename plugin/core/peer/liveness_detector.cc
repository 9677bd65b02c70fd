#include "plugin/core/peer/liveness_detector.h"

#include "plugin/base/config/timing.h"

namespace braid {
namespace {

// One lost packet proves nothing.
constexpr uint32_t kMinRetries = 2;
constexpr uint8_t kMaxDoublings = 5;
// Smaller packets pass any MTU.
constexpr uint32_t kLargePacketBytes = 1200;

// `back` is that of the return lane, whose packets are small.
Status causeOfSilence(const QueuedLane& lane, const Health& own, const Health& back, const Device& device) {
  if (!device.rails[lane.rail]->isUp()) return errors::linkDown(device.rail(lane.rail).info().name);
  const bool smallOnesPass = back.sinceHeard < own.overdue - timing::kInspectInterval * 2 && !isSilent(back);
  return own.packetBytes > kLargePacketBytes && smallOnesPass ? errors::largePacketsLost(own.packetBytes)
                                                              : errors::silent();
}

}  // namespace

bool isSilent(const Health& health, Duration minSilence) {
  return health.retries.value_or(kMinRetries) >= kMinRetries &&
         health.overdue > std::max(minSilence, health.firstRetry + timing::kInspectInterval) +
                              timing::kRoundTripsOfSilence * health.roundTrip;
}

Status checkDial(Dial::Stage stage, Pace pace, Duration waited, Duration roundTrip) {
  const bool inSetup = stage == Dial::Stage::kPreparing;
  // Slow is not dead: a host that has taken the dial is waited for. At a first connect, so is the transport.
  if (stage == Dial::Stage::kWaiting || (inSetup && pace == Pace::kConnect)) return {};
  const Duration limit = inSetup                  ? timing::kRedialInSetupAfter
                         : pace == Pace::kConnect ? timing::kRedialAtConnectAfter
                                                  : timing::kRedialAfter;
  return waited > limit + timing::kRoundTripsOfSilence * roundTrip ? errors::noAnswer(inSetup) : Status();
}

bool isHopeless(const ConnectRecord& record, const Settings& settings) {
  if (!record.triedAll || record.peer.isSlow) return false;
  const bool closed = record.peer.closedAt > record.peer.heardAt;
  if (closed &&
      (record.refusedFor >= timing::kClosedAndRefused || record.elapsed >= timing::kClosedAndSilent))
    return true;
  const bool late = settings.peerTimeout > Duration::zero() && record.elapsed > settings.peerTimeout;
  if (settings.connectRetries && record.errors > 0)
    return record.errors > static_cast<uint32_t>(*settings.connectRetries);
  return late || record.refusedFor >= timing::kRefusedAtConnect;
}

std::optional<PathFault> LivenessDetector::faultOf(const QueuedLane& lane, const Status& cause,
                                                   const Device& device, Time now) {
  if (isFinal(cause) || !device.can(lane.rail).fences) return std::nullopt;
  if (cause.code() == Code::kClosed) closedAt_ = now;
  // A queue pair fails with its link, before the background thread has seen that.
  const bool lasting =
      cause.code() == Code::kLinkDown || cause.code() == Code::kSilent || !device.rails[lane.rail]->isUp();
  return PathFault{cause, lane.rail, lane.path, lasting};
}

QueuedLane* LivenessDetector::inspect(Lanes& lanes, const Device& device, bool pending, uint32_t landed,
                                      Time now) {
  const bool advanced = std::exchange(landed_, landed) != landed;
  ranSinceJudged_ += std::min(now - std::exchange(tickedAt_, now), timing::kMaxTimeInATick);
  if (advanced || !pending) stalledSince_ = now;
  if (advanced) {
    noProgress_ = false;
    futileMoves_ = 0;
    suspicion_ = silence_ = hint_ = std::nullopt;
    lanesWork();
    return nullptr;
  }
  if (!pending && std::exchange(watching_, false)) {
    lanes.forEach([&](QueuedLane& lane) { lane->health(Attention::kIdle, now); });
    silence_.reset();
  }

  if (now >= hintUntil_) hint_.reset();
  if (pending) noteDownedLinks(lanes, device, now);
  const Duration interval = pending ? timing::kInspectInterval : timing::kIdleInspectInterval;
  const bool due = now - inspectedAt_ >= interval && (!pending || now - stalledSince_ >= interval);
  QueuedLane* broken = due ? askLanes(lanes, device, pending, now) : nullptr;

  const bool wasSuspect = suspicion_.has_value();
  suspicion_ = silence_ && !(hint_ && hint_->isLong) ? silence_ : hint_;
  if (wasSuspect && !suspicion_ && lanes.complete() && broken == nullptr) lanesWork();
  return broken;
}

// Only a change counts: a socket may well work while the NIC that has its address is down.
void LivenessDetector::noteDownedLinks(Lanes& lanes, const Device& device, Time now) {
  lanes.forEach([&](QueuedLane& lane) {
    const bool up = device.rails[lane.rail]->isUp();
    if (std::exchange(lane.linkWasUp, up) && !up)
      suspect({{errors::linkDown(device.rail(lane.rail).info().name), lane.rail, lane.path, true}}, now);
  });
}

// The lane that brings the reports probes for all. An idle connection looks only at that one.
QueuedLane* LivenessDetector::askLanes(Lanes& lanes, const Device& device, bool pending, Time now) {
  inspectedAt_ = now;
  watching_ = pending;
  silence_.reset();
  QueuedLane& back = lanes.back();
  const Health backs = back ? back->health(pending ? Attention::kProbing : Attention::kIdle, now) : Health();
  QueuedLane* broken = nullptr;
  lanes.forEach([&](QueuedLane& lane) {
    if (!pending && &lane != &back) return;
    Health health =
        &lane == &back ? backs : lane->health(back ? Attention::kWaiting : Attention::kProbing, now);
    if (health.ended && broken == nullptr) broken = &lane;
    // A data socket has long been unheard if it has only just begun to send.
    if (pending && health.packetBytes > 0) health.overdue = std::min(health.overdue, now - stalledSince_);
    if (silence_ || !isSilent(health, minSilence())) return;
    const bool besideBack = back && lane.path == back.path && &lane != &back;
    silence_ = {
        {causeOfSilence(lane, health, besideBack ? backs : Health(), device), lane.rail, lane.path, true},
        health.overdue > std::max(timing::kLongSilence, health.lastRetry)};
  });
  return broken;
}

void LivenessDetector::suspect(const Suspicion& hint, Time now) {
  hint_ = hint;
  hintUntil_ = now + timing::kHintLifetime;
  if (!suspicion_) suspicion_ = hint;
}

LivenessDetector::Verdict LivenessDetector::judge(const Situation& situation, Time now) {
  const Duration gap = now - std::exchange(judgedAt_, now);
  const Duration elapsed = std::min(std::exchange(ranSinceJudged_, {}), 3 * minSilence());
  // Lanes that open, and then fail before they carry anything, do not end an outage.
  const bool goesOn = gap <= 3 * minSilence() || awaitsResume_;
  if (!situation.pending || situation.peer.isSlow || !goesOn) lanesWork();
  if (!situation.pending) {
    closedFor_ = refusedFor_ = {};
    return Verdict::kWait;
  }
  if (const Verdict death = judgeDeath(situation, gap <= 2 * timing::kTick ? gap : timing::kTick);
      death != Verdict::kWait)
    return death;
  if (!goesOn) return Verdict::kWait;
  outage_ += elapsed;
  if (timeout_ > Duration::zero() && outage_ >= timeout_) return Verdict::kUnreachable;
  return outage_ >= timing::kOutageWorthAWarning && !std::exchange(warned_, true) ? Verdict::kWarn
                                                                                  : Verdict::kWait;
}

// Stock NCCL fails at the first close or reset that a request meets, so none of these gives up sooner.
LivenessDetector::Verdict LivenessDetector::judgeDeath(const Situation& situation, Duration elapsed) {
  const PeerEvidence& peer = situation.peer;
  const std::optional<Time> closedAt = std::max(closedAt_, peer.closedAt);
  const bool closedForGood = closedAt >= peer.heardAt;
  const bool refuses = peer.refusedAt >= peer.heardAt;
  closedFor_ = situation.lanesGone && (closedForGood || closedAt_) ? closedFor_ + elapsed : Duration();
  const Duration grace = !closedForGood ? timing::kClosedAndNotResumed
                         : refuses      ? timing::kClosedAndRefused
                                        : timing::kClosedAndSilent;
  if (closedFor_ >= grace) return Verdict::kPeerClosed;
  // A refusal beside a socket that still lives is a firewall's.
  const bool hostHasNoPeer = situation.lanesGone && refuses && !peer.socketLives && !peer.isSlow;
  refusedFor_ = hostHasNoPeer ? refusedFor_ + elapsed : Duration();
  return refusedFor_ >= timing::kRefusedAfterReset ? Verdict::kPeerRefuses : Verdict::kWait;
}

void LivenessDetector::lanesAreNew(Time now) {
  if (suspicion_) futileMoves_ = std::min<uint8_t>(futileMoves_ + 1, kMaxDoublings);
  suspicion_ = silence_ = hint_ = std::nullopt;
  closedAt_.reset();
  closedFor_ = refusedFor_ = {};
  noProgress_ = awaitsResume_ = true;
  stalledSince_ = now;
}

// It grows, so that paths which are all very slow are not swapped for ever.
Duration LivenessDetector::minSilence() const {
  return timing::kMinSilence * (1 << std::max(futileMoves_ - 1, 0));
}

}  // namespace braid
