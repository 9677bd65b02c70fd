#include "tools/doctor/cluster/hosts_compared.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "plugin/base/util/text.h"
#include "tools/doctor/cluster/report.h"
#include "tools/doctor/traits.h"

namespace braid::doctor {
namespace {

constexpr size_t kMaxCampsShown = 4;

// Hosts that agree on a trait.
struct Camp {
  Trait trait;
  std::vector<std::string> hosts;
};
using Camps = std::map<std::string, Camp>;  // by the trait's key

bool isOfOneHost(const std::string& variable) {
  return variable == "NCCL_HOSTID" || variable == "NCCL_BRAID_METRICS_DIR" || variable == "NCCL_DEBUG_FILE" ||
         variable.ends_with("_DUMP_FILE");
}

// With one for each of `variables`, set or not.
std::vector<Trait> traitsWith(const std::set<std::string>& variables, const Member& host) {
  std::vector<Trait> traits = traitsOf(host.checkup);
  if (!host.untested.empty()) return {traits.front()};  // only its release is known
  for (const std::string& name : variables) {
    const auto found = std::ranges::find(host.checkup.variables, name, &VariableFacts::name);
    const std::string value = found == host.checkup.variables.end() ? "unset" : "'" + found->value + "'";
    traits.push_back(
        {name, value, value, Severity::kWarning,
         "give all the same value, unless the hosts need their own; mpirun hands on only what -x names"});
  }
  return traits;
}

void nameOutliers(const Camps& byKey, Cluster& cluster) {
  std::vector<const Camp*> camps;
  for (const auto& [key, camp] : byKey) camps.push_back(&camp);
  std::ranges::stable_sort(camps, std::greater(), [](const Camp* camp) { return camp->hosts.size(); });
  const bool hasMajority = camps[0]->hosts.size() > camps[1]->hosts.size();
  std::vector<std::string> clauses, outliers;
  for (size_t i = hasMajority ? 1 : 0; i < camps.size(); ++i) {
    outliers.insert(outliers.end(), camps[i]->hosts.begin(), camps[i]->hosts.end());
    if (i < kMaxCampsShown) clauses.push_back(camps[i]->trait.value + " on " + listOfHosts(camps[i]->hosts));
  }
  if (camps.size() > kMaxCampsShown)
    clauses.push_back(fmt::format("{} more values", camps.size() - kMaxCampsShown));
  const Trait& usual = camps[0]->trait;
  if (hasMajority) clauses.push_back(fmt::format("{} on {} others", usual.value, camps[0]->hosts.size()));
  cluster.findings.push_back(
      {{usual.severity, "hosts-differ",
        fmt::format("the hosts differ in {}: {}", usual.what, join(clauses, "; ")), usual.fix},
       outliers});
}

void markUntested(Cluster& cluster) {
  std::map<std::string, int> releases;
  for (const Member& host : cluster.hosts) {
    if (!host.checkup.plugin.version.empty()) ++releases[host.checkup.plugin.version];
  }
  const auto usual = std::ranges::max_element(releases, {}, [](const auto& entry) { return entry.second; });
  for (Member& host : cluster.hosts) {
    if (!host.untested.empty()) continue;
    if (host.checkup.rails.empty() || host.checkup.plugin.version.empty()) {
      host.untested = "Braid cannot start there";
    } else if (host.checkup.plugin.version != usual->first) {
      host.untested = "it has another release of Braid";
    }
  }
}

}  // namespace

void compareHosts(Cluster& cluster) {
  std::set<std::string> variables;
  for (const Member& host : cluster.hosts) {
    for (const VariableFacts& variable : host.checkup.variables) {
      if (!isOfOneHost(variable.name)) variables.insert(variable.name);
    }
  }
  std::map<std::string, Camps> campsByTrait;
  for (const Member& host : cluster.hosts) {
    for (const Trait& trait : traitsWith(variables, host))
      campsByTrait[trait.what].try_emplace(trait.key, Camp{trait}).first->second.hosts.push_back(host.name);
  }
  for (const auto& [what, camps] : campsByTrait) {
    if (camps.size() > 1) nameOutliers(camps, cluster);
  }
  markUntested(cluster);
}

void gatherFindings(Cluster& cluster) {
  std::map<std::pair<std::string, std::string>, ClusterFinding> gathered;
  for (const Member& host : cluster.hosts) {
    for (const Finding& finding : host.checkup.findings) {
      gathered.try_emplace({finding.id, finding.message}, ClusterFinding{finding})
          .first->second.hosts.push_back(host.name);
    }
  }
  for (auto& [key, finding] : gathered) {
    const bool isEverywhere = finding.hosts.size() == cluster.hosts.size();
    finding.message.insert(0, "on " + (isEverywhere ? "every host" : listOfHosts(finding.hosts)) + ", ");
    cluster.findings.push_back(finding);
  }
}

}  // namespace braid::doctor
