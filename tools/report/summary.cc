#include "tools/report/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/base/util/text.h"

namespace braid::tools::report {
namespace {

constexpr double kSecondsOfARate = 5;
constexpr double kSecondsUntilSilent = 15;

double secondsInCallsAt(const RecordedCommunicator& communicator, double time) {
  if (communicator.samples.empty()) return 0;
  const auto sample = communicator.sampleAt(&RecordedCommunicator::Sample::time, time);
  return sample.seconds + sample.otherSeconds;
}

std::string sendingRateOf(const Record& record) {
  if (record.samples.size() < 2) return "-";
  const Record::Sample& last = record.samples.back();
  const auto first = std::find_if(record.samples.begin(), record.samples.end() - 2, [&](const auto& sample) {
    return sample.time >= last.time - kSecondsOfARate;
  });
  return last.time > first->time
             ? fmt::format("{:.1f}", (last.sent - first->sent) / (last.time - first->time) / 1e6)
             : "-";
}

// Empty if it is in none.
std::string troubleOf(const Job& job, const Record& latest) {
  const RecordedConnection* oldest = nullptr;
  for (const RecordedConnection& connection : latest.connections) {
    if (connection.state == "failed") return "failed: " + connection.failure;
    if (connection.state == "stalled" && (oldest == nullptr || connection.moved < oldest->moved))
      oldest = &connection;
  }
  if (!latest.ended && latest.kind == "routine" && latest.written < job.lastWritten() - kSecondsUntilSilent)
    return "silent";
  for (const RecordedCommunicator& communicator : latest.communicators) {
    const RecordedCall* call = runningCallOf(communicator);
    if (call != nullptr && latest.written - call->entered > kSecondsOfARate)
      return fmt::format("waits {:.0f} s in {}", latest.written - call->entered, textOf(*call, communicator));
  }
  if (oldest == nullptr) return "";
  return fmt::format("waits {:.0f} s for {}: {}", latest.written - oldest->moved, oldest->waitingFor,
                     job.process(oldest->peer).label);
}

std::string healthyStateOf(const Record& latest) {
  const auto closed = std::ranges::count(latest.connections, "closed", &RecordedConnection::state);
  const bool allClosed = closed == std::ssize(latest.connections) &&
                         std::ranges::all_of(latest.communicators, &RecordedCommunicator::closed);
  if (latest.ended || allClosed) return "closed";
  // The record has first the communicator that was called last.
  if (latest.communicators.empty() || latest.communicators[0].calls.empty()) return "not stalled";
  return "not stalled, at " + latest.communicators[0].calls.back().kind;
}

Row rowOf(const Job& job, const Job::Process& process) {
  const Record* latest = process.latest();
  if (latest == nullptr) return {{process.label, "-", "-", "-", "-", "-", "-", "no record"}, false, true};
  double sent = 0;
  double onTheWire = 0;
  for (const RecordedConnection& connection : latest->connections) {
    sent += connection.sends ? static_cast<double>(connection.bytes) : 0;
    onTheWire += connection.sends ? static_cast<double>(connection.wireBytes) : 0;
  }
  const auto waiting = waitingShare(*latest, latest->written - kSecondsOfARate, latest->written);
  const std::string trouble = troubleOf(job, *latest);
  return {
      {process.label, timeOfDay(latest->written), fmt::format("{:.0f}", job.lastWritten() - latest->written),
       sendingRateOf(*latest), onTheWire > 0 ? fmt::format("{:.2f}x", sent / onTheWire) : "-",
       waiting ? fmt::format("{:.0f}%", *waiting * 100) : "-", fmt::format("{:.1f}", sent / 1e6),
       trouble.empty() ? healthyStateOf(*latest) : trouble},
      false,
      !trouble.empty()};
}

}  // namespace

std::optional<double> waitingShare(const Record& record, double from, double to) {
  std::optional<double> share;
  std::set<std::string_view> counted;  // a process may drive several GPUs
  for (const RecordedCommunicator& communicator : record.communicators) {
    if (!communicator.timed || !counted.insert(communicator.id).second) continue;
    double seconds = secondsInCallsAt(communicator, to) - secondsInCallsAt(communicator, from);
    if (const RecordedCall* call = runningCallOf(communicator); call != nullptr)
      seconds += std::max(to - std::max(from, call->entered), 0.0);
    share = std::clamp(share.value_or(0) + seconds / (to - from), 0.0, 1.0);
  }
  return share;
}

std::string noCulpritText(const Job& job) {
  const bool timed = std::ranges::any_of(job.processes(), [](const auto& entry) {
    const Record* latest = entry.second.latest();
    return latest != nullptr && std::ranges::any_of(latest->communicators, &RecordedCommunicator::timed);
  });
  return timed ? "No culprit: the records show no stall, error, late rank or slow link."
               : "No culprit: the records show no stall, error or slow link. A late rank shows with "
                 "NCCL_BRAID_PROFILER=times.";
}

std::string missingRanksText(const Job& job) {
  constexpr size_t kMaxRanges = 32;
  const std::vector<int64_t> ranks = job.missingRanks();
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
    ranges.push_back(first == last ? std::to_string(ranks[first])
                                   : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  if (ranges.empty()) return "";
  if (ranges.size() > kMaxRanges) {
    ranges.resize(kMaxRanges);
    ranges.push_back(fmt::format("and more, {} in all", ranks.size()));
  }
  return fmt::format("There is no record of rank{} {}.", ranks.size() > 1 ? "s" : "", join(ranges, ", "));
}

std::vector<Row> rowsOf(const Report& report, size_t maxRows) {
  std::set<std::string_view> culprits;
  for (const Finding& finding : report.findings) culprits.insert(finding.culprit);
  std::vector<Row> rows;
  for (const Job::Process* process : report.job.inOrder()) {
    rows.push_back(rowOf(report.job, *process));
    rows.back().isCulprit = culprits.contains(process->label);
  }
  if (rows.size() <= maxRows) return rows;
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Row& row) { return std::pair(row.isCulprit, row.isInTrouble); });
  rows.resize(maxRows);
  return rows;
}

std::vector<std::string> linesOf(const std::vector<Row>& rows) {
  std::vector<Row> all(1);
  std::ranges::copy(Row::kTitles, all[0].cells.begin());
  all.insert(all.end(), rows.begin(), rows.end());
  std::vector<std::string> lines(all.size());
  for (size_t column = 0; column + 1 < Row::kTitles.size(); ++column) {
    size_t width = 0;
    for (const Row& row : all) width = std::max(width, row.cells[column].size());
    for (size_t line = 0; line < all.size(); ++line) {
      const std::string& cell = all[line].cells[column];
      lines[line] +=
          column == 0 ? fmt::format("{:<{}}  ", cell, width) : fmt::format("{:>{}}  ", cell, width);
    }
  }
  for (size_t line = 0; line < all.size(); ++line) lines[line] += all[line].cells.back();
  return lines;
}

}  // namespace braid::tools::report
