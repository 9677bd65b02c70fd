// The sender's part in recovery: it drops all lanes at a fault of any, opens new ones, waits for the
// receiver's word that the old ones are fenced, and replays what that lacks.
#include "plugin/core/connection/send_connection.h"

namespace braid {

void SendConnection::heedComplaint(uint32_t epoch, const Breach& complaint) {
  const std::lock_guard lock(mutex_);
  if (failed()) return;
  summoned_ |= resuming_ || epoch == navigator_.epoch();
  if (lanes_.messages && epoch == navigator_.epoch()) {
    QueuedLane* culprit = &lanes_.messages;
    lanes_.forEach([&](QueuedLane& lane) {
      if (reach_.paths[culprit->path].peerRail != complaint.rail &&
          reach_.paths[lane.path].peerRail == complaint.rail) {
        culprit = &lane;
      }
    });
    handleFault(culprit, complaint.cause, complaint.lasting);
  }
  upkeepDue_ = true;
  progress(true);
}

void SendConnection::lose(QueuedLane& /*lane*/, Breach breach) {
  navigator_.lose(breach, watchdog_.fruitless(), reach_.clock());
  if (!breach_) breach_ = std::move(breach);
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

Status SendConnection::mend(Time now) {
  if (closed_ && log_.empty()) {
    end();
    return {};
  }
  if (lanes_.messages) return resuming_ ? Status() : adopt(navigator_.improve(carriesBulk_, now), now);
  // A receiver that has never been heard from may still be waiting in accept.
  if (pending() || summoned_ || !heardFromReceiver_) return adopt(navigator_.seek(now), now);
  navigator_.stop();
  return {};
}

Status SendConnection::adopt(Navigator::News news, Time now) {
  upkeepDue_ = news.busy;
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
  resuming_ = summoned_ = false;
  grantsWanted_ = true;
  upkeepDue_ = true;
  eagerInARow_ = 0;
  noteResumed(breach_);
  navigator_.arrive(std::exchange(breach_, std::nullopt));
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
