#include "tools/report/groups.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/byte_size.h"

namespace braid::tools::report {
namespace {

uint64_t callsIn(const Record& record) {
  uint64_t calls = 0;
  for (const RecordedCommunicator& communicator : record.communicators) calls += communicator.called;
  return calls;
}

// An abort ends the kernels of a hang, so the record of the stall says more than the latest.
const Record* tellingRecordOf(const Job::Process& process) {
  const Record* stall = process.ofKind("stall");
  const Record* latest = process.latest();
  const bool isOver = stall != nullptr && (latest->ended || process.ofKind("error") != nullptr);
  return isOver && callsIn(*stall) == callsIn(*latest) ? stall : latest;
}

}  // namespace

std::vector<Group> groupsOf(const Job& job) {
  std::map<std::string, Group> byId;
  for (const auto& [name, process] : job.processes()) {
    const Record* record = tellingRecordOf(process);
    if (record == nullptr) continue;
    for (const RecordedCommunicator& communicator : record->communicators)
      byId[communicator.id].push_back({&process, record, &communicator});
  }
  std::vector<Group> groups;
  for (auto& [id, group] : byId) {
    // With NCCL_COMM_ID, a communicator that is made again has the id of the one before.
    std::ranges::sort(group, {}, [](const Member& member) {
      return std::pair(member.communicator->rank, -member.communicator->opened);
    });
    const auto sameRank = [](const Member& one, const Member& other) {
      return one.communicator->rank == other.communicator->rank;
    };
    group.erase(std::unique(group.begin(), group.end(), sameRank), group.end());
    groups.push_back(std::move(group));
  }
  return groups;
}

// They all have one sequence number.
bool hasReplays(const Group& group) {
  return std::ranges::any_of(group, [](const Member& member) {
    std::set<std::pair<std::string_view, uint64_t>> seen;
    return std::ranges::any_of(member.communicator->calls, [&](const RecordedCall& call) {
      return call.number > 0 && !seen.emplace(call.kind, call.sequence).second;
    });
  });
}

const RecordedCall* runningCallOf(const RecordedCommunicator& communicator) {
  if (!communicator.timed || communicator.closed) return nullptr;
  const auto call = std::ranges::find_if(communicator.calls, &RecordedCall::isRunning);
  return call == communicator.calls.end() ? nullptr : &*call;
}

std::string textOf(const RecordedCall& call) {
  std::string text = fmt::format("{} of {}", call.kind, formatByteSize(call.bytes));
  if (call.number == 0) return text;
  text += " (" + call.type.substr(call.type.starts_with("nccl") ? 4 : 0);
  if (call.kind == "Broadcast" || call.kind == "Reduce") text += fmt::format(", root {}", call.root);
  return call.algorithm.empty() ? text + ")"
                                : fmt::format("{}, {}, {})", text, call.algorithm, call.protocol);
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
