// The sender's part in recovery. It drops all lanes when any breaks, or when one is silent and another path
// answers. It opens new ones, waits for the receiver's word that the old ones are fenced, and replays what
// that lacks.
#include "plugin/core/connection/send_connection.h"

namespace braid {

void SendConnection::onReconnectRequest(uint32_t epoch, const PathFault& reconnectRequest) {
  const std::lock_guard lock(mutex_);
  if (failed()) return;
  reconnectRequested_ |= resuming_ || epoch == pathSelector_.epoch();
  if (lanes_.messages && epoch == pathSelector_.epoch()) {
    QueuedLane* culprit = &lanes_.messages;
    lanes_.forEach([&](QueuedLane& lane) {
      if (peerPaths_.paths[culprit->path].peerRail != reconnectRequest.rail &&
          peerPaths_.paths[lane.path].peerRail == reconnectRequest.rail) {
        culprit = &lane;
      }
    });
    handleFault(culprit, reconnectRequest.cause, reconnectRequest.lasting);
  }
  timersDue_ = true;
  progress(true);
}

void SendConnection::lose(QueuedLane& /*lane*/, PathFault pathFault) {
  pathSelector_.lose(pathFault, watchdog_.noProgress(), peerPaths_.clock());
  if (!pathFault_) pathFault_ = std::move(pathFault);
  dropLanes();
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
  resuming_ = true;
}

Status SendConnection::recover(Time now) {
  if (closed_ && log_.empty()) {
    end();
    return {};
  }
  if (const Watchdog::Suspicion* silent = lanes_.messages ? suspicion() : nullptr) {
    PathSelector::News news = pathSelector_.evade(*silent, watchdog_.noProgress(), now);
    if (!news.lanes.empty() && !pathFault_) pathFault_ = silent->pathFault;
    return adopt(std::move(news), now);
  }
  pathSelector_.stopEvading();
  if (lanes_.messages) return resuming_ ? Status() : adopt(pathSelector_.improve(carriesBulk_, now), now);
  // A receiver that has never been heard from may still be waiting in accept.
  if (pending() || reconnectRequested_ || !heardFromReceiver_) return adopt(pathSelector_.seek(now), now);
  pathSelector_.stop();
  return {};
}

Status SendConnection::adopt(PathSelector::News news, Time now) {
  timersDue_ = news.busy;
  if (news.end) {
    // The receiver's last acknowledgement may be all that was lost.
    if (news.end->landed - log_.landed() <= log_.nextSequence() - log_.landed())
      acknowledge(news.end->landed);
    finishEager();
    return news.end->cause;
  }
  if (!news.lostAll.ok() && lanes_.messages) handleFault(&lanes_.messages, news.lostAll);
  if (!news.lanes.empty() && news.lanes[0].role != LaneRole::kBulk) {
    dropLanes();
    watchdog_.lanesAreNew(now);
  }
  for (OpenedLane& opened : news.lanes) install(std::move(opened));
  return {};
}

void SendConnection::resume(const wire::Report& report) {
  log_.rewind(report);
  resuming_ = reconnectRequested_ = false;
  grantsWanted_ = true;
  timersDue_ = true;
  eagerInARow_ = 0;
  noteResumed(pathFault_);
  pathSelector_.arrive(std::exchange(pathFault_, std::nullopt));
}

// Strictly in order. Every in-place message had a grant before, so its buffer is posted and will get another.
Status SendConnection::replay() {
  while (log_.replaying()) {
    if (cut_.request != nullptr || lanes_.messages.full()) return {};
    const SendLog::Replay next = log_.nextReplay();
    if (next.inPlace == nullptr) {
      if (!next.matched || next.torn)
        lanes_.messages.push(wire::eager(next.sequence, next.tag, next.copy, next.size));
      log_.replayed(!next.matched);
    } else if (next.matched && next.inPlace->size == 0) {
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
