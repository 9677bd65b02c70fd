// Finds the ranks that the others wait for in a collective that does not end.
#include <fmt/core.h>

#include <algorithm>

#include "tools/report/diagnosis.h"

namespace braid::tools::report {
namespace {

// Within this time, every rank that still runs has written a record.
constexpr double kLongWaitSeconds = 7;

struct Waiters {
  const Member* first = nullptr;  // in the earliest collective
  const RecordedCall* call = nullptr;
  size_t count = 0;

  double seconds() const { return first->process->latest()->written - call->entered; }
  std::string collective() const { return textOf(*call, *first->communicator); }
};

const RecordedCall* longCallOf(const Member& member) {
  const RecordedCall* call = runningCallOf(*member.communicator);
  const bool isLong =
      call != nullptr && member.process->latest()->written - call->entered >= kLongWaitSeconds;
  return isLong && !member.communicator->closed ? call : nullptr;
}

Waiters waitersIn(const Group& group) {
  Waiters waiters;
  for (const Member& member : group) {
    const RecordedCall* call = longCallOf(member);
    if (call == nullptr) continue;
    ++waiters.count;
    if (waiters.call != nullptr && call->number >= waiters.call->number) continue;
    waiters.first = &member;
    waiters.call = call;
  }
  return waiters;
}

// Empty if it is not known to be missing.
std::string whyAbsent(const RecordedCommunicator& communicator, uint64_t number) {
  if (communicator.closed) return "It has closed the communicator";
  if (communicator.called < number)
    return fmt::format("Its process runs, but has not reached the collective: it has made {} calls there",
                       communicator.called);
  const auto call = std::ranges::find(communicator.calls, number, &RecordedCall::number);
  if (communicator.timed == "all" && call != communicator.calls.end() && call->entered == 0)
    return "It has called the collective, but its GPU is still busy with earlier work";
  return "";
}

}  // namespace

std::vector<Finding> findAbsentRanks(const std::vector<Group>& groups) {
  // One that waits itself, in any communicator, only passes the delay on.
  std::set<const Job::Process*> passed;
  for (const Group& group : groups) {
    for (const Member& member : group) {
      if (longCallOf(member) != nullptr) passed.insert(member.process);
    }
  }
  std::vector<Finding> silent;
  std::vector<Finding> behind;
  for (const Group& group : groups) {
    const Waiters waiters = waitersIn(group);
    // Sends and receives need not involve the whole communicator.
    if (waiters.count == 0 || waiters.call->number == 0) continue;
    for (const Member& member : group) {
      const Record& latest = *member.process->latest();
      const bool isSilent = !latest.ended && latest.written < waiters.call->entered + kSecondsToNoticeAStop;
      const std::string why =
          isSilent ? "It has written nothing since the stall began: its process is stopped, frozen or dead"
          : latest.ended ? "It has closed NCCL or exited"
                         : whyAbsent(*member.communicator, waiters.call->number);
      if (why.empty() || !passed.insert(member.process).second) continue;
      (isSilent ? silent : behind)
          .push_back({"rank", isSilent || latest.ended ? "stopped" : "absent", member.process->label,
                      fmt::format("{}. {} had waited {:.0f} s; {} in all are waiting", why,
                                  waiters.first->process->label, waiters.seconds(), waiters.count),
                      waiters.collective()});
    }
  }
  return silent.empty() ? behind : silent;
}

std::string stuckCollective(const std::vector<Group>& groups) {
  Waiters most;
  for (const Group& group : groups) {
    if (const Waiters waiters = waitersIn(group); waiters.count > most.count) most = waiters;
  }
  return most.count == 0 ? "" : most.collective();
}

}  // namespace braid::tools::report
