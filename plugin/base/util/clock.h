#pragma once

#include <chrono>

namespace braid {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline double secondsOf(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace braid
