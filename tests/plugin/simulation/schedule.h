#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace braid::test {

// Schedules come in runs of this many. A run has one traffic, and its first fault at each step in turn.
inline constexpr uint32_t kSchedulesInARun = 200;

struct ScheduleOutcome {
  std::string problem;  // empty if all was well
  std::string story;    // the faults, in order
  uint64_t trace = 0;
};

// The number alone decides what happens. `sightings` counts the hard cases that came up.
ScheduleOutcome runSchedule(uint32_t number, std::map<std::string, uint64_t>& sightings);

}  // namespace braid::test
