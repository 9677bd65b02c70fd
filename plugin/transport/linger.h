#pragma once

#include <atomic>

#include "plugin/base/config/timing.h"

namespace braid {

// Gives a closing lane's last packets, such as a fault, a moment to leave. `wait` takes the time allowed, and
// says whether they left. An abort on a dead network waits once, not for each lane.
template <class Wait>
void linger(Wait wait) {
  static std::atomic<Time> skipUntil{};
  if (timing::now() >= skipUntil.load() && !wait(timing::kLinger))
    skipUntil.store(timing::now() + timing::kPauseAfterLinger);
}

}  // namespace braid
