#pragma once

#include "plugin/core/connect/bulk_dialer.h"
#include "plugin/core/device/memory_registry.h"
#include "plugin/core/path/path_search.h"
#include "plugin/core/path/watchdog.h"

namespace braid {

// Decides which paths a sender uses, and opens lanes on them: after a fault on the best that works, and later
// on a better one that has been repaired. It warns of each change.
class PathSelector {
 public:
  struct News {
    std::vector<OpenedLane> lanes;  // if the first is a message lane, they replace all others
    std::optional<CloseRecord> end;
    bool peerRefuses = false;  // `end` is only inferred from that
    Status lostAll;            // the receiver may have left the present lanes for some that failed at once
    bool busy = false;         // polling again at once may pay
  };

  // `bulkLanes` is the receiver's wish for each pair of NICs.
  PathSelector(PeerPaths& peerPaths, MemoryRegistry& registry, uint32_t bulkLanes);

  uint32_t epoch() const { return epoch_; }
  bool bonded() const { return bulk_ && bulk_->spansPairs(); }
  const PathSearch* urgentSearch() const {
    return lost_ || evasion_ != Evasion::kNone ? search_.get() : nullptr;
  }

  // The lanes are gone. `noProgress` means that they never carried a message.
  void lose(const PathFault& pathFault, bool noProgress, Time now);
  // While there are none.
  News seek(Time now);
  // While a lane is silent: gives new lanes if another path answers.
  News evade(const Watchdog::Suspicion& suspicion, bool noProgress, Time now);
  void stopEvading();
  // The receiver has resumed on the lanes last given.
  void arrive(const std::optional<PathFault>& pathFault);
  // While they work.
  News improve(bool carriesBulk, Time now);
  void stop();

 private:
  enum class Evasion : uint8_t { kNone, kOtherPairs, kAllPaths };

  // What is known against the pair of rails that a path joins.
  struct Record {
    Time takenAt = Time::min();
    uint8_t recentFailures = 0;  // how often in a row it failed soon after it was taken
    bool missing = false;        // its loss has been told
  };

  bool samePair(size_t one, size_t other) const;
  template <class Change>
  void forPair(size_t path, Change change);
  void blame(const PathFault& pathFault, bool noProgress, Time now);
  std::vector<size_t> leastDoubtfulFirst(std::optional<size_t> suspect) const;
  void begin(std::span<const size_t> order, PathSearch::Pace pace, Time start);
  News follow(Time now);
  void tell(const BulkDialer::Change& change, Time now);
  std::string textOf(size_t path) const { return peerPaths_.paths[path].text(peerPaths_.device); }

  PeerPaths& peerPaths_;
  MemoryRegistry& registry_;
  uint32_t bulkLanes_;
  uint32_t epoch_ = 0;
  size_t current_ = 0;
  bool lost_ = false;
  Evasion evasion_ = Evasion::kNone;
  std::optional<size_t> suspect_;
  Time seekFrom_{};
  std::vector<Record> records_;
  std::vector<Time> notBefore_;  // when each path may be taken again by choice
  std::unique_ptr<PathSearch> search_;
  std::unique_ptr<BulkDialer> bulk_;
};

}  // namespace braid
