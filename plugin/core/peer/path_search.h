#pragma once

#include "plugin/base/config/timing.h"
#include "plugin/core/peer/peer_paths.h"

namespace braid {

// Dials one path after another, without waiting long for any, until one is ready. It goes round for ever, as
// fast as the peer's scheduler allows. Every dial of core is made by one of these.
class PathSearch {
 public:
  struct Plan {
    std::vector<size_t> order;  // indices of paths
    Pace pace;
    DialRequest request;
    Time start{};
    Task* task = nullptr;                        // is run when a dial that had to wait may start
    std::function<Status(size_t path)> prepare;  // fails if this end cannot use the path now
    // In place of the pace's own, after this many failures on a path.
    std::function<Duration(uint32_t failures)> backoff;
  };

  struct Outcome {
    enum class Kind : uint8_t { kNothingYet, kFound, kFailed, kPeerEnded };

    Kind kind = Kind::kNothingYet;
    size_t path = 0;
    Dial::Stage stage{};
    Status cause;
    std::unique_ptr<Dial> dial;  // null if it has not answered, or could not start
  };

  PathSearch(const PeerPaths& peerPaths, Plan plan);

  // After kFailed the search goes on.
  Outcome poll(Time now);

  // Polling again at once may pay.
  // For a search that leaves a silent path: whether the others have shown to be silent too.
  bool findsAllSilent(Time now) const {
    return !plan_.order.empty() && now - plan_.start > timing::kAllPathsSilent;
  }
  bool isBusy(Time now) const;
  // The paths that have failed, apart from those from `end` on in the order, with their causes.
  std::vector<std::pair<size_t, Status>> failures(std::optional<size_t> end = std::nullopt) const;
  std::string failuresText() const;

 private:
  struct Attempt {
    std::unique_ptr<DialScheduler::Permit> permit;
    std::unique_ptr<Dial> dial;
    Dial::Stage stage = Dial::Stage::kConnecting;
    Time since{};  // of this stage
    bool pathWasFailing = false;
  };
  struct Candidate {
    size_t path;
    Time due;
    Attempt fresh;
    Attempt slow;  // an earlier one that is overdue
    uint32_t failures = 0;
    Status cause;
  };

  bool isHeldBack(Time now) const;
  Outcome startNext(Time now);
  Outcome advance(Candidate& candidate, Attempt& attempt, Time now);
  void backOff(Candidate& candidate, Status cause, Time now) const;

  const PeerPaths& peerPaths_;
  const Plan plan_;
  std::vector<Candidate> candidates_;
  Time failedAt_{};
};

}  // namespace braid
