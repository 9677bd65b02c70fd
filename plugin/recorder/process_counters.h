// What is counted for the whole process and for no connection. Counting takes no lock and allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

namespace braid::recorder {

struct ProcessCounters {
  std::atomic<uint64_t> unknownCallers{0};
  // The tuner numbers its choices, and says what the numbers mean as Prometheus labels.
  std::array<std::atomic<uint64_t>, 256> tunerChoices{};
  std::atomic<std::string (*)(size_t choice)> labelsOfChoice{nullptr};
};

inline constinit ProcessCounters processCounters;

}  // namespace braid::recorder
