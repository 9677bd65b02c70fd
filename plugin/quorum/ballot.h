// How the ranks of a communicator agree on the first call of the tuner that they all steer. Each announces
// itself at its first call. Once it has heard from all, it votes for a call that it has not passed, and will
// not pass that one before it knows the outcome: the latest of all votes. A vote needs no help from the
// rank's own thread, so nobody waits for a rank that is late.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace braid::quorum {

inline constexpr uint64_t kNever = UINT64_MAX;

// The calls that a rank may vote for. They are few, so that runs of one job start at the same one.
inline constexpr std::array<uint64_t, 4> kCheckpoints = {1, 16, 256, 4096};

// The layout travels on the wire.
struct Fact {
  enum class Kind : uint8_t { kPresent = 1, kVote = 2, kOutcome = 3 };

  Kind kind;
  std::array<uint8_t, 7> unused{};
  uint64_t rank = 0;   // a random number
  uint64_t value = 0;  // of kPresent, what all must have alike; otherwise a call
};

// What one process knows. It sends and waits for nothing.
class Ballot {
 public:
  // For a rank of this process, at its call 0.
  void enter(uint64_t rank, uint64_t fingerprint, size_t ranks);
  // Whether the rank must know the outcome before it answers its next call.
  bool isBound(uint64_t rank) const;
  // The rank has left its next call to NCCL.
  void pass(uint64_t rank);
  // The rank makes no more calls.
  void leave(uint64_t rank);
  // Only if some rank is known never to vote.
  void standDown() { decide(kNever); }

  void learn(const Fact& fact);

  // Everything known, in the order learned. The outcome comes last.
  std::span<const Fact> facts() const { return facts_; }
  std::optional<uint64_t> outcome() const { return outcome_; }
  bool sawDifference() const { return sawDifference_; }

 private:
  struct OwnRank {
    uint64_t nextCall = 0;
    std::optional<uint64_t> vote;
  };

  void record(const Fact& fact);
  void settle();
  void decide(uint64_t call);

  size_t ranks_ = 0;
  std::map<uint64_t, OwnRank> own_;
  std::set<uint64_t> present_;
  std::set<uint64_t> voted_;
  std::optional<uint64_t> fingerprint_;
  bool sawDifference_ = false;
  uint64_t latestVote_ = 0;
  std::optional<uint64_t> outcome_;
  std::vector<Fact> facts_;
};

}  // namespace braid::quorum
