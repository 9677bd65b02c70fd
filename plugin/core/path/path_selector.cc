#include "plugin/core/path/path_selector.h"

#include <algorithm>
#include <numeric>

#include "plugin/core/path/path_log.h"

namespace braid {
namespace {

using namespace std::chrono_literals;

// A path that takes calls but not traffic is taken back ever more rarely, since each try stalls the job.
constexpr Duration kTrialTime = 4s;
constexpr Duration kFirstHold = 250ms;
constexpr uint8_t kMaxRecentFailures = 7;
constexpr Duration kBackoffStep = 20ms;

}  // namespace

PathSelector::PathSelector(PeerPaths& peerPaths, MemoryRegistry& registry, uint32_t bulkLanes)
    : peerPaths_(peerPaths),
      registry_(registry),
      bulkLanes_(bulkLanes),
      records_(peerPaths.paths.size()),
      notBefore_(peerPaths.paths.size()) {}

bool PathSelector::samePair(size_t one, size_t other) const {
  const Path& left = peerPaths_.paths[one];
  const Path& right = peerPaths_.paths[other];
  return left.ownRail == right.ownRail && left.peerRail == right.peerRail;
}

template <class Change>
void PathSelector::forPair(size_t path, Change change) {
  for (size_t other = 0; other < records_.size(); ++other) {
    if (samePair(path, other)) change(other);
  }
}

void PathSelector::lose(const PathFault& pathFault, bool noProgress, Time now) {
  stop();
  lost_ = true;
  blame(pathFault, noProgress, now);
}

void PathSelector::blame(const PathFault& pathFault, bool noProgress, Time now) {
  const Record& record = records_[pathFault.path];
  const bool failedAgain = (pathFault.lasting || noProgress) && now - kTrialTime < record.takenAt;
  const uint8_t recentFailures =
      failedAgain ? std::min<uint8_t>(record.recentFailures + 1, kMaxRecentFailures) : 0;
  suspect_ = pathFault.lasting || recentFailures > 1 ? std::optional<size_t>(pathFault.path) : std::nullopt;
  seekFrom_ = now + recentFailures * kBackoffStep;
  forPair(pathFault.path, [&](size_t path) {
    records_[path].recentFailures = recentFailures;
    if (suspect_) notBefore_[path] = now + kFirstHold * (1 << recentFailures);
  });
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

PathSelector::News PathSelector::seek(Time now) {
  if (!search_) begin(leastDoubtfulFirst(suspect_), PathSearch::Pace::kUrgent, std::max(now, seekFrom_));
  return follow(now);
}

PathSelector::News PathSelector::evade(const Watchdog::Suspicion& suspicion, bool noProgress, Time now) {
  const size_t silent = suspicion.pathFault.path;
  const Evasion wanted = suspicion.isLong ? Evasion::kAllPaths : Evasion::kOtherPairs;
  if (std::exchange(evasion_, wanted) != wanted || !search_) {
    std::vector<size_t> order = leastDoubtfulFirst(silent);
    if (!suspicion.isLong) std::erase_if(order, [&](size_t path) { return samePair(path, silent); });
    begin(order, PathSearch::Pace::kUrgent, now);
  }
  News news = follow(now);
  if (!news.lanes.empty()) {
    blame(suspicion.pathFault, noProgress, now);
    evasion_ = Evasion::kNone;
  }
  // Refusals beside a lane that still lives come from a firewall.
  if (news.peerRefuses) news.end.reset();
  return news;
}

void PathSelector::stopEvading() {
  if (std::exchange(evasion_, Evasion::kNone) != Evasion::kNone) search_.reset();
}

void PathSelector::arrive(const std::optional<PathFault>& pathFault) {
  const std::string& peer = peerPaths_.peer;
  const auto isMember = [&](size_t path) { return peerPaths_.paths[path].rank == Path::Rank::kMember; };
  if (!pathFault) {
    warnOfChange(textOf(current_) + " works again, and carries the traffic to " + peer, "", this);
  } else if (samePair(pathFault->path, current_) ||
             (!suspect_ && isMember(pathFault->path) && isMember(current_))) {
    warnOfChange("reconnected " + textOf(pathFault->path) + " for " + peer, pathFault->cause.message());
  } else {
    warnOfChange(
        "lost " + textOf(pathFault->path) + ", so " + textOf(current_) + " carries the traffic to " + peer,
        pathFault->cause.message(), this);
    forPair(pathFault->path, [&](size_t path) { records_[path].missing = true; });
  }
  forPair(current_, [&](size_t path) { records_[path].missing = false; });
}

PathSelector::News PathSelector::improve(bool carriesBulk, Time now) {
  const Path& own = peerPaths_.paths[current_];
  // A move is a replay, so lanes that cannot be fenced stay where they are.
  if (!search_ && own.rank != Path::Rank::kMember && peerPaths_.device.can(own.ownRail).fences) {
    std::vector<size_t> better;
    for (size_t index = 0; index < peerPaths_.paths.size(); ++index) {
      if (peerPaths_.paths[index].rank < own.rank) better.push_back(index);
    }
    std::ranges::stable_sort(better, {}, [&](size_t index) { return peerPaths_.paths[index].rank; });
    begin(better, PathSearch::Pace::kBackground, now);
  }
  News news = search_ ? follow(now) : News();
  news.end.reset();  // lanes that work are the better witness
  if (!news.lanes.empty() || !carriesBulk) return news;

  if (!bulk_) {
    const bool fellBack = own.rank == Path::Rank::kFallback;
    bulk_ = std::make_unique<BulkDialer>(peerPaths_, current_, epoch_,
                                         fellBack ? peerPaths_.device.can(own.ownRail).bulkLanes : bulkLanes_,
                                         notBefore_);
  }
  std::vector<BulkDialer::Change> changes;
  news.busy |= bulk_->poll(now, news.lanes, changes);
  for (const BulkDialer::Change& change : changes) tell(change, now);
  return news;
}

void PathSelector::stop() {
  search_.reset();
  bulk_.reset();
  evasion_ = Evasion::kNone;
}

void PathSelector::begin(std::span<const size_t> order, PathSearch::Pace pace, Time start) {
  const auto startDial = [this](size_t path) -> Result<std::unique_ptr<Dial>> {
    if (!lost_ && evasion_ == Evasion::kNone && peerPaths_.clock() < notBefore_[path])
      return Status(Blame::kPeer, "it failed a moment ago");
    BRAID_TRY(registry_.cover(peerPaths_.paths[path].ownRail));
    return peerPaths_.dial(path, {DialRequest::Purpose::kMessageLane, epoch_ + 1});
  };
  search_ = std::make_unique<PathSearch>(peerPaths_.paths, order, pace, startDial, start);
}

PathSelector::News PathSelector::follow(Time now) {
  const PathSearch::Outcome outcome = search_->poll(now);
  if (outcome == PathSearch::Outcome::kNothingYet) return {.busy = search_->isBusy(now)};
  const std::unique_ptr<PathSearch> search = std::move(search_);
  if (outcome != PathSearch::Outcome::kFound) {
    std::ranges::fill(notBefore_, now + probePause(kLongTry));
    return {.end = search->closeRecord(), .peerRefuses = outcome == PathSearch::Outcome::kPeerDead};
  }

  const size_t found = search->foundPath();
  if (!registry_.moveTo(peerPaths_.paths[found].ownRail).ok()) return {};
  // Even a commit that fails may have arrived, so its epoch is spent.
  ++epoch_;
  bulk_.reset();
  auto lanes = search->foundDial().commit();
  if (!lanes.ok()) return {.lostAll = lanes.status()};
  current_ = found;
  lost_ = false;
  noteSeenAt(peerPaths_.paths, peerPaths_.paths[found].route.destination.address);
  forPair(found, [&](size_t path) { records_[path].takenAt = now; });
  for (OpenedLane& lane : *lanes) lane.path = found;
  return {.lanes = std::move(*lanes)};
}

void PathSelector::tell(const BulkDialer::Change& change, Time now) {
  const bool missing = !change.cause.ok();
  if (!missing) noteSeenAt(peerPaths_.paths, peerPaths_.paths[change.path].route.destination.address);
  if (missing && samePair(change.path, current_)) return;
  if (missing && !records_[change.path].missing) {
    warnOfChange("going on without " + textOf(change.path) + " for " + peerPaths_.peer,
                 change.cause.message());
  } else if (!missing && records_[change.path].missing) {
    warnOfChange(textOf(change.path) + " works again, and carries traffic to " + peerPaths_.peer, "", this);
  }
  forPair(change.path, [&](size_t path) {
    if (std::exchange(records_[path].missing, missing) && !missing) records_[path].takenAt = now;
  });
}

}  // namespace braid
