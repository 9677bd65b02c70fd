// Core's control plane under scripted trouble. BRAID_TEST_SCHEDULES=FIRST-LAST runs those schedules of the
// chosen test case instead, and lists every one that fails; a single one also prints its log.
#include <cstdlib>
#include <iostream>

#include "plugin/base/config/timing.h"
#include "plugin/base/util/log.h"
#include "tests/fixtures/support/catch.h"
#include "tests/plugin/simulation/schedule.h"

namespace braid::test {
namespace {

using Counts = std::map<std::string, uint64_t>;

std::string complaintOf(Trouble trouble, uint32_t number, Counts& seen) {
  const ScheduleOutcome outcome = runSchedule(trouble, number, seen);
  if (outcome.problem.empty()) return "";
  return "schedule " + std::to_string(number) + ": " + outcome.problem + ", after: " + outcome.story;
}

void runChosen(Trouble trouble, const char* chosen) {
  char* rest = nullptr;
  const uint32_t first = std::strtoul(chosen, &rest, 10);
  const uint32_t last = *rest == '-' ? std::strtoul(rest + 1, nullptr, 10) : first;
  if (first == last) {
    log::setSink([](log::Level, const char*, int, const char* text) {
      std::cout << secondsOf(timing::now() - Time(std::chrono::hours(1))) << " s: " << text << '\n';
    });
  }
  Counts seen;
  for (uint32_t number = first; number <= last; ++number) CHECK(complaintOf(trouble, number, seen) == "");
  for (const auto& [what, count] : seen) std::cout << count << '\t' << what << '\n';
}

// Trouble that is due after the last step of its traffic never strikes, and is not counted.
void require(Trouble trouble, uint32_t count, uint32_t stride, const std::vector<const char*>& hardCases) {
  if (const char* chosen = std::getenv("BRAID_TEST_SCHEDULES")) return runChosen(trouble, chosen);
  Counts seen;
  for (uint32_t turn = 0; turn < 4 * count && seen["schedules with trouble"] < count; ++turn) {
    if (const std::string complaint = complaintOf(trouble, turn * stride, seen); !complaint.empty())
      FAIL(complaint);
  }
  CHECK(seen["schedules with trouble"] == count);
  for (const char* hardCase : hardCases) {
    INFO(hardCase);
    CHECK(seen[hardCase] >= 15);
  }
}

}  // namespace

TEST_CASE("10000 fault schedules lose nothing and never hang", "[plain][faults]") {
  require(Trouble::kFaults, 10'000, 1,
          {"a fault followed another",
           "a fault met a first handshake",
           "a report was lost",
           "a message was torn",
           "a late write met a fence",
           "a confirmed chunk was drained",
           "a chunk was its own claim",
           "a NIC's loss was named",
           "a late write landed before the fence",
           "a close record was heard",
           "it fell back",
           "a bulk lane opened on another member",
           "a repaired rail was taken back",
           "a process was stopped past the timeout",
           "a sender timed out",
           "a receiver timed out",
           "a dead peer was noticed",
           "calls passed and frames did not",
           "the MTU was named",
           "a fault without a fence was an error"});
}

TEST_CASE("a bad network causes no reconnect", "[plain][weather]") {
  require(Trouble::kBadWeather, 2000, 3, {"a packet was lost", "the only NIC paused"});
}

TEST_CASE("queues that fill on all NICs and empty together cause no reconnect", "[plain][burst]") {
  require(Trouble::kBurst, 1000, 3, {});
}

TEST_CASE("a reset that only the receiver sees is told of the NIC that it struck", "[plain][member]") {
  static std::string logged;
  log::setSink([](log::Level, const char*, int, const char* text) { logged.append(text).append("\n"); });
  Counts seen;
  int told = 0;
  for (uint32_t number = 0; number < 4000; number += 3) {
    logged.clear();
    const ScheduleOutcome outcome = runSchedule(Trouble::kMemberReset, number, seen);
    INFO("schedule " << number << ": " << outcome.story << "\n" << logged);
    CHECK(outcome.problem == "");
    if (logged.find("reconnected ") == std::string::npos) continue;
    CHECK_THAT(logged, Catch::Contains("reconnected " + outcome.story.substr(0, outcome.story.find(' '))));
    ++told;
  }
  log::setSink(nullptr);
  CHECK(told >= 100);
}

TEST_CASE("a deleted pod is known within seconds", "[pod]") {
  require(Trouble::kDeletedPod, 300, 11, {"a dead peer was noticed"});
}

TEST_CASE("a hundred connections recover from one reset with few more sockets", "[storm]") {
  require(Trouble::kStorm, 10, 7, {});
}

TEST_CASE("a schedule replays exactly") {
  Counts seen;
  for (uint32_t number = 3; number < 10'000; number += 67) {
    const ScheduleOutcome first = runSchedule(Trouble::kFaults, number, seen);
    const ScheduleOutcome second = runSchedule(Trouble::kFaults, number, seen);
    INFO("schedule " << number);
    REQUIRE(first.problem == std::string());
    REQUIRE((first.trace != 0 && first.trace == second.trace && first.story == second.story));
  }
}

}  // namespace braid::test
