#include "plugin/quorum/ballot.h"

#include <algorithm>
#include <utility>

namespace braid::quorum {

void Ballot::enter(uint64_t rank, uint64_t fingerprint, size_t ranks) {
  ranks_ = ranks;
  own_.emplace(rank, OwnRank());
  learn({.kind = Fact::Kind::kPresent, .rank = rank, .value = fingerprint});
}

bool Ballot::isBound(uint64_t rank) const {
  const OwnRank& own = own_.at(rank);
  return !outcome_ && own.vote && own.nextCall >= *own.vote;
}

void Ballot::pass(uint64_t rank) {
  if (++own_.at(rank).nextCall > kCheckpoints.back()) standDown();
}

void Ballot::leave(uint64_t rank) {
  if (!voted_.contains(rank)) standDown();
}

void Ballot::learn(const Fact& fact) {
  if (outcome_) return;
  if (fact.kind == Fact::Kind::kOutcome) {
    // An outcome without these ranks' votes is another communicator's.
    const bool isOurs = !own_.empty() && std::ranges::all_of(own_, [&](const auto& entry) {
      return entry.second.vote.value_or(kNever) <= fact.value;
    });
    return decide(isOurs ? fact.value : kNever);
  }
  record(fact);
  settle();
}

void Ballot::record(const Fact& fact) {
  const bool isVote = fact.kind == Fact::Kind::kVote;
  if (!(isVote ? voted_ : present_).insert(fact.rank).second) return;
  facts_.push_back(fact);
  if (isVote) {
    latestVote_ = std::max(latestVote_, fact.value);
  } else {
    sawDifference_ |= std::exchange(fingerprint_, fact.value).value_or(fact.value) != fact.value;
  }
}

void Ballot::settle() {
  if (sawDifference_) return standDown();
  if (own_.empty() || present_.size() != ranks_) return;
  for (auto& [rank, own] : own_) {
    if (own.vote) continue;
    own.vote = *std::ranges::lower_bound(kCheckpoints, own.nextCall);
    record({.kind = Fact::Kind::kVote, .rank = rank, .value = *own.vote});
  }
  if (voted_.size() == ranks_) decide(latestVote_);
}

void Ballot::decide(uint64_t call) {
  if (outcome_) return;
  outcome_ = call;
  present_ = {};
  voted_ = {};
  facts_.push_back({.kind = Fact::Kind::kOutcome, .value = call});
}

}  // namespace braid::quorum
