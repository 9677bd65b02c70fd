#include "tools/doctor/cluster/report.h"

#include <map>

#include "plugin/base/util/text.h"
#include "tools/common/statistics.h"
#include "tools/doctor/checkup_json.h"
#include "tools/doctor/page.h"
#include "tools/doctor/report.h"

namespace braid::doctor {
namespace {

constexpr size_t kMaxNamesShown = 8;
constexpr int kMaxFindingsOfAnId = 12;

const char* stateText(Link::State state) {
  constexpr const char* kStates[] = {"ok", "slow", "broken"};
  return kStates[static_cast<size_t>(state)];
}

// The value that most hosts have.
template <class Get>
std::string usualValue(const Cluster& cluster, Get get) {
  std::map<std::string, size_t> counts;
  for (const Member& host : cluster.hosts) ++counts[get(host.checkup)];
  const auto& [value, count] =
      *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return (value.empty() ? "none" : value) +
         (count == cluster.hosts.size() ? ""
                                        : fmt::format(" on {} of {} hosts", count, cluster.hosts.size()));
}

void addRails(const Cluster& cluster, Page& page) {
  std::map<std::string, std::vector<const Link*>> linksByRail;
  for (const Link& link : cluster.links) {
    const RailFacts& rail = cluster.railAt(link.ends[0]);
    linksByRail[rail.name + " over " + rail.transport].push_back(&link);
  }
  if (!linksByRail.empty()) page.heading("Rails");
  for (const auto& [name, links] : linksByRail) {
    std::vector<double> speeds, latencies;
    for (const Link* link : links) {
      if (link->state == Link::State::kBroken) continue;
      speeds.push_back(link->gbps);
      latencies.push_back(link->latency);
    }
    page.line("  {}: {} of {} ok{}", name, std::ranges::count(links, Link::State::kOk, &Link::state),
              counted(std::ssize(links), "link"),
              speeds.empty() ? ""
                             : fmt::format("; median {:.2f} Gb/s each way ({:.2f} to {:.2f}), {:.1f} us",
                                           tools::median(speeds), std::ranges::min(speeds),
                                           std::ranges::max(speeds), tools::median(latencies)));
  }
}

void addUntested(const Cluster& cluster, Page& page) {
  std::map<std::string, std::vector<std::string>> byReason;
  for (const Member& host : cluster.hosts) {
    if (!host.untested.empty()) byReason[host.untested].push_back(host.name);
  }
  for (const auto& [reason, names] : byReason) page.fact("Untested", listOfHosts(names) + ": " + reason);
}

}  // namespace

std::string listOfHosts(const std::vector<std::string>& names) {
  if (names.size() <= kMaxNamesShown) return join(names, ", ");
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + kMaxNamesShown}, ", "),
                     names.size() - kMaxNamesShown);
}

std::string formatText(const Cluster& cluster) {
  Page page;
  page.fact("Cluster", fmt::format("{}, started by {}; {} in {}", counted(std::ssize(cluster.hosts), "host"),
                                   cluster.launcher, counted(std::ssize(cluster.links), "link"),
                                   counted(cluster.rounds, "round")));
  page.fact("Braid", usualValue(cluster, [](const Checkup& host) { return host.plugin.version; }));
  page.fact("NCCL", usualValue(cluster, [](const Checkup& host) { return host.nccl.version; }));
  page.fact("Profile", usualValue(cluster, [](const Checkup& host) { return host.tuner.profile; }));
  addUntested(cluster, page);
  addRails(cluster, page);

  std::vector<Finding> shown;
  std::map<std::pair<std::string, Severity>, int> counts;
  for (const Finding& finding : cluster.findings) {
    if (++counts[{finding.id, finding.severity}] <= kMaxFindingsOfAnId) shown.push_back(finding);
  }
  addFindings(shown, page);
  if (shown.size() < cluster.findings.size())
    page.line("  and {} more of these kinds, which --json lists", cluster.findings.size() - shown.size());
  page.heading(formatTally({cluster.findings.begin(), cluster.findings.end()}));
  return page.text();
}

std::string formatJson(const Cluster& cluster) {
  using Json = nlohmann::json;
  Json hosts = Json::array(), links = Json::array(), findings = Json::array();
  for (const Member& host : cluster.hosts) {
    hosts.push_back(
        {{"rank", host.rank}, {"name", host.name}, {"untested", host.untested}, {"checkup", host.checkup}});
  }
  for (const Link& link : cluster.links) {
    const auto [one, other] = link.ends;
    links.push_back({{"round", link.round},
                     {"hosts", Json::array({cluster.hosts[one.host].name, cluster.hosts[other.host].name})},
                     {"rails", Json::array({cluster.railAt(one).name, cluster.railAt(other).name})},
                     {"transport", cluster.railAt(one).transport},
                     {"state", stateText(link.state)},
                     {"latency", link.latency},
                     {"gbps", link.gbps}});
  }
  for (const ClusterFinding& finding : cluster.findings)
    findings.emplace_back(static_cast<const Finding&>(finding))["hosts"] = finding.hosts;
  const auto count = [&](Severity severity) {
    return std::ranges::count(cluster.findings, severity, &Finding::severity);
  };
  return jsonText({{"version", kFormatVersion},
                   {"launcher", cluster.launcher},
                   {"processes", cluster.processes},
                   {"rounds", cluster.rounds},
                   {"errors", count(Severity::kError)},
                   {"warnings", count(Severity::kWarning)},
                   {"hosts", hosts},
                   {"links", links},
                   {"findings", findings}});
}

}  // namespace braid::doctor
