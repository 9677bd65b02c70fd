// Core's recovery under scripted faults. BRAID_TEST_SCHEDULES=FIRST-LAST runs those schedules instead.
#include <cstdlib>
#include <iostream>

#include "plugin/base/util/log.h"
#include "tests/fixtures/support/catch.h"
#include "tests/plugin/simulation/schedule.h"

namespace braid::test {
namespace {

using Counts = std::map<std::string, uint64_t>;

void require(uint32_t number, Counts& seen) {
  const ScheduleOutcome outcome = runSchedule(number, seen);
  if (!outcome.problem.empty())
    FAIL("schedule " << number << ": " << outcome.problem << ", after: " << outcome.story);
}

bool runChosenSchedules() {
  const char* chosen = std::getenv("BRAID_TEST_SCHEDULES");
  if (chosen == nullptr) return false;
  char* rest = nullptr;
  const uint32_t first = std::strtoul(chosen, &rest, 10);
  const uint32_t last = *rest == '-' ? std::strtoul(rest + 1, nullptr, 10) : first;
  if (first == last)
    log::setSink([](log::Level, const char*, int, const char* text) { std::cout << text << '\n'; });
  Counts seen;
  for (uint32_t number = first; number <= last; ++number) require(number, seen);
  for (const auto& [what, count] : seen) std::cout << count << '\t' << what << '\n';
  return true;
}

}  // namespace

TEST_CASE("10,000 fault schedules lose, repeat, hang and overwrite nothing", "[plain]") {
  if (runChosenSchedules()) return;
  Counts seen;
  // A fault that is due after the last step of its traffic never strikes, and is not counted.
  for (uint32_t number = 0; number < 40'000 && seen["schedules with a fault"] < 10'000; ++number)
    require(number, seen);
  CHECK(seen["schedules with a fault"] == 10'000);
  for (const char* hardCase :
       {"a fault followed another", "a report was lost", "a commit was lost", "a torn message was resumed",
        "a late write met a fence", "a late write landed before the fence", "a sender heard a close record",
        "a receiver heard a close record", "it fell back", "a bulk lane opened on another member",
        "a repaired rail was taken back", "a process was stopped past the timeout", "a sender timed out",
        "a receiver timed out", "a dead peer was noticed", "calls passed and frames did not",
        "a fault without a fence was an error"}) {
    INFO(hardCase);
    CHECK(seen[hardCase] >= 20);
  }
}

TEST_CASE("a schedule replays exactly") {
  Counts seen;
  for (uint32_t number = 3; number < 20'000; number += 67) {
    const ScheduleOutcome first = runSchedule(number, seen);
    const ScheduleOutcome second = runSchedule(number, seen);
    INFO("schedule " << number);
    REQUIRE(first.problem == std::string());
    REQUIRE((first.trace != 0 && first.trace == second.trace && first.story == second.story));
  }
}

}  // namespace braid::test
