#include "tools/report/job.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/report/namesakes.h"

namespace braid::tools::report {

const Record* Job::Process::ofKind(std::string_view kind) const {
  const auto found = std::ranges::find(records.rbegin(), records.rend(), kind, &Record::kind);
  return found == records.rend() ? nullptr : &*found;
}

Job::Job(std::vector<Record> records) {
  // In records without an id, only its start tells a restarted container from the one before.
  constexpr double kSameStartSeconds = 1;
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
  for (Record& record : kept) {
    for (const RecordedConnection& connection : record.connections) processes_.try_emplace(connection.peer);
    processes_[record.process].records.push_back(std::move(record));
  }
  label(sharedNames);
}

// Where the launcher gave no rank, the tags do: that of the communicator which sent most.
void Job::label(const std::set<std::string>& sharedNames) {
  std::map<std::string, std::map<int, uint64_t>> votes;
  for (const auto& [name, process] : processes_) {
    if (process.latest() == nullptr) continue;
    for (const RecordedConnection& connection : process.latest()->connections) {
      if (connection.senderRank >= 0)
        votes[connection.sends ? name : connection.peer][connection.senderRank] += connection.bytes + 1;
    }
  }
  for (auto& [name, process] : processes_) {
    const Record* record = process.latest();
    const auto& own = votes[name];
    std::string rank = record != nullptr ? record->rank : "";
    const bool mayBeSeveral = record == nullptr && sharedNames.contains(name) && own.size() > 1;
    if (rank.empty() && !own.empty() && !mayBeSeveral)
      rank = std::to_string(
          std::ranges::max_element(own, {}, [](const auto& vote) { return vote.second; })->first);
    process.label = rank.empty() ? name : fmt::format("rank {} on {}", rank, name);
    if (record != nullptr && !record->node.empty()) process.label += ", " + record->node;
    if (record != nullptr && !record->gpu.empty()) process.label += ", GPU " + record->gpu;
  }
}

}  // namespace braid::tools::report
