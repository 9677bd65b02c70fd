#include "tools/report/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/statistics.h"

namespace braid::tools::report {
namespace {

constexpr double kSecondsOfDoubt = 1;  // about which of two hosts wrote first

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
        return {{"link", "cut", linkText(job, record->process, connection),
                 witness + " says: " + connection.failure}};
      const bool vanished = connection.failureCode == "closed" || connection.failureCode == "peer-ended";
      if (vanished && peer.ofKind("error") == nullptr) {
        return {{"rank", "stopped", peer.label,
                 fmt::format("It left without recording a network error, so see its own log. {} says: {}",
                             witness, connection.failure)}};
      }
    }
  }
  return {{"rank", "error", job.process(errors[0]->process).label,
           fmt::format("Of {} with an error it was the first: {}", errors.size(), errors[0]->reason)}};
}

std::vector<Finding> findSlowLinks(const Job& job, const std::set<std::string>& excused) {
  struct Link {
    const std::string* sender;
    const RecordedConnection* example;
    double bytes = 0;
    double seconds = 0;
    uint64_t retransmits = 0;
    double rate() const { return rateOf(bytes, seconds); }
  };
  std::vector<Link> links;
  for (const auto& [name, process] : job.processes()) {
    if (process.latest() == nullptr || excused.contains(process.label)) continue;
    std::map<std::pair<std::string_view, std::string_view>, Link> own;
    for (const RecordedConnection& connection : process.latest()->connections) {
      if (!connection.sends || excused.contains(job.process(connection.peer).label)) continue;
      Link& link =
          own.try_emplace({connection.peer, connection.device}, Link{&name, &connection}).first->second;
      link.bytes += connection.transferBytes;
      link.seconds += connection.transferSeconds;
      link.retransmits += connection.retransmits;
    }
    for (const auto& [ends, link] : own) {
      if (link.bytes >= kMinBytesForARate) links.push_back(link);
    }
  }
  if (links.size() < 2) return {};
  std::ranges::sort(links, {}, &Link::rate);

  std::vector<double> others;
  for (size_t index = 1; index < links.size(); ++index) others.push_back(links[index].rate());
  const double usual = median(others);
  std::vector<Finding> findings;
  for (const Link& link : links) {
    if (link.rate() * kTimesSlowerThatStandsOut > usual) break;
    if (link.seconds < kMinSecondsOfASlowLink) continue;
    findings.push_back(
        {"link", "slow", linkText(job, *link.sender, *link.example) + ", over " + link.example->device,
         fmt::format(
             "It moves large messages at {:.1f} MB/s for each connection, and the median of the other links "
             "at {:.1f} MB/s. It resent {} TCP segments. A receiver that is short of CPU looks the same",
             link.rate() / 1e6, usual / 1e6, link.retransmits)});
  }
  return findings;
}

std::vector<Finding> diagnose(const Job& job) {
  const std::vector<Group> groups = groupsOf(job);
  // Whatever else the records show follows from these.
  if (std::vector<Finding> mismatches = findMismatches(groups); !mismatches.empty()) return mismatches;

  bool ended = false;
  const std::vector<Finding> stall = findNetworkStall(job, ended);
  std::vector<Finding> findings = ended ? std::vector<Finding>() : stall;
  // The network sees only the neighbours of a rank that talks within its node.
  if (findings.empty() || (findings[0].cause != "cut" && findings[0].cause != "stopped")) {
    if (std::vector<Finding> absent = findAbsentRanks(groups, !findings.empty()); !absent.empty())
      findings = std::move(absent);
  }
  const std::string stuck = stuckCollective(groups);
  for (Finding& finding : findings) {
    if (finding.collective.empty()) finding.collective = stuck;
  }

  std::set<std::string> named;
  const auto add = [&](const std::vector<Finding>& more) {
    for (const Finding& finding : more) {
      if (named.insert(finding.culprit).second) findings.push_back(finding);
    }
  };
  for (const Finding& finding : findings) named.insert(finding.culprit);
  // The errors that end a hang are only its consequence.
  if (findings.empty()) add(findFirstError(job));
  std::set<std::string> paused;
  const std::vector<Finding> pausedRanks = findPausedRanks(job);
  for (const Finding& finding : pausedRanks) paused.insert(finding.culprit);
  add(pausedRanks);
  add(findLateRanks(groups));
  add(findSlowLinks(job, paused));
  if (ended) add(stall);
  return findings;
}

}  // namespace braid::tools::report
