// The receiver's part in recovery. It opens no lanes: it asks the sender for new ones, fences the old ones
// when those come, and then reports what it has.
#include <numeric>

#include "plugin/base/util/log.h"
#include "plugin/core/connection/recv_connection.h"

namespace braid {
namespace {

// A sender that has heard the reconnect request, or has begun to open lanes, is left to it for this long.
constexpr Duration kTimeForTheSender = std::chrono::seconds(1);

}  // namespace

Status RecvConnection::admit(size_t rail) {
  const std::lock_guard lock(mutex_);
  return registry_.cover(rail);
}

void RecvConnection::attach(OpenedLane opened) {
  const std::lock_guard lock(mutex_);
  const bool isBulk = opened.role == LaneRole::kBulk;
  const auto ahead = static_cast<int32_t>(opened.epoch - epoch_);
  if (ahead > 0 && !isBulk && !failed()) beginEpoch(opened.epoch);
  if (failed() || opened.epoch != epoch_ || isBulk == epochIsOpening_) return;
  noteSeenAt(peerPaths_.paths, opened.from);
  if (!isBulk && !registry_.moveTo(opened.rail).ok()) return;  // the sender will try again, and hear why
  if (isBulk) bulkLanes_ |= wire::BulkLaneSet{1} << opened.bulkIndex;
  senderWaits_ |= isBulk;
  install(std::move(opened));
  if (isBulk || !lanes_.complete()) return;

  epochIsOpening_ = false;
  established_ = senderListens_ = true;
  if (epoch_ == 0) return;
  log::detail("resumed receiving from " + peerPaths_.peer + " on " + railInUse().name +
              " after: " + pathFault_->cause.message());
  noteResumed(pathFault_);
  pathFault_.reset();
  reconnectRequest_.reset();
  watchdog_.lanesAreNew(peerPaths_.clock());
  progress(true);
}

void RecvConnection::beginEpoch(uint32_t epoch) {
  drainMessageLane();
  if (failed()) return;
  lanes_.abandon();
  nextReport_ = matcher_.rewind() ? wire::Kind::kResumeTorn : wire::Kind::kResume;
  epoch_ = epoch;
  epochIsOpening_ = grantsWanted_ = true;
  senderListens_ = false;
  reports_ = settledReports_ = 0;
  bulkLanes_ = 0;
  bulkTotals_ = {};
  notePathFault({{Blame::kPeer, "the sender opened new lanes"}, rail_});
  reconnectRequestAt_ = peerPaths_.clock() + kTimeForTheSender;
  reconnectRequest_.reset();
}

// A sender that has left can replay nothing, so what has already come is taken before the lane is given up.
void RecvConnection::drainMessageLane() {
  if (!lanes_.messages || epochIsOpening_) return;
  inTick_ = true;
  const Status status = lanes_.messages->poll(*this);
  if (status.ok()) return;
  isFinal(status) ? fail(status) : lose(lanes_.messages, {status, rail_});
}

// The other lanes stay: the end of a bulk lane is also how a finished sender closes.
void RecvConnection::lose(QueuedLane& lane, PathFault pathFault) {
  if (&lane == &lanes_.back()) {
    settledReports_ = lane->settled();
    senderListens_ = false;
  }
  lane->abandon();
  lane.fence();
  notePathFault(std::move(pathFault));
}

void RecvConnection::notePathFault(PathFault pathFault) {
  if (pathFault_) return;
  pathFault_ = std::move(pathFault);
  reconnectRequestAt_ = {};
  reconnectRequest_.reset();
  timersDue_ = true;
}

Status RecvConnection::recover(Time now) {
  const Watchdog::Suspicion* silent = suspicion();
  if ((!pathFault_ && silent == nullptr) || !pending()) {
    reconnectRequest_.reset();
    return {};
  }
  const PathFault pathFault = pathFault_ ? *pathFault_ : silent->pathFault;
  const bool everyPath = pathFault_ || silent->isLong;
  if (std::exchange(dialsEveryPath_, everyPath) != everyPath || !reconnectRequest_)
    requestReconnect(pathFault, std::max(now, reconnectRequestAt_));
  const PathSearch::Outcome outcome = reconnectRequest_->poll(now);
  timersDue_ = reconnectRequest_->isBusy(now);
  if (outcome == PathSearch::Outcome::kNothingYet) return {};
  Status cause = reconnectRequest_->closeRecord().cause;
  if (outcome == PathSearch::Outcome::kFound) {
    noteSeenAt(peerPaths_.paths, peerPaths_.paths[reconnectRequest_->foundPath()].route.destination.address);
    requestReconnect(pathFault, now + kTimeForTheSender);
    return {};
  }
  drainMessageLane();
  // The kernel of a process that has ended still delivers what that had sent, and then ends the lane.
  if (outcome == PathSearch::Outcome::kPeerEnded || !lanes_.messages) return cause;
  requestReconnect(pathFault, now);
  return {};
}

// A request makes the sender drop its lanes, so one for a silent lane must come by another way.
void RecvConnection::requestReconnect(const PathFault& pathFault, Time start) {
  const std::vector<Path>& paths = peerPaths_.paths;
  std::vector<size_t> order(paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](size_t path) {
    return !pathFault.lasting || paths[path].ownRail != pathFault.rail;
  });
  const auto usual = std::ranges::find(paths, pathFault.rail, &Path::ownRail);
  if (!dialsEveryPath_ && usual != paths.end()) {
    std::erase_if(order, [&](size_t path) {
      return paths[path].ownRail == usual->ownRail && paths[path].peerRail == usual->peerRail;
    });
  }
  const auto dial = [this, pathFault](size_t path) {
    return peerPaths_.dial(
        path, {.purpose = DialRequest::Purpose::kReconnect, .epoch = epoch_, .reconnectRequest = pathFault});
  };
  reconnectRequest_ =
      std::make_unique<PathSearch>(peerPaths_.paths, order, PathSearch::Pace::kUrgent, dial, start);
}

}  // namespace braid
