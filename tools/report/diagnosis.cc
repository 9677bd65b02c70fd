#include "tools/report/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/statistics.h"

namespace braid::tools::report {
namespace {

constexpr double kSecondsOfDoubt = 1;  // about which of two hosts wrote first
constexpr double kMinBytesForARate = 1 << 20;
constexpr double kTimesSlowerThatStandsOut = 3;

}  // namespace

std::string linkText(const Job& job, const std::string& process, const RecordedConnection& connection) {
  const std::string& own = job.process(process).label;
  const std::string& other = job.process(connection.peer).label;
  return fmt::format("the link from {} to {}", connection.sends ? own : other,
                     connection.sends ? other : own);
}

// One failure spreads through the job, so only the first says anything about the cause.
std::vector<Finding> findFirstError(const Job& job) {
  std::vector<const Record*> errors;
  for (const auto& [name, process] : job.processes()) {
    if (const Record* record = process.ofKind("error")) errors.push_back(record);
  }
  if (errors.empty()) return {};
  std::ranges::stable_sort(errors, {}, &Record::written);
  for (const Record* record : errors) {
    if (record->written > errors[0]->written + kSecondsOfDoubt) break;
    const std::string& witness = job.process(record->process).label;
    for (const RecordedConnection& connection : record->connections) {
      const Job::Process& peer = job.process(connection.peer);
      if (connection.failureCode == "unreachable")
        return {
            {"link", linkText(job, record->process, connection), witness + " says: " + connection.failure}};
      const bool vanished = connection.failureCode == "closed" || connection.failureCode == "peer-ended";
      if (vanished && peer.ofKind("error") == nullptr) {
        return {{"rank", peer.label,
                 fmt::format("It left without recording a network error, so see its own log. {} says: {}",
                             witness, connection.failure)}};
      }
    }
  }
  return {{"rank", job.process(errors[0]->process).label,
           fmt::format("Of {} with an error it was the first: {}", errors.size(), errors[0]->reason)}};
}

std::vector<Finding> findSlowLinks(const Job& job) {
  struct Link {
    std::string text;
    double bytes = 0;
    double seconds = 0;
    uint64_t retransmits = 0;
    double rate() const { return bytes / seconds; }
  };
  std::map<std::string, Link> byText;
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() == nullptr) continue;
    for (const RecordedConnection& connection : process.latest()->connections) {
      if (!connection.sends) continue;
      const std::string text = linkText(job, name, connection) + ", over " + connection.device;
      Link& link = byText.try_emplace(text, Link{text}).first->second;
      link.bytes += connection.transferBytes;
      link.seconds += connection.transferSeconds;
      link.retransmits += connection.retransmits;
    }
  }
  std::vector<Link> links;
  for (const auto& [text, link] : byText) {
    if (link.bytes >= kMinBytesForARate && link.seconds > 0) links.push_back(link);
  }
  if (links.size() < 2) return {};
  std::ranges::sort(links, {}, &Link::rate);

  std::vector<double> others;
  for (size_t index = 1; index < links.size(); ++index) others.push_back(links[index].rate());
  const double usual = median(others);
  std::vector<Finding> findings;
  for (const Link& link : links) {
    if (link.rate() * kTimesSlowerThatStandsOut > usual) break;
    findings.push_back(
        {"link", link.text,
         fmt::format("It moves large messages at {:.1f} MB/s for each connection, and the median of the "
                     "other links at "
                     "{:.1f} MB/s. It resent {} TCP segments. A receiver that is short of CPU looks the same",
                     link.rate() / 1e6, usual / 1e6, link.retransmits)});
  }
  return findings;
}

std::vector<Finding> diagnose(const Job& job) {
  bool ended = false;
  const std::vector<Finding> stall = findStall(job, ended);
  std::vector<Finding> findings = ended ? std::vector<Finding>() : stall;
  const auto add = [&](const std::vector<Finding>& more) {
    findings.insert(findings.end(), more.begin(), more.end());
  };
  // The errors that end a hang are only its consequence.
  if (findings.empty()) add(findFirstError(job));
  add(findSlowLinks(job));
  if (ended) add(stall);
  return findings;
}

}  // namespace braid::tools::report
