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
constexpr uint8_t kMostStrikes = 7;
constexpr Duration kPauseForEachStrike = 20ms;

}  // namespace

Navigator::Navigator(Reach& reach, Registry& registry, uint32_t bulkLanes)
    : reach_(reach),
      registry_(registry),
      bulkLanes_(bulkLanes),
      records_(reach.paths.size()),
      notBefore_(reach.paths.size()) {}

bool Navigator::samePair(size_t one, size_t other) const {
  const Path& left = reach_.paths[one];
  const Path& right = reach_.paths[other];
  return left.ownRail == right.ownRail && left.peerRail == right.peerRail;
}

template <class Change>
void Navigator::forPair(size_t path, Change change) {
  for (size_t other = 0; other < records_.size(); ++other) {
    if (samePair(path, other)) change(other);
  }
}

void Navigator::lose(const Breach& breach, bool fruitless, Time now) {
  stop();
  lost_ = true;
  const Record& record = records_[breach.path];
  const bool struck = (breach.lasting || fruitless) && now - kTrialTime < record.takenAt;
  const uint8_t strikes = struck ? std::min<uint8_t>(record.strikes + 1, kMostStrikes) : 0;
  suspect_ = breach.lasting || strikes > 1 ? std::optional<size_t>(breach.path) : std::nullopt;
  seekFrom_ = now + strikes * kPauseForEachStrike;
  forPair(breach.path, [&](size_t path) {
    records_[path].strikes = strikes;
    if (suspect_) notBefore_[path] = now + kFirstHold * (1 << strikes);
  });
}

Navigator::News Navigator::seek(Time now) {
  if (!search_) {
    // Nobody knows which end of a silent path is at fault.
    const auto doubt = [&](size_t index) {
      const Path& path = reach_.paths[index];
      if (!suspect_) return index == current_ ? 0 : 1;
      const Path& suspect = reach_.paths[*suspect_];
      return (path.ownRail == suspect.ownRail ? 1 : 0) + (path.peerRail == suspect.peerRail ? 1 : 0);
    };
    std::vector<size_t> order(reach_.paths.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](size_t index) { return std::pair(doubt(index), reach_.paths[index].rank); });
    begin(order, PathSearch::Pace::kUrgent, std::max(now, seekFrom_));
  }
  return follow(now);
}

void Navigator::arrive(const std::optional<Breach>& breach) {
  const std::string& peer = reach_.peer;
  const auto isMember = [&](size_t path) { return reach_.paths[path].rank == Path::Rank::kMember; };
  if (!breach) {
    warnOfChange(textOf(current_) + " works again, and carries the traffic to " + peer, "", this);
  } else if (samePair(breach->path, current_) ||
             (!suspect_ && isMember(breach->path) && isMember(current_))) {
    warnOfChange("reconnected " + textOf(breach->path) + " for " + peer, breach->cause.message());
  } else {
    warnOfChange(
        "lost " + textOf(breach->path) + ", so " + textOf(current_) + " carries the traffic to " + peer,
        breach->cause.message(), this);
    forPair(breach->path, [&](size_t path) { records_[path].missing = true; });
  }
  forPair(current_, [&](size_t path) { records_[path].missing = false; });
}

Navigator::News Navigator::improve(bool carriesBulk, Time now) {
  const Path& own = reach_.paths[current_];
  // A move is a replay, so lanes that cannot be fenced stay where they are.
  if (!search_ && own.rank != Path::Rank::kMember && reach_.device.can(own.ownRail).fences) {
    std::vector<size_t> better;
    for (size_t index = 0; index < reach_.paths.size(); ++index) {
      if (reach_.paths[index].rank < own.rank) better.push_back(index);
    }
    std::ranges::stable_sort(better, {}, [&](size_t index) { return reach_.paths[index].rank; });
    begin(better, PathSearch::Pace::kLeisurely, now);
  }
  News news = search_ ? follow(now) : News();
  news.end.reset();  // lanes that work are the better witness
  if (!news.lanes.empty() || !carriesBulk) return news;

  if (!bulk_) {
    const bool fellBack = own.rank == Path::Rank::kFallback;
    bulk_ = std::make_unique<BulkDialer>(reach_, current_, epoch_,
                                         fellBack ? reach_.device.can(own.ownRail).bulkLanes : bulkLanes_,
                                         notBefore_);
  }
  std::vector<BulkDialer::Change> changes;
  news.busy |= bulk_->poll(now, news.lanes, changes);
  for (const BulkDialer::Change& change : changes) tell(change, now);
  return news;
}

void Navigator::stop() {
  search_.reset();
  bulk_.reset();
}

void Navigator::begin(std::span<const size_t> order, PathSearch::Pace pace, Time start) {
  const auto dial = [this](size_t path) -> Result<std::unique_ptr<Call>> {
    if (!lost_ && reach_.clock() < notBefore_[path]) return Status(Blame::kPeer, "it failed a moment ago");
    BRAID_TRY(registry_.cover(reach_.paths[path].ownRail));
    return reach_.call(path, {Errand::Purpose::kMessageLane, epoch_ + 1});
  };
  search_ = std::make_unique<PathSearch>(reach_.paths, order, pace, dial, start);
}

Navigator::News Navigator::follow(Time now) {
  const PathSearch::Outcome outcome = search_->poll(now);
  if (outcome == PathSearch::Outcome::kNothingYet) return {.busy = search_->isBusy(now)};
  const std::unique_ptr<PathSearch> search = std::move(search_);
  if (outcome != PathSearch::Outcome::kFound) {
    std::ranges::fill(notBefore_, now + probePause(kPatientTry));
    return {.end = search->farewell()};
  }

  const size_t found = search->foundPath();
  if (!registry_.moveTo(reach_.paths[found].ownRail).ok()) return {};
  // Even a commit that fails may have arrived, so its epoch is spent.
  ++epoch_;
  bulk_.reset();
  auto lanes = search->foundCall().commit();
  if (!lanes.ok()) return {.lostAll = lanes.status()};
  current_ = found;
  lost_ = false;
  noteSeenAt(reach_.paths, reach_.paths[found].route.destination.address);
  forPair(found, [&](size_t path) { records_[path].takenAt = now; });
  for (OpenedLane& lane : *lanes) lane.path = found;
  return {.lanes = std::move(*lanes)};
}

void Navigator::tell(const BulkDialer::Change& change, Time now) {
  const bool missing = !change.cause.ok();
  if (!missing) noteSeenAt(reach_.paths, reach_.paths[change.path].route.destination.address);
  if (missing && samePair(change.path, current_)) return;
  if (missing && !records_[change.path].missing) {
    warnOfChange("going on without " + textOf(change.path) + " for " + reach_.peer, change.cause.message());
  } else if (!missing && records_[change.path].missing) {
    warnOfChange(textOf(change.path) + " works again, and carries traffic to " + reach_.peer, "", this);
  }
  forPair(change.path, [&](size_t path) {
    if (std::exchange(records_[path].missing, missing) && !missing) records_[path].takenAt = now;
  });
}

}  // namespace braid
