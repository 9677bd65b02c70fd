#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace braid::test {

// Schedules come in runs of this many. A run has one traffic, and its first trouble at each step in turn.
inline constexpr uint32_t kSchedulesInARun = 200;

enum class Trouble : uint8_t {
  kFaults,       // resets, outages, stops and deaths
  kBadWeather,   // delay, queues, loss and pauses, which must cause no reconnect
  kDeletedPod,   // a process is killed, and its addresses go soon after
  kStorm,        // all of a hundred connections are reset at once
  kBurst,        // the queues of all NICs fill together, and empty at nearly the same time
  kMemberReset,  // one stream of a bond is reset, and the warning must name its NIC
};

struct ScheduleOutcome {
  std::string problem;  // empty if all was well
  std::string story;    // the troubles, in order
  uint64_t trace = 0;
};

// The arguments alone decide what happens. `sightings` counts the hard cases that came up.
ScheduleOutcome runSchedule(Trouble trouble, uint32_t number, std::map<std::string, uint64_t>& sightings);

}  // namespace braid::test
