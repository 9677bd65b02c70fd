// The sender's part in recovery. It drops all lanes when any breaks, or when one is silent and another path
// answers. It opens new ones, waits for the receiver's word that the old ones are fenced, and replays what
// that lacks.
#include "plugin/core/connection/send_connection.h"

namespace braid {

void SendConnection::onReconnectRequest(uint32_t epoch, uint8_t rail, Hello::Condition condition,
                                        const Status& cause) {
  using Condition = Hello::Condition;
  const std::lock_guard lock(mutex_);
  if (state() == State::kReconnecting) {
    receiverWaits_ = true;
    wake();
  }
  if (!lanes_.messages || epoch != epoch_) return;
  if (condition == Condition::kAllSilent) return peerPaths_.peer->noteAllSilent(timing::now());
  QueuedLane& culprit = laneTo(rail);
  const PathFault fault{cause, culprit.rail, culprit.path, condition != Condition::kReset};
  if (condition == Condition::kSilent || condition == Condition::kLongSilent) {
    detector_.suspect({fault, condition == Condition::kLongSilent}, timing::now());
    followDetector();
  } else {
    receiverWaits_ = true;
    lose(culprit, fault);
    transition(Trigger::kLaneLost);
  }
}

// The message lane, unless only another ends at this rail of the receiver's.
QueuedLane& SendConnection::laneTo(uint8_t peerRail) {
  QueuedLane* found = &lanes_.messages;
  lanes_.forEach([&](QueuedLane& lane) {
    if (peerPaths_.paths[found->path].peerRail != peerRail &&
        peerPaths_.paths[lane.path].peerRail == peerRail)
      found = &lane;
  });
  return *found;
}

// The return lane stays until there is a new one. A receiver that exits resets the other lanes, while its
// last acknowledgement may still be on its way.
void SendConnection::lose(QueuedLane& lane, PathFault fault) {
  if (lostPeerRail_ && &lane == &lanes_.returns) {
    const QueuedLane& culprit = laneTo(*lostPeerRail_);
    fault.rail = culprit.rail;
    fault.path = culprit.path;
  }
  QueuedLane returns = carriesData() && &lane != &lanes_.returns ? std::move(lanes_.returns) : QueuedLane();
  if (state() != State::kReconnecting) {
    news_.lost = fault;
    news_.lostWithoutProgress = detector_.noProgress();
  }
  if (!fault_) fault_ = std::move(fault);
  dropLanes();
  lanes_.returns = std::move(returns);
}

// A send that no lane has settled stays open until a replay has, but the replay needs its copy.
void SendConnection::dropLanes() {
  finishEager();
  for (uint32_t index = 0; index < unsettled_.size(); ++index) {
    SendRequest& request = *unsettled_[index];
    request.settledAt = UINT64_MAX;
    if (!log_.acknowledged(request.sequence)) request.keepCopy();
  }
  lanes_.abandon();
  cut_ = {};
  striper_ = {};
  spansPairs_ = false;
  lostPeerRail_.reset();
}

bool SendConnection::holdsOnlyCopy() {
  const std::lock_guard lock(mutex_);
  return !isOver() && log_.holdsData() && (!carriesData() || log_.replaying() || !lanes_.messages.empty());
}

PathSelector::Goal SendConnection::goal() const {
  using Kind = PathSelector::Goal::Kind;
  if (isOver()) return {};
  if (state() == State::kReconnecting) {
    if (pending() || receiverWaits_) return {Kind::kReplace};
    // The receiver may be unable to call and ask. One that has closed its end wants nothing more.
    return {fault_->cause.code() == Code::kClosed ? Kind::kNone : Kind::kReplaceIdle};
  }
  if (const auto& suspicion = detector_.suspicion()) {
    return {.kind = suspicion->isLong ? Kind::kLeaveLongSuspect : Kind::kLeaveSuspect,
            .suspect = suspicion->fault.path,
            .staysOnFabric = !suspicion->isLong && suspicion->fault.cause.code() == Code::kSilent};
  }
  return {.kind = state() == State::kEstablished ? Kind::kImprove : Kind::kNone,
          .wantsBulkLanes = carriesBulk_};
}

Connection::Next SendConnection::recover(std::unique_lock<QuickLock>& lock, Time now) {
  progress(true);
  const PathSelector::Goal wanted = goal();
  const News news = std::exchange(news_, {});
  lock.unlock();
  if (news.resumed) pathSelector_.tellOfArrival(news.resumedAfter);
  if (news.lost) pathSelector_.blame(*news.lost, news.lostWithoutProgress, now);
  const std::optional<CloseRecord> closeRecord = pathSelector_.pursue(wanted, now);

  lock.lock();
  if (closeRecord && !isOver()) endWith(*closeRecord);
  if (wanted.leavesSuspect() && pathSelector_.foundPath()) {
    // The old lanes may have answered since the last look.
    detector_.lookAgain();
    inspect();
  }
  if (!isOver() && !(wanted.leavesSuspect() && !detector_.suspicion() && lanes_.messages)) adopt(now);
  const bool dials = wanted.kind != PathSelector::Goal::Kind::kNone;
  judgeOutage(
      state() == State::kReconnecting && dials, [&] { return pathSelector_.failuresText(); }, now);
  // NCCL may have nothing more to ask of this connection, so the replay is the background thread's too.
  const bool resumes =
      state() == State::kResuming || (carriesData() && (log_.replaying() || !lanes_.messages.empty()));
  const bool inTrouble = state() == State::kSuspect || state() == State::kResuming;
  const bool hurries = resumes && now - newLanesAt_ < timing::kFastPollFor;
  lock.unlock();
  pathSelector_.tidyUp();
  if (hurries || pathSelector_.isBusy(now)) return Next::kAtOnce;
  return inTrouble || pathSelector_.hasWork() ? Next::kAtTick : Next::kWhenWoken;
}

void SendConnection::adopt(Time now) {
  const std::optional<size_t> path = pathSelector_.foundPath();
  if (!path) {
    // The lanes may have been lost while these were dialed.
    if (!carriesData()) return;
    for (OpenedLane& lane : pathSelector_.commitBulkLanes(now)) install(std::move(lane));
    spansPairs_ = pathSelector_.spansPairs();
    return;
  }
  if (!registry_.moveTo(peerPaths_.paths[*path].ownRail).ok()) return;
  if (const auto& suspicion = detector_.suspicion(); suspicion && lanes_.messages)
    lose(lanes_.messages, suspicion->fault);
  if (const auto lost = std::exchange(news_.lost, std::nullopt))
    pathSelector_.blame(*lost, news_.lostWithoutProgress, now);
  auto lane = pathSelector_.commitMessageLane(now);
  if (!lane.ok()) {
    // The receiver may have left the present lanes for this one.
    lose(lanes_.returns, {lane.status(), peerPaths_.paths[*path].ownRail, static_cast<uint8_t>(*path)});
    return transition(Trigger::kLaneLost);
  }
  dropLanes();
  install(std::move(*lane));
  detector_.lanesAreNew(now);
  newLanesAt_ = now;
  transition(Trigger::kNewLanes);
}

// The receiver's last acknowledgement may be all that was lost.
void SendConnection::endWith(const CloseRecord& closeRecord) {
  if (closeRecord.landed && *closeRecord.landed - log_.landed() <= log_.nextSequence() - log_.landed())
    acknowledge(*closeRecord.landed);
  finishEager();
  lanes_.abandon();
  fail(closeRecord.cause);
}

void SendConnection::resume(const wire::Report& report) {
  log_.rewind(report);
  grantsWanted_ = true;
  eagerInARow_ = 0;
  news_.resumed = true;
  news_.resumedAfter = fault_;
  noteResumed();
}

// Strictly in order. Every in-place message had a grant before, so its buffer is posted and will get another.
Status SendConnection::replay() {
  while (log_.replaying()) {
    if (cut_.request != nullptr || lanes_.messages.full()) return {};
    const SendLog::Replay next = log_.nextReplay();
    if (next.inPlace == nullptr) {
      if (!next.matched || next.torn)
        lanes_.messages.push(wire::eager(next.sequence, next.tag, next.copy, next.size, eagerFlags_));
      log_.replayed(!next.matched);
    } else if (next.matched && next.inPlace->size == 0) {
      next.inPlace->settledAt = lanes_.messages.pushed();
      log_.replayed(false);
    } else {
      const wire::Grant* found = log_.grantFor(next.tag);
      if (found == nullptr) return {};
      const wire::Grant grant = *found;
      log_.replayed(true);
      BRAID_TRY(sendInPlace(*next.inPlace, grant, !next.matched));
    }
  }
  for (uint32_t index = 0; index < unsettled_.size(); ++index)
    unsettled_[index]->settledAt = lanes_.messages.pushed();
  return {};
}

}  // namespace braid
