#pragma once

#include "plugin/core/path/peer_paths.h"

namespace braid {

// Opens the bulk lanes of one epoch: on every pair of members, or else on the message lane's path alone.
// The connection works without them, and a dial that fails is tried again for ever.
class BulkDialer {
 public:
  struct Change {
    size_t path;
    Status cause;  // why its pair has no lane; ok once it has
  };

  // `notBefore` has a time for each path. There are `each` lanes for a pair, but at least one in a bond.
  BulkDialer(const PeerPaths& peerPaths, size_t messagePath, uint32_t epoch, uint32_t each,
             std::span<const Time> notBefore);
  BulkDialer(const BulkDialer&) = delete;
  ~BulkDialer();

  bool spansPairs() const { return pairs_.size() > 1; }
  // True if polling again at once may pay.
  bool poll(Time now, std::vector<OpenedLane>& opened, std::vector<Change>& changes);

 private:
  struct Slot {
    enum class State : uint8_t { kWanted, kOpen, kGivenUp };

    size_t pair;
    Time due;  // the next start, or the start of the call's present stage
    std::unique_ptr<Dial> dial;
    Dial::Stage stage = Dial::Stage::kConnecting;
    uint32_t failures = 0;
    State state = State::kWanted;
  };

  size_t pathOf(const Slot& slot) const;
  Result<std::optional<OpenedLane>> advance(Slot& slot, Time now);

  const PeerPaths& peerPaths_;
  uint32_t epoch_;
  std::vector<std::vector<size_t>> pairs_;  // the paths of each
  std::vector<Slot> slots_;                 // by lane index
};

}  // namespace braid
