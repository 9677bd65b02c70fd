#pragma once

#include <cstdint>

#include "plugin/base/util/clock.h"

namespace braid::recorder {

// Chooses the launches whose kernels are timed: all, unless they come so fast that this would slow the job.
// It chooses by count, so ranks that run the same program time the same launches.
class LaunchSampler {
 public:
  static constexpr uint32_t kMaxTimedInASecond = 1000;
  static constexpr uint32_t kStride = 61;  // a prime, which no step's period shares

  // How many launches the next one stands for. It is not timed if that is 0.
  uint32_t weight() const {
    if (!isBusy_) return 1;
    return launches_ % kStride == 0 ? kStride : 0;
  }

  void advance(Time now) {
    ++launches_;
    isBusy_ |= ++inWindow_ > kMaxTimedInASecond;
    const double seconds = secondsOf(now - windowStart_);
    if (seconds < 1) return;
    isBusy_ = inWindow_ > kMaxTimedInASecond * seconds;
    inWindow_ = 0;
    windowStart_ = now;
  }

 private:
  uint64_t launches_ = 0;
  uint32_t inWindow_ = 0;
  Time windowStart_{};
  bool isBusy_ = false;
};

}  // namespace braid::recorder
