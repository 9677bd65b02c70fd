#pragma once

#include "plugin/quorum/quorums.h"

namespace braid::quorum {

// One rank's part in its communicator's quorum.
class Voter {
 public:
  // Takes over the join that gave the rank its communicator.
  Voter(Quorums& quorums, const Quorums::Rank& rank) : quorums_(quorums), rank_(rank) {}
  Voter(const Voter&) = delete;
  Voter& operator=(const Voter&) = delete;
  ~Voter() {
    if (mark_.inherited()) return;
    quorums_.leave(rank_);
    quorums_.release(rank_.communicator);
  }

  // Whether the next call still has to be counted.
  bool isCounting() const { return !outcome_ || (*outcome_ != kNever && calls_ < *outcome_); }

  // Whether all ranks steer the tuner's next call. `fingerprint` stands for its arguments. Once the ranks
  // have agreed, this takes no lock.
  Result<bool> steersNext(uint64_t fingerprint) {
    if (!outcome_) [[unlikely]] {
      auto outcome = quorums_.consult(rank_, calls_, fingerprint);
      BRAID_TRY(outcome.status());
      outcome_ = *outcome;
    }
    return calls_++ >= outcome_.value_or(kNever);
  }

 private:
  Quorums& quorums_;
  const Quorums::Rank rank_;
  const ProcessMark mark_;
  uint64_t calls_ = 0;
  std::optional<uint64_t> outcome_;
};

}  // namespace braid::quorum
