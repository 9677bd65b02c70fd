#include "plugin/core/peer/path_selector.h"

#include <numeric>

#include "plugin/core/connect/socket_budget.h"

namespace braid {
namespace {

constexpr uint8_t kMaxRecentFailures = 7;

}  // namespace

PathSelector::PathSelector(const PeerPaths& peerPaths, Task& task, Cover cover, uint32_t bulkLanes)
    : peerPaths_(peerPaths),
      task_(task),
      cover_(std::move(cover)),
      bulkLanes_(bulkLanes),
      records_(peerPaths.paths.size()) {}

bool PathSelector::samePair(size_t one, size_t other) const {
  const Path& left = peerPaths_.paths[one];
  const Path& right = peerPaths_.paths[other];
  return left.ownRail == right.ownRail && left.peerRail == right.peerRail;
}

template <class Change>
void PathSelector::forPair(size_t path, Change change) {
  for (size_t other = 0; other < records_.size(); ++other) {
    if (samePair(path, other)) change(records_[other]);
  }
}

// A path that takes dials but not traffic is taken back ever more rarely.
void PathSelector::blame(const PathFault& fault, bool noProgress, Time now) {
  const Record& before = records_[fault.path];
  const bool failedAgain = (fault.lasting || noProgress) && now - timing::kTrialTime < before.takenAt;
  const uint8_t recentFailures =
      failedAgain ? std::min<uint8_t>(before.recentFailures + 1, kMaxRecentFailures) : 0;
  suspect_ = fault.lasting || recentFailures > 1 ? std::optional<size_t>(fault.path) : std::nullopt;
  searchFrom_ = now + recentFailures * timing::kRelapseBackoffStep;
  forPair(fault.path, [&](Record& record) {
    record.recentFailures = recentFailures;
    if (suspect_) record.heldUntil = now + timing::kFirstHold * (1 << recentFailures);
  });
}

void PathSelector::tellOfArrival(const std::optional<PathFault>& fault) {
  const auto isMember = [&](size_t path) { return peerPaths_.paths[path].rank == Path::Rank::kMember; };
  if (!fault) {
    tell(Event::Kind::kPathRestored, current_);
  } else if (samePair(fault->path, current_) || (!suspect_ && isMember(fault->path) && isMember(current_))) {
    tell(Event::Kind::kReconnected, fault->path, fault->cause);
  } else {
    tell(Event::Kind::kPathLost, fault->path, fault->cause);
  }
  peerPaths_.peer->noteInUse(peerPaths_.paths[current_].pair());
}

void PathSelector::tell(Event::Kind kind, size_t path, const Status& cause) const {
  peerPaths_.peer->tell(
      {kind, peerPaths_.peerName, peerPaths_.textOf(path), peerPaths_.textOf(current_), cause},
      peerPaths_.paths[path].pair(), peerPaths_.paths[current_].pair());
}

// Nobody knows which end of a silent path is at fault.
std::vector<size_t> PathSelector::leastDoubtfulFirst(std::optional<size_t> suspect) const {
  const auto doubt = [&](size_t index) {
    const Path& path = peerPaths_.paths[index];
    if (!suspect) return index == current_ ? 0 : 1;
    const Path& faulty = peerPaths_.paths[*suspect];
    return (path.ownRail == faulty.ownRail ? 1 : 0) + (path.peerRail == faulty.peerRail ? 1 : 0);
  };
  std::vector<size_t> order(peerPaths_.paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t index) { return std::pair(doubt(index), peerPaths_.paths[index].rank); });
  return order;
}

std::vector<size_t> PathSelector::candidatesFor(const Goal& goal) const {
  const std::vector<Path>& paths = peerPaths_.paths;
  if (goal.kind <= Goal::Kind::kReplaceIdle) return leastDoubtfulFirst(suspect_);
  // A move is a replay, so lanes that cannot be fenced stay where they are.
  if (!peerPaths_.device.can(paths[current_].ownRail).fences) return {};
  if (goal.kind == Goal::Kind::kImprove) {
    std::vector<size_t> better;
    for (size_t index = 0; index < paths.size(); ++index) {
      if (paths[index].rank < paths[current_].rank) better.push_back(index);
    }
    std::ranges::stable_sort(better, {}, [&](size_t index) { return paths[index].rank; });
    return better;
  }
  std::vector<size_t> order = leastDoubtfulFirst(goal.suspect);
  if (goal.kind == Goal::Kind::kLeaveSuspect)
    std::erase_if(order, [&](size_t path) { return samePair(path, goal.suspect); });
  if (goal.staysOnFabric) {
    std::erase_if(order, [&](size_t path) {
      return paths[path].rank == Path::Rank::kFallback && paths[goal.suspect].rank != Path::Rank::kFallback;
    });
  }
  return order;
}

PathSearch::Plan PathSelector::planFor(DialRequest::Purpose purpose, Pace pace, bool byChoice) {
  const bool isBulk = purpose == DialRequest::Purpose::kBulkLane;
  const auto prepare = [this, isBulk, byChoice](size_t path) -> Status {
    const Time now = timing::now();
    const uint8_t rail = peerPaths_.paths[path].ownRail;
    BRAID_TRY(peerPaths_.checkLink(path));
    if (byChoice && now < records_[path].heldUntil && !samePair(path, current_)) return errors::heldBack();
    if (!isBulk) return cover_(rail);
    const bool keepsSocket = peerPaths_.device.can(rail).ridesHandshake;
    return keepsSocket && perProcess<SocketBudget>().isShort(now) ? errors::shortOfSockets() : Status();
  };
  return {
      .pace = pace, .request = {purpose, isBulk ? epoch_ : epoch_ + 1}, .task = &task_, .prepare = prepare};
}

