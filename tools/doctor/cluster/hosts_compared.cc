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

constexpr size_t kMaxGroupsShown = 4;

// Hosts that agree on a trait.
struct HostGroup {
  Trait trait;
  std::vector<std::string> hosts;
};
using HostGroups = std::map<std::string, HostGroup>;  // by the trait's key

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

void nameOutliers(const HostGroups& byKey, Cluster& cluster) {
  std::vector<const HostGroup*> groups;
  for (const auto& [key, group] : byKey) groups.push_back(&group);
  std::ranges::stable_sort(groups, std::greater(),
                           [](const HostGroup* group) { return group->hosts.size(); });
  const bool hasMajority = groups[0]->hosts.size() > groups[1]->hosts.size();
  std::vector<std::string> clauses, outliers;
  for (size_t i = hasMajority ? 1 : 0; i < groups.size(); ++i) {
    outliers.insert(outliers.end(), groups[i]->hosts.begin(), groups[i]->hosts.end());
    if (i < kMaxGroupsShown)
      clauses.push_back(groups[i]->trait.value + " on " + listOfHosts(groups[i]->hosts));
  }
  if (groups.size() > kMaxGroupsShown)
    clauses.push_back(fmt::format("{} more values", groups.size() - kMaxGroupsShown));
  const Trait& usual = groups[0]->trait;
  if (hasMajority) clauses.push_back(fmt::format("{} on {} others", usual.value, groups[0]->hosts.size()));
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
  std::map<std::string, HostGroups> groupsByTrait;
  for (const Member& host : cluster.hosts) {
    for (const Trait& trait : traitsWith(variables, host))
      groupsByTrait[trait.what]
          .try_emplace(trait.key, HostGroup{trait})
          .first->second.hosts.push_back(host.name);
  }
  for (const auto& [what, groups] : groupsByTrait) {
    if (groups.size() > 1) nameOutliers(groups, cluster);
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
