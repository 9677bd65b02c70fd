#include "tools/report/groups.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/byte_size.h"

namespace braid::tools::report {

std::vector<Group> groupsOf(const Job& job) {
  std::map<std::string, Group> byId;
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() == nullptr) continue;
    for (const RecordedCommunicator& communicator : process.latest()->communicators)
      byId[communicator.id].push_back({&process, &communicator});
  }
  std::vector<Group> groups;
  for (auto& [id, group] : byId) {
    // With NCCL_COMM_ID, a communicator that is made again has the id of the one before.
    std::ranges::sort(group, {}, [](const Member& member) {
      return std::pair(member.communicator->rank, -member.communicator->opened);
    });
    const auto older =
        std::ranges::unique(group, {}, [](const Member& member) { return member.communicator->rank; });
    group.erase(older.begin(), older.end());
    groups.push_back(std::move(group));
  }
  return groups;
}

const RecordedCall* runningCallOf(const RecordedCommunicator& communicator) {
  const auto call = std::ranges::find_if(communicator.calls, &RecordedCall::isRunning);
  return call == communicator.calls.end() ? nullptr : &*call;
}

std::string textOf(const RecordedCall& call) {
  std::string text = fmt::format("{} of {}", call.kind, formatByteSize(call.bytes));
  if (call.number == 0) return text;
  text += " (" + call.type.substr(call.type.starts_with("nccl") ? 4 : 0);
  if (call.kind == "Broadcast" || call.kind == "Reduce") text += fmt::format(", root {}", call.root);
  return fmt::format("{}, {}, {})", text, call.algorithm, call.protocol);
}

std::string textOf(const RecordedCommunicator& communicator) {
  return fmt::format("communicator {}{}",
                     communicator.name.empty() ? communicator.id.substr(0, 8) : communicator.name,
                     communicator.ranks > 0 ? fmt::format(" ({} ranks)", communicator.ranks) : "");
}

std::string textOf(const RecordedCall& call, const RecordedCommunicator& communicator) {
  return fmt::format("{}, {}in {}", textOf(call), call.number > 0 ? fmt::format("call {} ", call.number) : "",
                     textOf(communicator));
}

}  // namespace braid::tools::report
