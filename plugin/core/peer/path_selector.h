#pragma once

#include "plugin/core/peer/bulk_dialer.h"

namespace braid {

// Decides which paths a sender uses, and dials them: after a fault the best that works, and later a better
// one that has been repaired. It warns of each change. Only the background thread calls it, and for the slow
// calls that holds no lock.
class PathSelector {
 public:
  struct Goal {
    enum class Kind : uint8_t {
      kNone,
      kReplace,      // there are no lanes
      kReplaceIdle,  // and nothing waits for them
      kLeaveSuspect,
      kLeaveLongSuspect,
      kImprove,  // the lanes work
    };

    Kind kind = Kind::kNone;
    size_t suspect = 0;          // its path
    bool staysOnFabric = false;  // its transport is still retrying
    bool wantsBulkLanes = false;

    bool leavesSuspect() const { return kind == Kind::kLeaveSuspect || kind == Kind::kLeaveLongSuspect; }
  };

  // Makes the connection's memory known to a rail.
  using Cover = std::function<Status(size_t rail)>;

  // `bulkLanes` is the receiver's wish for each pair of NICs.
  PathSelector(const PeerPaths& peerPaths, Task& task, Cover cover, uint32_t bulkLanes);

  // The lanes were left after this fault. `noProgress` means that they never carried a message.
  void blame(const PathFault& fault, bool noProgress, Time now);
  // The receiver has resumed on the lanes last committed.
  void tellOfArrival(const std::optional<PathFault>& fault);

  // Moves the dials on. It gives the close record if the peer's end is over.
  std::optional<CloseRecord> pursue(const Goal& goal, Time now);
  // What that has found. A message lane replaces all others, even if its commit fails.
  std::optional<size_t> foundPath() const;
  Result<OpenedLane> commitMessageLane(Time now);
  std::vector<OpenedLane> commitBulkLanes(Time now);
  // Ends the dials that are of no more use. It follows each pursue().
  void tidyUp();

  bool spansPairs() const { return bulk_ && bulk_->spansPairs(); }
  bool hasWork() const;
  bool isBusy(Time now) const;
  std::string failuresText() const { return search_ ? search_->failuresText() : ""; }

 private:
  // What is known against the pair of rails that a path joins.
  struct Record {
    Time takenAt = Time::min();
    Time heldUntil{};            // it is not taken by choice before then
    uint8_t recentFailures = 0;  // how often in a row it failed soon after it was taken
  };

  bool samePair(size_t one, size_t other) const;
  template <class Change>
  void forPair(size_t path, Change change);
  std::vector<size_t> leastDoubtfulFirst(std::optional<size_t> suspect) const;
  std::vector<size_t> candidatesFor(const Goal& goal) const;
  PathSearch::Plan planFor(DialRequest::Purpose purpose, Pace pace, bool byChoice);
  void pollBulkDialer(Time now);
  void tellOfBulkFailure(const PathSearch::Outcome& outcome, Time now);
  void tell(Event::Kind kind, size_t path, const Status& cause = {}) const;

  const PeerPaths& peerPaths_;
  Task& task_;
  const Cover cover_;
  const uint32_t bulkLanes_;
  uint32_t epoch_ = 0;
  size_t current_ = 0;
  std::optional<size_t> suspect_;
  std::optional<Time> graceUntil_;  // for silent lanes, once
  Time searchFrom_{};
  std::vector<Record> records_;
  std::optional<Time> bulkFailingSince_;
  bool toldOfFewerLanes_ = false;
  Goal goal_;
  std::unique_ptr<PathSearch> search_;
  std::unique_ptr<BulkDialer> bulk_;
  PathSearch::Outcome found_;
  std::vector<std::pair<uint8_t, PathSearch::Outcome>> foundBulk_;
};

}  // namespace braid
