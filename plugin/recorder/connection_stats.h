// What the metrics and the flight recorder know of one end of a connection.
#pragma once

#include <algorithm>
#include <array>

#include "plugin/base/util/clock.h"
#include "plugin/base/util/status.h"

namespace braid::recorder {

// Only the benchmark of the recorder's cost builds without it.
#ifdef BRAID_WITHOUT_RECORDER
inline constexpr bool kBuiltIn = false;
#else
inline constexpr bool kBuiltIn = true;
#endif

struct Histogram {
  static constexpr std::array kBounds{1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0, 10.0};

  void add(double seconds) {
    ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
    sum += seconds;
  }

  std::array<uint64_t, kBounds.size() + 1> counts{};
  double sum = 0;
};

// Running totals.
struct Totals {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t wireBytes = 0;
  uint64_t codingNanoseconds = 0;
  uint64_t retransmits = 0;
  uint64_t reconnects = 0;
  uint64_t failovers = 0;  // the reconnects that a fault forced onto another NIC
  Histogram latency;       // from posting a request to seeing it done, for a sample of them
};

struct Transition {
  const char* state = nullptr;  // lives as long as the process
  Time time;
};

struct ConnectionStats {
  void noteState(const char* state, Time time) {
    std::rotate(transitions.begin(), transitions.begin() + 1, transitions.end());
    transitions.back() = {state, time};
  }

  Totals totals;
  // Large messages, and the time for which some were on their way. Old ones fade.
  double transferBytes = 0;
  double transferSeconds = 0;
  uint32_t open = 0;  // requests that NCCL waits for
  int tag = -1;       // the latest, which NCCL sets to the sender's rank
  // These live as long as the process.
  const char* nic = "";
  const char* transport = "";
  const char* waitingFor = "";
  Status fault;  // the latest that recovery took on
  Status failure;
  bool cutOff = false;  // its lanes are suspect or lost
  bool closed = false;
  std::array<Transition, 6> transitions{};  // the latest, oldest first
};

}  // namespace braid::recorder
