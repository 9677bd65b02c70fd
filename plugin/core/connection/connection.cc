#include "plugin/core/connection/connection.h"

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/connect/socket_budget.h"

namespace braid {
namespace {

constexpr size_t kMessageQueueDepth = 32;
constexpr size_t kBulkQueueDepth = 16;

}  // namespace

Connection::Connection(PeerPaths peerPaths, Side side)
    : peerPaths_(std::move(peerPaths)), detector_(peerPaths_.peerTimeout, timing::now()), side_(side) {}

void Connection::transition(Trigger trigger) {
  const std::optional<State> next = stateAfter(state_, trigger);
  if (!next && !isOver()) {
    failure_ = {Blame::kSystem, format("internal error: trigger %d in the state %s; please report it",
                                       static_cast<int>(trigger), nameOf(state_))};
    lanes_.abandon();
  }
  if (isOver() || next == state_) return;
  state_ = next.value_or(State::kFailed);
  meter_.stats.noteState(nameOf(state_), timing::now());
  if (trigger != Trigger::kOpened && trigger != Trigger::kClosed) wake();
}

// Registering can take long, and NCCL does it while the connection carries traffic.
Result<Registration*> Connection::registerMemory(const Memory& memory) {
  auto prepared = registry_.prepare(memory);
  BRAID_TRY(prepared.status());
  const std::lock_guard lock(mutex_);
  return registry_.add(std::move(*prepared));
}

void Connection::withdraw(const Registration* memory) {
  const std::lock_guard lock(mutex_);
  if (!isOver() && hasOpenRequestIn(memory)) {
    fail(errors::aborted());
    recordError(failure_, "the job was aborted");
  }
  registry_.remove(memory);
}

Status Connection::cover(size_t rail) {
  const std::lock_guard lock(mutex_);
  return registry_.cover(rail);
}

void Connection::onTick() {
  tickDue_.store(true, std::memory_order_relaxed);  // a busy connection is kept up by its own thread
  if (recoversAtTick_) peerPaths_.peer->work().run(*this);
  if (hadTraffic_.exchange(false, std::memory_order_relaxed)) {
    quietTicks_ = 0;
    return;
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  progress(true);
  if (quietTicks_++ != timing::kQuietBeforeRest / timing::kTick) return;
  releaseMemory();
  lanes_.forEach([](QueuedLane& lane) { lane->rest(); });
}

bool Connection::run() {
  std::unique_lock lock(mutex_);
  const Next next = recover(lock, timing::now());
  recoversAtTick_ = next != Next::kWhenWoken;
  return next == Next::kAtOnce;
}

void Connection::giveReasonForClosing(const Status& reason) {
  const std::lock_guard lock(mutex_);
  reasonForClosing_ = reason;
}

std::optional<CloseRecord> Connection::closeRecord() {
  const std::lock_guard lock(mutex_);
  return isOver() ? std::optional(CloseRecord{failure_, landed()}) : std::nullopt;
}

void Connection::install(OpenedLane opened) {
  const auto fill = [&](QueuedLane& place, std::unique_ptr<Lane> lane, size_t depth) {
    lane->countIn(wireCounters_);
    place = {std::move(lane), depth};
    place.rail = opened.rail;
    place.path = opened.path;
    place.linkWasUp = peerPaths_.device.rails[opened.rail]->isUp();
  };
  QueuedLane& place = lanes_.placeOf(opened);
  if (place) return opened.abandon();
  const bool isBulk = opened.role == LaneRole::kBulk;
  const size_t senderDepth = isBulk ? kBulkQueueDepth : kMessageQueueDepth;
  fill(place, std::move(opened.lane), side_ == Side::kSender ? senderDepth : 1);
  if (isBulk) return;
  rail_ = opened.rail;
  confirms_ = railInUse().capabilities.confirms;
  epoch_ = opened.epoch;
  lanes_.needsReturnLane = opened.returnLane != nullptr;
  if (opened.returnLane) fill(lanes_.returns, std::move(opened.returnLane), 1);
}

void Connection::progress(bool inTick) {
  if (isOver()) return;
  if (const Status status = advance(inTick); !status.ok()) [[unlikely]]
    handleFault(std::exchange(culprit_, nullptr), status);
  if (tickDue_.load(std::memory_order_relaxed)) [[unlikely]]
    inspect();
}

void Connection::handleFault(QueuedLane* lane, const Status& cause) {
  auto fault =
      lane == nullptr ? std::nullopt : detector_.faultOf(*lane, cause, peerPaths_.device, timing::now());
  if (!fault) return fail(cause);
  lose(*lane, std::move(*fault));
  transition(Trigger::kLaneLost);
}

void Connection::inspect() {
  tickDue_.store(false, std::memory_order_relaxed);
  const Time now = timing::now();
  if (released_ && !pending()) end();
  if (isOver()) return;
  if (QueuedLane* broken = detector_.inspect(lanes_, peerPaths_.device, pending(), landed(), now)) {
    // Without a fence there is no recovery, and the lane's own word on its end is the better one.
    if (railInUse().capabilities.fences) handleFault(broken, errors::reset());
  } else if (state_ == State::kEstablished && !lanes_.bulk.empty() &&
             railInUse().capabilities.ridesHandshake && perProcess<SocketBudget>().isShort(now)) {
    handleFault(&lanes_.messages, errors::shortOfSockets());
  }
  followDetector();
  publishStats(now);
}

void Connection::followDetector() {
  if (state_ == State::kEstablished && detector_.suspicion()) transition(Trigger::kSuspected);
  if (state_ == State::kSuspect && !detector_.suspicion()) transition(Trigger::kCleared);
}

void Connection::judgeOutage(bool lanesGone, const std::function<std::string()>& tried, Time now) {
  using Verdict = LivenessDetector::Verdict;
  const auto& suspicion = detector_.suspicion();
  const bool cutOff = suspicion || state_ == State::kReconnecting;
  if (isOver() || !cutOff) return;
  const Verdict verdict = detector_.judge({pending(), lanesGone, peerPaths_.peer->evidence(now)}, now);
  if (verdict == Verdict::kWait) return;
  if (verdict == Verdict::kPeerClosed) return fail(errors::peerClosed());
  if (verdict == Verdict::kPeerRefuses) return fail(errors::peerRefuses());
  const Status cause = errors::withTries(suspicion ? suspicion->fault.cause : fault_->cause, tried());
  if (verdict == Verdict::kUnreachable) return fail(errors::unreachable(peerPaths_.peerTimeout, cause));
  if (released_) return;
  peerPaths_.peer->tell({.kind = Event::Kind::kOutage,
                         .peer = peerPaths_.peerName,
                         .cause = cause,
                         .limit = peerPaths_.peerTimeout});
}

void Connection::fail(const Status& cause) {
  if (isOver()) return;
  failure_ = cause;
  if (cause.code() == Code::kUnreachable) lanes_.abandon();  // a reset may pass where data does not
  if (QueuedLane& lane = side_ == Side::kSender ? lanes_.messages : lanes_.back()) {
    const std::string& text = cause.message();
    lane.push(wire::packet(wire::Fault{.blame = cause.blame(), .code = cause.code()},
                           reinterpret_cast<const std::byte*>(text.data()),
                           std::min<size_t>(text.size(), wire::kMaxFaultBytes)));
    (void)lane.flush();  // if this fails, the peer learns when it calls
  }
  lanes_.fence();
  transition(Trigger::kFailed);
}

void Connection::end() {
  released_ = true;
  if (!isOver()) failure_ = errors::closed(reasonForClosing_);
  transition(Trigger::kClosed);
  publishStats(timing::now());
  lanes_.fence();
}

Status Connection::reportFailure(const Status& cause) {
  if (!std::exchange(failureReported_, true)) {
    const std::string text =
        format("%s %s over %s on %s failed: %s", side_ == Side::kSender ? "sending to" : "receiving from",
               peerPaths_.peerName.c_str(), railInUse().transportName.c_str(), railInUse().name.c_str(),
               cause.message().c_str());
    log::warn(text);
    recordError(cause, text);
  }
  return cause;
}

Result<std::byte*> Connection::placeFault(uint32_t size) {
  if (size > wire::kMaxFaultBytes) return malformed(format("a fault text of %u bytes", size));
  faultText_.resize(wire::kMaxFaultBytes);
  return reinterpret_cast<std::byte*>(faultText_.data());
}

Status Connection::faultLanded(const Label& label, uint32_t size) const {
  const auto fault = std::bit_cast<wire::Fault>(label);
  return errors::reportedByPeer(fault.blame, fault.code, printable({faultText_.data(), size}));
}

Status Connection::unexpectedPacket(const Label& label, uint32_t size) {
  return malformed(format("an unexpected packet of kind %u with %u bytes", label[0] & 0xff, size));
}

}  // namespace braid
