#pragma once

#include "plugin/base/config/timing.h"
#include "plugin/recorder/connection_stats.h"

namespace braid {

// The part of a connection's stats that the data path keeps. It reads the clock only for a sample of the
// requests, and for messages so large that it does not show.
class Meter {
 public:
  void posted(const void* request, int tag) {
    if constexpr (!recorder::kBuiltIn) return;
    ++stats.open;
    stats.tag = tag;
    if (--untilTimed_ == 0) [[unlikely]]
      startTiming(request);
  }

  void finished(const void* request) {
    if constexpr (!recorder::kBuiltIn) return;
    --stats.open;
    if (request == timed_) [[unlikely]]
      endTiming();
  }

  void carried(uint32_t bytes) {
    ++stats.totals.messages;
    stats.totals.bytes += bytes;
  }

  // From the grant to the acknowledgement only the network and the peer's polling take time.
  void transferBegan(uint32_t bytes) {
    if (isTransfer(bytes) && transfers_++ == 0) transferSince_ = timing::now();
  }

  void transferEnded(uint32_t bytes) {
    if (!isTransfer(bytes)) return;
    --transfers_;
    const Time now = timing::now();
    // One stop of either process must not pass for a slow link.
    const double seconds = secondsOf(now - std::exchange(transferSince_, now));
    stats.transferBytes += bytes;
    stats.transferSeconds += std::min(seconds, kLongestTransferSeconds);
    hadTransfer_ = true;
  }

  void sentEagerly(uint32_t bytes) {
    if (!isTransfer(bytes)) return;
    stats.transferBytes += bytes;
    hadTransfer_ = true;
  }

  // An eager message has no prompt acknowledgement, so its time is that for which the lane is seen to have a
  // backlog.
  template <class Backlog>
  void tick(Time now, Backlog backlogBytes) {
    const double seconds = secondsOf(std::min(now - std::exchange(tickedAt_, now), 2 * timing::kTick));
    if (std::exchange(hadTransfer_, false)) lastTransfer_ = now;
    if (secondsOf(now - lastTransfer_) > kLongestTransferSeconds) return;
    if (transfers_ == 0 && backlogBytes() >= kMinTransferBytes / 2) stats.transferSeconds += seconds;
    if ((activeSeconds_ += seconds) < kSecondsBeforeFading) return;
    activeSeconds_ = 0;
    stats.transferBytes /= 2;
    stats.transferSeconds /= 2;
  }

  recorder::ConnectionStats stats;

 private:
  // Prime, so that it does not keep hitting the same step of a collective.
  static constexpr uint32_t kRequestsForEachTimed = 127;
  static constexpr uint32_t kMinTransferBytes = 32 << 10;
  static constexpr double kLongestTransferSeconds = 1;
  static constexpr double kSecondsBeforeFading = 10;

  static bool isTransfer(uint32_t bytes) { return recorder::kBuiltIn && bytes >= kMinTransferBytes; }

  [[gnu::noinline]] void startTiming(const void* request) {
    untilTimed_ = kRequestsForEachTimed;
    if (timed_ != nullptr) return;
    timed_ = request;
    timedSince_ = timing::now();
  }

  [[gnu::noinline]] void endTiming() {
    timed_ = nullptr;
    stats.totals.latency.add(secondsOf(timing::now() - timedSince_));
  }

  uint32_t untilTimed_ = 1;
  uint32_t transfers_ = 0;
  const void* timed_ = nullptr;
  Time timedSince_;
  Time transferSince_;
  bool hadTransfer_ = false;
  Time lastTransfer_;
  Time tickedAt_;
  double activeSeconds_ = 0;
};

}  // namespace braid
