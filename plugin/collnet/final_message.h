#pragma once

#include <sched.h>

#include "plugin/base/util/clock.h"

namespace braid::collnet {

// Gives a last message a short time to leave. A process that is held up for all of that time still makes
// the passes that a batched send needs.
template <class HasLeft>
void flushFinalMessage(HasLeft hasLeft) {
  constexpr int kMinPasses = 4;
  const Time end = Clock::now() + std::chrono::milliseconds(200);
  for (int pass = 1; !hasLeft() && (pass < kMinPasses || Clock::now() < end); ++pass) sched_yield();
}

}  // namespace braid::collnet
