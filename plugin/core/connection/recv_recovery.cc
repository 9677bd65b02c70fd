// The receiver's part in recovery. It opens no lanes: it asks the sender for new ones, fences the old ones
// when those come, and then reports what it has.
#include <numeric>

#include "plugin/base/util/log.h"
#include "plugin/core/connection/recv_connection.h"

namespace braid {
namespace {

// A sender that has heard the complaint, or has begun to open lanes, is left to it for this long.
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
  noteSeenAt(reach_.paths, opened.from);
  if (!isBulk && !registry_.moveTo(opened.rail).ok()) return;  // the sender will try again, and hear why
  if (isBulk) bulkLanes_ |= wire::BulkLaneSet{1} << opened.bulkIndex;
  senderWaits_ |= isBulk;
  install(std::move(opened));
  if (isBulk || !lanes_.complete()) return;

  epochIsOpening_ = false;
  established_ = senderListens_ = true;
  if (epoch_ == 0) return;
  log::detail("resumed receiving from " + reach_.peer + " on " + railInUse().name +
              " after: " + breach_->cause.message());
  noteResumed(breach_);
  breach_.reset();
  complaint_.reset();
  watchdog_.lanesAreNew(reach_.clock());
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
  noteBreach({{Blame::kPeer, "the sender opened new lanes"}, rail_});
  complainFrom_ = reach_.clock() + kTimeForTheSender;
  complaint_.reset();
}

// A sender that has left can replay nothing, so what has already come is taken before the lane is given up.
void RecvConnection::drainMessageLane() {
  if (!lanes_.messages || epochIsOpening_) return;
  tending_ = true;
  const Status status = lanes_.messages->poll(*this);
  if (status.ok()) return;
  isFinal(status) ? fail(status) : lose(lanes_.messages, {status, rail_});
}

// The other lanes stay: the end of a bulk lane is also how a finished sender closes.
void RecvConnection::lose(QueuedLane& lane, Breach breach) {
  if (&lane == &lanes_.back()) {
    settledReports_ = lane->settled();
    senderListens_ = false;
  }
  lane->abandon();
  lane.fence();
  noteBreach(std::move(breach));
}

void RecvConnection::noteBreach(Breach breach) {
  if (breach_) return;
  breach_ = std::move(breach);
  complainFrom_ = {};
  upkeepDue_ = true;
}

Status RecvConnection::mend(Time now) {
  if (!breach_ || !pending()) {
    complaint_.reset();
    return {};
  }
  if (!complaint_) complain(std::max(now, complainFrom_));
  const PathSearch::Outcome outcome = complaint_->poll(now);
  upkeepDue_ = complaint_->isBusy(now);
  if (outcome == PathSearch::Outcome::kNothingYet) return {};
  Status cause = complaint_->farewell().cause;
  if (outcome == PathSearch::Outcome::kFound) {
    noteSeenAt(reach_.paths, reach_.paths[complaint_->foundPath()].route.destination.address);
    complain(now + kTimeForTheSender);
    return {};
  }
  drainMessageLane();
  // The kernel of a process that has ended still delivers what that had sent, and then ends the lane.
  if (outcome == PathSearch::Outcome::kPeerEnded || !lanes_.messages) return cause;
  complain(now);
  return {};
}

void RecvConnection::complain(Time start) {
  std::vector<size_t> order(reach_.paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](size_t path) {
    return !breach_->lasting || reach_.paths[path].ownRail != breach_->rail;
  });
  const auto dial = [this](size_t path) {
    return reach_.call(path,
                       {.purpose = Errand::Purpose::kComplaint, .epoch = epoch_, .complaint = *breach_});
  };
  complaint_ = std::make_unique<PathSearch>(reach_.paths, order, PathSearch::Pace::kUrgent, dial, start);
}

}  // namespace braid