std::optional<CloseRecord> PathSelector::pursue(const Goal& goal, Time now) {
  using Kind = Goal::Kind;
  const Goal before = std::exchange(goal_, goal);
  if (goal.kind != before.kind || goal.suspect != before.suspect ||
      goal.staysOnFabric != before.staysOnFabric)
    search_.reset();
  if (goal.kind != before.kind) graceUntil_.reset();
  if (goal.kind <= Kind::kReplaceIdle) bulk_.reset();
  if (goal.kind == Kind::kNone) return std::nullopt;

  const bool improves = goal.kind == Kind::kImprove;
  if (!search_) {
    const Pace pace = improves || goal.kind == Kind::kReplaceIdle ? Pace::kBackground : Pace::kUrgent;
    PathSearch::Plan plan = planFor(DialRequest::Purpose::kMessageLane, pace, improves);
    plan.order = candidatesFor(goal);
    plan.start = goal.kind <= Kind::kReplaceIdle ? std::max(now, searchFrom_) : graceUntil_.value_or(now);
    if (!plan.order.empty()) search_ = std::make_unique<PathSearch>(peerPaths_, std::move(plan));
  }
  if (search_) found_ = search_->poll(now);
  if (goal.staysOnFabric && search_ && search_->findsAllSilent(now)) peerPaths_.peer->noteAllSilent(now);
  // Where the other path was silent too, the queues that held up both are draining.
  if (goal.staysOnFabric && foundPath() && !graceUntil_ && peerPaths_.peer->wasAllSilent(now)) {
    graceUntil_ = now + timing::kGraceAfterAllSilent;
    found_ = {};
    search_.reset();
  }
  if (bulk_ && !improves) bulk_->pause();
  if (improves && goal.wantsBulkLanes && !foundPath()) pollBulkDialer(now);
  // Lanes that work are the better witness.
  if (found_.kind != PathSearch::Outcome::Kind::kPeerEnded || improves) return std::nullopt;
  return found_.dial->failure();
}

void PathSelector::pollBulkDialer(Time now) {
  if (!bulk_) {
    const Path& own = peerPaths_.paths[current_];
    const uint32_t each =
        own.rank == Path::Rank::kFallback ? peerPaths_.device.can(own.ownRail).bulkLanes : bulkLanes_;
    bulk_ = std::make_unique<BulkDialer>(peerPaths_, current_, each,
                                         planFor(DialRequest::Purpose::kBulkLane, Pace::kBackground, true));
  }
  for (auto& entry : bulk_->poll(now)) {
    const PathSearch::Outcome& outcome = entry.second;
    if (outcome.kind == PathSearch::Outcome::Kind::kFound) {
      foundBulk_.push_back(std::move(entry));
      bulkFailingSince_.reset();
    } else if (outcome.kind == PathSearch::Outcome::Kind::kFailed &&
               now >= records_[outcome.path].heldUntil) {
      tellOfBulkFailure(outcome, now);
    }
  }
}

void PathSelector::tellOfBulkFailure(const PathSearch::Outcome& outcome, Time now) {
  // A peer that is just closing refuses too, and a dial that is overdue may only be slow.
  bulkFailingSince_ = bulkFailingSince_.value_or(now);
  const bool mayBeClosing = outcome.stage == Dial::Stage::kRefused || outcome.stage == Dial::Stage::kHungUp;
  const Duration grace = mayBeClosing                     ? timing::kClosedAndRefused
                         : Dial::isFailure(outcome.stage) ? Duration()
                                                          : timing::kOutageWorthAWarning;
  if (now - *bulkFailingSince_ < grace) return;
  if (samePair(outcome.path, current_) || outcome.cause.code() == Code::kShortage) {
    if (!std::exchange(toldOfFewerLanes_, true)) tell(Event::Kind::kFewerBulkLanes, current_, outcome.cause);
  } else if (!peerPaths_.peer->isMissing(peerPaths_.paths[outcome.path].pair())) {
    tell(Event::Kind::kMemberMissing, outcome.path, outcome.cause);
  }
}

std::optional<size_t> PathSelector::foundPath() const {
  return found_.kind == PathSearch::Outcome::Kind::kFound ? std::optional(found_.path) : std::nullopt;
}

Result<OpenedLane> PathSelector::commitMessageLane(Time now) {
  // Even a commit that fails may have arrived, so its epoch is spent.
  ++epoch_;
  goal_ = {};
  auto lane = found_.dial->commit();
  if (!lane.ok()) return lane;
  current_ = lane->path = found_.path;
  forPair(current_, [&](Record& record) { record.takenAt = now; });
  return lane;
}

std::vector<OpenedLane> PathSelector::commitBulkLanes(Time now) {
  std::vector<OpenedLane> lanes;
  for (auto& [index, outcome] : foundBulk_) {
    auto lane = outcome.dial->commit();
    if (!lane.ok()) continue;
    bulk_->noteOpen(index);
    lane->path = outcome.path;
    lanes.push_back(std::move(*lane));
    if (!samePair(outcome.path, current_))
      forPair(outcome.path, [&](Record& record) { record.takenAt = now; });
    if (peerPaths_.peer->isMissing(peerPaths_.paths[outcome.path].pair()))
      tell(Event::Kind::kPathRestored, outcome.path);
  }
  return lanes;
}

void PathSelector::tidyUp() {
  if (goal_.kind == Goal::Kind::kNone) {
    search_.reset();
    bulk_.reset();
  }
  found_ = {};
  foundBulk_.clear();
}

bool PathSelector::hasWork() const { return search_ || (bulk_ && !bulk_->isComplete()); }

bool PathSelector::isBusy(Time now) const {
  return (search_ && (search_->isBusy(now) || now < searchFrom_)) || (bulk_ && bulk_->isBusy(now));
}

}  // namespace braid
