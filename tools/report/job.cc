#include "tools/report/job.h"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/base/util/text.h"
#include "tools/report/clocks.h"
#include "tools/report/namesakes.h"

namespace braid::tools::report {
namespace {

constexpr int kMaxRanks = 1 << 20;

// The first of those, which has all ranks of the job if any has.
const RecordedCommunicator* largestIn(const Record* record) {
  if (record == nullptr || record->communicators.empty()) return nullptr;
  return &*std::ranges::max_element(record->communicators, {}, [](const RecordedCommunicator& communicator) {
    return std::tuple(communicator.ranks, -communicator.opened, -int64_t{communicator.rank});
  });
}

// What a process's own connections and those of its peers say of its rank.
struct RankHints {
  std::string launchersRank;
  std::map<int, uint64_t> bytesByTag;

  // NCCL's tag is the sender's rank in the communicator.
  std::string busiestTag() const {
    const auto bytesOf = [](const auto& tag) { return tag.second; };
    return bytesByTag.empty() ? "" : std::to_string(std::ranges::max_element(bytesByTag, {}, bytesOf)->first);
  }
};

std::unordered_map<std::string_view, RankHints> rankHintsIn(const Job& job) {
  std::unordered_map<std::string_view, RankHints> hints;
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() == nullptr) continue;
    RankHints& own = hints[name];
    for (const RecordedConnection& connection : process.latest()->connections) {
      RankHints& peers = hints[connection.peer];
      if (!connection.peerRank.empty()) peers.launchersRank = connection.peerRank;
      if (connection.senderRank >= 0)
        (connection.sends ? own : peers).bytesByTag[connection.senderRank] += connection.bytes + 1;
    }
  }
  return hints;
}

}  // namespace

const Record* Job::Process::ofKind(std::string_view kind) const {
  const auto found = std::ranges::find(records.rbegin(), records.rend(), kind, &Record::kind);
  return found == records.rend() ? nullptr : &*found;
}

Job::Job(std::vector<Record> records) {
  // In records without an id, only its start tells a restarted container from the one before.
  constexpr double kSameStartSeconds = 1;
  alignClocks(records);
  std::ranges::stable_sort(records, {}, &Record::written);
  const double jobStarted = records.empty() ? 0 : records.back().started;
  std::map<std::string, std::pair<double, double>> lives;
  for (const Record& record : records) lives[record.process + record.id] = {record.started, record.written};
  std::vector<Record> kept;
  for (Record& record : records) {
    const auto [started, lastWritten] = lives.at(record.process + record.id);
    if (lastWritten < jobStarted || record.started < started - kSameStartSeconds) {
      earlier_.push_back(record.file);
    } else {
      kept.push_back(std::move(record));
    }
  }
  const std::set<std::string> sharedNames = separateNamesakes(kept);
  const auto add = [&](const std::string& name) {
    if (byName_.contains(name)) return;
    const auto place = processes_.try_emplace(name).first;
    byName_[place->first] = &place->second;
  };
  for (Record& record : kept) {
    add(record.process);
    for (const RecordedConnection& connection : record.connections) add(connection.peer);
    name_ = record.job;
    lastWritten_ = record.written;
    processes_[record.process].records.push_back(std::move(record));
  }
  label(sharedNames);
}

// The launcher's rank, or else NCCL's.
void Job::label(const std::set<std::string>& sharedNames) {
  auto hints = rankHintsIn(*this);
  const bool tagsAreOfTheJob = std::ranges::all_of(processes_, [&](const auto& entry) {
    const Record* record = entry.second.latest();
    const std::string tag = hints[entry.first].busiestTag();
    return record == nullptr || record->rank.empty() || tag.empty() || tag == record->rank;
  });
  for (auto& [name, process] : processes_) {
    const Record* record = process.latest();
    const RankHints& heard = hints[name];
    const RecordedCommunicator* largest = largestIn(record);
    std::string rank = record != nullptr ? record->rank : heard.launchersRank;
    if (rank.empty() && largest != nullptr && largest->rank >= 0) rank = std::to_string(largest->rank);
    if (rank.empty() && tagsAreOfTheJob) rank = heard.busiestTag();
    const bool mayBeSeveral = record == nullptr && sharedNames.contains(name) && heard.bytesByTag.size() > 1;
    if (mayBeSeveral) rank.clear();
    process.rank = parseInteger(rank);
    process.label = rank.empty() ? name : fmt::format("rank {} on {}", rank, name);
    if (record != nullptr && !record->node.empty()) process.label += ", " + record->node;
    if (record != nullptr && !record->gpu.empty()) process.label += ", GPU " + record->gpu;
  }
}

std::vector<const Job::Process*> Job::inOrder() const {
  std::vector<const Process*> all;
  all.reserve(processes_.size());
  for (const auto& [name, process] : processes_) all.push_back(&process);
  std::ranges::stable_sort(all, {}, [](const Process* process) { return process->rank.value_or(INT64_MAX); });
  return all;
}

std::vector<int64_t> Job::missingRanks() const {
  std::set<int64_t> missing;
  std::set<int64_t> present;
  int ranks = 0;
  bool largestIsTheJob = true;
  for (const auto& [name, process] : processes_) {
    if (process.rank) (process.latest() == nullptr ? missing : present).insert(*process.rank);
    const RecordedCommunicator* largest = largestIn(process.latest());
    if (largest == nullptr) continue;
    ranks = std::max(ranks, largest->ranks);
    largestIsTheJob &= largest->rank == process.rank;
    // A process may drive several GPUs.
    for (const RecordedCommunicator& communicator : process.latest()->communicators) {
      if (communicator.id == largest->id && largest->rank == process.rank) present.insert(communicator.rank);
    }
  }
  for (int rank = 0; largestIsTheJob && rank < std::min(ranks, kMaxRanks); ++rank) missing.insert(rank);
  std::erase_if(missing, [&](int64_t rank) { return present.contains(rank); });
  return {missing.begin(), missing.end()};
}

}  // namespace braid::tools::report
