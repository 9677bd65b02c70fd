#pragma once

#include <functional>

#include "plugin/core/connect/dial.h"

namespace braid {

// Calls the peer on one path after another, without waiting long for any, until one is ready. It goes round
// for ever.
class PathSearch {
 public:
  enum class Pace : uint8_t { kUrgent, kBackground };
  enum class Outcome : uint8_t { kNothingYet, kFound, kPeerEnded, kPeerDead };
  // Starts a call on the path with this index, or says why it cannot be used now.
  using StartDial = std::function<Result<std::unique_ptr<Dial>>(size_t path)>;

  // `order` has indices into `paths`.
  PathSearch(std::span<const Path> paths, std::span<const size_t> order, Pace pace, StartDial startDial,
             Time start);

  // After any other outcome than kNothingYet the search is over.
  Outcome poll(Time now);

  // After kFound.
  size_t foundPath() const { return tries_[found_].path; }
  Dial& foundDial() const { return *tries_[found_].dial; }
  // After kPeerEnded or kPeerDead.
  const CloseRecord& closeRecord() const { return closeRecord_; }

  // The peer's host is there and its process is not answering: stopped, or starved of CPU.
  bool peerIsSlow(Time now) const;
  // A call has only just begun, so polling again at once may pay.
  bool isBusy(Time now) const;
  std::string failures(const Device& device) const;

 private:
  struct Try {
    size_t path;
    Time due;  // the next start, or the start of the call's present stage
    std::unique_ptr<Dial> dial;
    Dial::Stage stage = Dial::Stage::kConnecting;
    uint32_t failures = 0;
    Status cause;
    std::optional<Time> refusedSince;
  };

  void startNext(Time now);
  Outcome advance(Try& one, Time now);
  void forgetRefusals();
  void fail(Try& one, Status cause, Time now) const;

  std::span<const Path> paths_;
  Pace pace_;
  StartDial startDial_;
  std::vector<Try> tries_;
  Time lastPoll_{};
  size_t found_ = 0;
  CloseRecord closeRecord_;
};

// Fails if a call has been at a stage for too long, after this many failures on its path. A fresh call
// notices a repair sooner than one that is backing off; but some get longer, for slow paths.
Status checkTimeout(Dial::Stage stage, Duration waited, uint32_t failures);
inline constexpr uint32_t kLongTry = 3;

// The pause before a rail that was lost is probed again.
Duration probePause(uint32_t failures);

inline constexpr Duration kTimeWorthHurrying = std::chrono::milliseconds(100);
inline constexpr Duration kRefusalsThatMeanDeath = std::chrono::seconds(2);

}  // namespace braid
