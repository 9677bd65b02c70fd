#pragma once

#include <atomic>

#include "plugin/base/util/clock.h"

namespace braid {

// Gives a closing lane's last packets, such as a fault, a moment to leave. `wait` takes the time allowed, and
// says whether they left. An abort on a dead network waits once, not for each lane.
template <class Wait>
void linger(Wait wait) {
  constexpr Duration kTimeout = std::chrono::milliseconds(250);
  constexpr Duration kPauseAfterFailure = std::chrono::seconds(5);
  static std::atomic<Time> skipUntil{};
  if (Clock::now() >= skipUntil.load() && !wait(kTimeout)) skipUntil.store(Clock::now() + kPauseAfterFailure);
}

}  // namespace braid
