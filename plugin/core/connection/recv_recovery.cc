// The receiver's part in recovery. It opens no lanes: it asks the sender for new ones, fences the old ones
// when those come, and then reports what it has.
#include <numeric>

#include "plugin/base/util/log.h"
#include "plugin/core/connection/recv_connection.h"

namespace braid {

void RecvConnection::attach(OpenedLane opened) {
  const std::lock_guard lock(mutex_);
  if (opened.role == LaneRole::kBulk) {
    if (!carriesData() || opened.epoch != epoch_) return opened.abandon();
    bulkLanes_ |= wire::BulkLaneSet{1} << opened.bulkIndex;
    senderWaits_ = true;
    return install(std::move(opened));
  }
  const bool isFirst = state() == State::kConnecting;
  if (!isFirst && static_cast<int32_t>(opened.epoch - epoch_) <= 0) return opened.abandon();
  drainMessageLane();
  // If the memory cannot follow, the sender will try again, and hear why.
  if (isOver() || !registry_.moveTo(opened.rail).ok()) return opened.abandon();
  const bool resumes = !isFirst || opened.epoch > 0;
  if (resumes) beginEpoch();
  if (isOver()) return opened.abandon();
  install(std::move(opened));
  senderListens_ = true;
  transition(resumes ? Trigger::kNewLanes : Trigger::kOpened);
  if (!resumes) return;

  log::detail("resumed receiving from " + peerPaths_.peerName + " on " + railInUse().name +
              " after: " + fault_->cause.message());
  detector_.lanesAreNew(timing::now());
  noteResumed();
  progress(true);
}

void RecvConnection::discard() {
  const std::lock_guard lock(mutex_);
  lanes_.abandon();
  end();
}

void RecvConnection::beginEpoch() {
  stopReporting();
  // If lanes keep failing before they carry the sender's data, that is for the sender to find.
  if (settledReports_ > 0) detector_.lanesWork();
  lanes_.forEach([&](QueuedLane& lane) { retire(lane); });
  lanes_.bulk.clear();
  nextReport_ = matcher_.rewind() ? wire::Kind::kResumeTorn : wire::Kind::kResume;
  grantFromBytes_ = 0;
  reports_ = settledReports_ = 0;
  bulkLanes_ = 0;
  bulkTotals_ = {};
  if (!fault_)
    fault_ = detector_.suspicion() ? detector_.suspicion()->fault : PathFault{errors::senderMoved(), rail_};
}

// A sender that has left can replay nothing, so what has already come is taken before the lane is given up.
void RecvConnection::drainMessageLane() {
  if (!lanes_.messages) return;
  inTick_ = true;
  if (const Status status = lanes_.messages->poll(*this); !status.ok()) handleFault(&lanes_.messages, status);
}

// After an orderly end the other lanes stay, since that is also how a finished sender closes. After a reset
// the lane of the reports goes too, which tells a sender that is idle and cannot be called.
void RecvConnection::lose(QueuedLane& lane, PathFault fault) {
  const bool wasReset = fault.cause.code() != Code::kClosed;
  const uint8_t rail = lane.rail;
  if (!fault_) fault_ = std::move(fault);
  if (&lane == &lanes_.back()) stopReporting();
  retire(lane);
  if (!wasReset) return;
  if (!lanes_.needsReturnLane) drainMessageLane();
  if (lanes_.returns) {
    lanes_.returns.push(wire::packet(wire::LaneLost{.rail = rail}));
    (void)lanes_.returns.flush();  // it only chooses the NIC that the warning names
  }
  stopReporting();
}

void RecvConnection::failAfterDraining(const Status& cause) {
  if (confirms_) lanes_.forEach([&](QueuedLane& lane) { retire(lane); });
  fail(cause);
}

void RecvConnection::stopReporting() {
  QueuedLane& back = lanes_.back();
  if (!back) return;
  if (std::exchange(senderListens_, false)) settledReports_ = back->settled();
  retire(back);
}

// The sender keeps nothing of what a lane has confirmed.
void RecvConnection::retire(QueuedLane& lane) {
  if (!lane) return;
  const Status stopped = lane->drain(*this);
  if (confirms_) finishInPlace();
  lane->abandon();
  lane.fence();
  if (!stopped.ok()) fail(stopped);
}

std::optional<DialRequest> RecvConnection::reconnectRequest(Time now) const {
  using Condition = Hello::Condition;
  const auto& suspicion = detector_.suspicion();
  DialRequest request{DialRequest::Purpose::kReconnect, epoch_};
  if (!pending() || (state() != State::kSuspect && state() != State::kReconnecting)) return std::nullopt;
  if (state() == State::kReconnecting) {
    request.fault = *fault_;
    request.condition = fault_->lasting ? Condition::kDown : Condition::kReset;
  } else if (railInUse().capabilities.fences) {
    request.fault = suspicion->fault;
    const bool allSilent = request.fault.cause.code() == Code::kSilent && peerPaths_.peer->wasAllSilent(now);
    request.condition = suspicion->isLong ? Condition::kLongSilent
                        : allSilent       ? Condition::kAllSilent
                                          : Condition::kSilent;
  } else {
    return std::nullopt;
  }
  return request;
}

Connection::Next RecvConnection::recover(std::unique_lock<QuickLock>& lock, Time now) {
  if (state() != State::kEstablished) progress(true);
  const std::optional<DialRequest> request = reconnectRequest(now);
  lock.unlock();
  const PathSearch::Outcome outcome = pursue(request, now);

  lock.lock();
  if (outcome.kind == PathSearch::Outcome::Kind::kPeerEnded) {
    // The kernel of a process that has ended still delivers what that had sent.
    drainMessageLane();
    if (outcome.dial->failure().landed || !lanes_.messages) failAfterDraining(outcome.cause);
  }
  judgeOutage(
      request && !lanes_.messages, [&] { return search_ ? search_->failuresText() : ""; }, now);
  const bool inTrouble = request || state() == State::kSuspect;
  lock.unlock();
  if (search_ && search_->isBusy(now)) return Next::kAtOnce;
  return inTrouble ? Next::kAtTick : Next::kWhenWoken;
}

PathSearch::Outcome RecvConnection::pursue(const std::optional<DialRequest>& request, Time now) {
  if (!request || request->condition != request_.condition || request->epoch != request_.epoch) {
    search_.reset();
    nextRequest_ = {};
  }
  if (!request) return {};
  request_ = *request;
  const bool isSuspect =
      request_.condition == Hello::Condition::kSilent || request_.condition == Hello::Condition::kAllSilent;
  if (!search_) {
    const std::vector<Path>& paths = peerPaths_.paths;
    PathSearch::Plan plan{.order = std::vector<size_t>(paths.size()),
                          .pace = Pace::kUrgent,
                          .request = request_,
                          .start = std::max(now, nextRequest_),
                          .task = this,
                          .prepare = [this](size_t path) { return peerPaths_.checkLink(path); }};
    std::iota(plan.order.begin(), plan.order.end(), 0);
    const PathFault& fault = request_.fault;
    std::stable_partition(plan.order.begin(), plan.order.end(),
                          [&](size_t path) { return !fault.lasting || paths[path].ownRail != fault.rail; });
    // With no other way, the kernel's retransmission is the recovery.
    const auto usual = std::ranges::find(paths, fault.rail, &Path::ownRail);
    if (isSuspect && usual != paths.end())
      std::erase_if(plan.order, [&](size_t path) { return paths[path].pair() == usual->pair(); });
    search_ = std::make_unique<PathSearch>(peerPaths_, std::move(plan));
  }
  PathSearch::Outcome outcome = search_->poll(now);
  if (isSuspect && search_->findsAllSilent(now)) peerPaths_.peer->noteAllSilent(now);
  if (outcome.kind == PathSearch::Outcome::Kind::kFound) {
    search_.reset();
    nextRequest_ = now + timing::kTimeForTheSender;
  }
  return outcome;
}

}  // namespace braid
