// What is counted for the whole process and for no connection. Counting takes no lock and allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

namespace braid::recorder {

struct Tallies {
  std::atomic<uint64_t> strangers{0};
  // The tuner numbers its choices, and says what the numbers mean as Prometheus labels.
  std::array<std::atomic<uint64_t>, 256> tunerChoices{};
  std::atomic<std::string (*)(size_t choice)> labelsOfChoice{nullptr};
};

inline constinit Tallies tallies;

}  // namespace braid::recorder
