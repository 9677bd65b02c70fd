// Finds ranks of one communicator whose calls differ.
#include <fmt/core.h>

#include <algorithm>

#include "tools/report/diagnosis.h"

namespace braid::tools::report {
namespace {

struct Caller {
  const Member* member;
  const RecordedCall* call;
};

auto argumentsOf(const RecordedCall& call) { return std::tie(call.kind, call.type, call.bytes, call.root); }

// A graph's replays that have left the history may still have shifted a rank's numbers. So calls are compared
// only among ranks that agree on the call before.
using Position = std::tuple<uint64_t, std::string_view, uint64_t>;

std::map<Position, std::vector<Caller>> callersIn(const Group& group) {
  std::map<Position, std::vector<Caller>> callers;
  for (const Member& member : group) {
    const RecordedCall* before = nullptr;
    for (const RecordedCall& call : member.communicator->calls) {
      if (call.number == 0) continue;
      if (before != nullptr)
        callers[{call.number, before->kind, before->sequence}].push_back({&member, &call});
      if (call.number == 1) callers[{1, "", 0}].push_back({&member, &call});
      before = &call;
    }
  }
  return callers;
}

std::vector<Finding> oddOnesOf(const std::vector<Caller>& callers) {
  std::map<decltype(argumentsOf(*callers[0].call)), size_t> votes;
  for (const Caller& caller : callers) ++votes[argumentsOf(*caller.call)];
  const auto votesFor = [&](const Caller& caller) { return votes.at(argumentsOf(*caller.call)); };
  const Caller& usual = *std::ranges::max_element(callers, {}, votesFor);
  const std::string& witness = usual.member->process->label;
  const std::string others =
      votesFor(usual) == 1 ? witness : fmt::format("{} ranks, such as {},", votesFor(usual), witness);
  std::vector<Finding> findings;
  for (const Caller& caller : callers) {
    if (argumentsOf(*caller.call) == argumentsOf(*usual.call)) continue;
    const std::string collective = textOf(*caller.call, *caller.member->communicator);
    findings.push_back(
        {"rank", "mismatch", caller.member->process->label,
         fmt::format("The ranks called different collectives. It called {}, where {} called {}{}", collective,
                     others, textOf(*usual.call),
                     votesFor(caller) == votesFor(usual) ? ". Either may be the wrong one" : ""),
         collective});
  }
  return findings;
}

}  // namespace

std::vector<Finding> findMismatches(const std::vector<Group>& groups) {
  std::vector<Finding> findings;
  for (const Group& group : groups) {
    if (hasReplays(group)) continue;
    for (const auto& [position, callers] : callersIn(group)) {
      const std::vector<Finding> odd = oddOnesOf(callers);
      findings.insert(findings.end(), odd.begin(), odd.end());
      if (!odd.empty()) break;
    }
  }
  return findings;
}

}  // namespace braid::tools::report
