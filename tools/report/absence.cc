// Finds the ranks that the others wait for in a collective that does not end.
#include <fmt/core.h>

#include <algorithm>

#include "tools/report/diagnosis.h"

namespace braid::tools::report {
namespace {

// Within this time, every rank that still runs has written a record.
constexpr double kLongWaitSeconds = 7;

struct LongWait {
  const Member* member;
  const RecordedCall* call;
  double since;

  double seconds() const { return member->record->written - since; }
  std::string collective() const { return textOf(*call, *member->communicator); }
};

// The long ones, those in the earliest collective first. Where kernels are not timed, a rank waits in a
// collective that it has called and another has not. Hosts run ahead of their GPUs, so that holds only in a
// stall.
std::vector<LongWait> longWaitsIn(const Group& group, bool isStalled) {
  const auto callsOf = [](const Member& member) { return member.communicator->called; };
  const uint64_t next = callsOf(*std::ranges::min_element(group, {}, callsOf)) + 1;
  const bool callsTell = isStalled && !hasReplays(group);
  std::vector<LongWait> waits;
  for (const Member& member : group) {
    const std::vector<RecordedCall>& calls = member.communicator->calls;
    const auto ahead =
        std::ranges::find_if(calls, [&](const RecordedCall& call) { return call.number >= next; });
    if (const RecordedCall* running = runningCallOf(*member.communicator)) {
      waits.push_back({&member, running, running->entered});
    } else if (callsTell && ahead != calls.end() && !member.communicator->closed) {
      waits.push_back({&member, &*ahead, ahead->called});
    }
  }
  std::erase_if(waits, [](const LongWait& wait) { return wait.seconds() < kLongWaitSeconds; });
  std::ranges::stable_sort(waits, {}, [](const LongWait& wait) { return wait.call->number; });
  return waits;
}

std::vector<std::vector<LongWait>> longWaitsIn(const std::vector<Group>& groups, bool networkIsStalled) {
  const bool isStalled = networkIsStalled || std::ranges::any_of(groups, [](const Group& group) {
                           return !longWaitsIn(group, false).empty();
                         });
  std::vector<std::vector<LongWait>> waits;
  waits.reserve(groups.size());
  for (const Group& group : groups) waits.push_back(longWaitsIn(group, isStalled));
  return waits;
}

// Empty if it is not known to be missing.
std::string whyAbsent(const Member& member, uint64_t number) {
  const RecordedCommunicator& communicator = *member.communicator;
  if (communicator.called < number) {
    return member.record->ended || communicator.closed
               ? "It has closed the communicator or exited, without calling the collective"
               : "Its process runs, but has not reached the collective";
  }
  const auto call = std::ranges::find(communicator.calls, number, &RecordedCall::number);
  // A broadcast may have no times.
  if (communicator.timed && call != communicator.calls.end() && call->entered == 0 &&
      !call->algorithm.empty())
    return "It has called the collective, but its GPU is still busy with earlier work";
  return "";
}

}  // namespace

std::vector<Finding> findAbsentRanks(const std::vector<Group>& groups, bool networkIsStalled) {
  const std::vector<std::vector<LongWait>> waits = longWaitsIn(groups, networkIsStalled);
  // One that waits itself, in any communicator, only passes the delay on.
  std::set<const Job::Process*> passed;
  for (const std::vector<LongWait>& ofGroup : waits) {
    for (const LongWait& wait : ofGroup) passed.insert(wait.member->process);
  }
  std::vector<Finding> silent;
  std::vector<Finding> behind;
  for (size_t index = 0; index < groups.size(); ++index) {
    // Sends and receives need not involve the whole communicator.
    if (waits[index].empty() || waits[index][0].call->number == 0) continue;
    const LongWait& first = waits[index][0];
    for (const Member& member : groups[index]) {
      const Record& record = *member.record;
      const bool isSilent = !record.ended && record.written < first.since + kSecondsToNoticeAStop;
      const std::string why =
          isSilent ? "It has written nothing since the stall began: its process is stopped, frozen or dead"
                   : whyAbsent(member, first.call->number);
      if (why.empty() || !passed.insert(member.process).second) continue;
      (isSilent ? silent : behind)
          .push_back({"rank", isSilent || record.ended ? "stopped" : "absent", member.process->label,
                      fmt::format("{}. {} had waited {:.0f} s; {} in all are waiting", why,
                                  first.member->process->label, first.seconds(), waits[index].size()),
                      isSilent && first.call->entered == 0 ? "" : first.collective()});
    }
  }
  return silent.empty() ? behind : silent;
}

// A rank that is silent may have made more calls than its record has, so only kernels tell.
std::string stuckCollective(const std::vector<Group>& groups) {
  std::vector<LongWait> most;
  for (const Group& group : groups) {
    if (std::vector<LongWait> waits = longWaitsIn(group, false); waits.size() > most.size())
      most = std::move(waits);
  }
  return most.empty() ? "" : most[0].collective();
}

}  // namespace braid::tools::report
