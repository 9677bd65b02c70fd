#include <fmt/core.h>

#include <algorithm>

#include "tools/report/output.h"

namespace braid::tools::report {
namespace {

constexpr size_t kMaxFindings = 10;
constexpr size_t kMaxRows = 64;

std::string stateOf(const Job& job, const Record* latest) {
  if (latest == nullptr) return "no record";
  const RecordedConnection* oldest = nullptr;
  for (const RecordedConnection& connection : latest->connections) {
    if (connection.state == "failed") return "failed: " + connection.failure;
    if (connection.state == "stalled" && (oldest == nullptr || connection.moved < oldest->moved))
      oldest = &connection;
  }
  if (oldest != nullptr) {
    return fmt::format("waits {:.0f} s for {}: {}", latest->written - oldest->moved, oldest->waitingFor,
                       job.process(oldest->peer).label);
  }
  const auto closed = std::ranges::count(latest->connections, "closed", &RecordedConnection::state);
  return closed == std::ssize(latest->connections) ? "closed" : "not stalled when it last wrote";
}

}  // namespace

std::string textOf(const Job& job, const std::vector<Finding>& findings) {
  std::string text = findings.empty() ? "No culprit: the records show no stall, error or slow link.\n" : "";
  for (size_t index = 0; index < std::min(findings.size(), kMaxFindings); ++index) {
    text += fmt::format("{}: {}\n  {}.\n", index == 0 ? "Likely culprit" : "Also", findings[index].culprit,
                        findings[index].evidence);
  }
  if (findings.size() > kMaxFindings)
    text += fmt::format("--json has {} more.\n", findings.size() - kMaxFindings);

  std::vector<const Job::Process*> rows;
  double newest = 0;
  size_t width = 0;
  for (const auto& [name, process] : job.processes()) {
    rows.push_back(&process);
    width = std::max(width, process.label.size());
    if (process.latest() != nullptr) newest = std::max(newest, process.latest()->written);
  }
  // Rank 10 after rank 9.
  std::ranges::sort(rows, {},
                    [](const Job::Process* row) { return std::pair(row->label.find(" on "), row->label); });
  text += fmt::format("\n{:<{}}  {:>8}  {:>10}  State\n", "Process", width, "Age (s)", "Sent (MB)");
  for (size_t index = 0; index < std::min(rows.size(), kMaxRows); ++index) {
    const Record* latest = rows[index]->latest();
    double sent = 0;
    for (size_t one = 0; latest != nullptr && one < latest->connections.size(); ++one)
      sent += latest->connections[one].sends ? static_cast<double>(latest->connections[one].bytes) / 1e6 : 0;
    text += fmt::format("{:<{}}  {:>8}  {:>10}  {}\n", rows[index]->label, width,
                        latest == nullptr ? "-" : fmt::format("{:.0f}", newest - latest->written),
                        latest == nullptr ? "-" : fmt::format("{:.1f}", sent), stateOf(job, latest));
  }
  if (rows.size() > kMaxRows) text += fmt::format("and {} more\n", rows.size() - kMaxRows);
  return text;
}

}  // namespace braid::tools::report
