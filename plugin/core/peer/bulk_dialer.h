#pragma once

#include "plugin/core/peer/path_search.h"

namespace braid {

// Opens the bulk lanes of one epoch: on every pair of members, or else on the message lane's path alone.
// The connection works without them, and one that is missing is searched for until it opens.
class BulkDialer {
 public:
  // There are `each` lanes for a pair, but at least one in a bond. `plan` has what all searches share.
  BulkDialer(const PeerPaths& peerPaths, size_t messagePath, uint32_t each, PathSearch::Plan plan);
  BulkDialer(const BulkDialer&) = delete;
  ~BulkDialer();

  bool spansPairs() const { return pairs_.size() > 1; }
  bool isComplete() const;
  bool isBusy(Time now) const;

  // Gives the dials that are ready or have failed, with their lanes' indices.
  std::vector<std::pair<uint8_t, PathSearch::Outcome>> poll(Time now);
  void noteOpen(uint8_t lane);
  // Ends the dials under way.
  void pause();

 private:
  struct Slot {
    bool open = false;
    std::unique_ptr<PathSearch> search;
  };

  const PeerPaths& peerPaths_;
  const PathSearch::Plan plan_;
  std::vector<std::vector<size_t>> pairs_;  // the paths of each
  size_t wanted_ = 0;
  size_t skipped_ = 0;       // 1 if the message lane takes the first pair's first turn
  std::vector<Slot> slots_;  // by lane index; they take the pairs in turn
  Time nextBudgetCheck_{};
};

}  // namespace braid
