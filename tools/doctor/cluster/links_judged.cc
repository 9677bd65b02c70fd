#include "tools/doctor/cluster/links_judged.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/doctor/cluster/report.h"
#include "tools/doctor/rail_trial.h"
#include "tools/doctor/speed_floor.h"

namespace braid::doctor {
namespace {

using State = Link::State;

// Rails that should be equally fast: the same one of each host that has the same rating.
using RailKind = std::tuple<std::string, size_t, double>;

RailKind kindOf(const Cluster& cluster, LinkEnd end) {
  const RailFacts& rail = cluster.railAt(end);
  return {rail.fabric, cluster.hosts[end.host].checkup.placeOf(rail), rail.rated};
}

// The median of the rails' best links, since a slow partner drags the others down.
std::map<RailKind, double> typicalSpeeds(const Cluster& cluster) {
  std::map<LinkEnd, double> best;
  for (const Link& link : cluster.links) {
    if (link.state == State::kBroken) continue;
    for (const LinkEnd end : link.ends) best[end] = std::max(best[end], link.gbps);
  }
  std::map<RailKind, std::vector<double>> speeds;
  for (const auto& [end, gbps] : best) speeds[kindOf(cluster, end)].push_back(gbps);
  std::map<RailKind, double> typical;
  for (auto& [kind, values] : speeds) {
    std::ranges::sort(values);
    typical[kind] = values[values.size() / 2];
  }
  return typical;
}

// What the faster links of each round carried. Load that slows a whole round is no fault of its links.
std::map<std::pair<int, RailKind>, double> speedsOfRounds(const Cluster& cluster) {
  constexpr size_t kFewestLinks = 4;
  std::map<std::pair<int, RailKind>, std::vector<double>> speeds;
  for (const Link& link : cluster.links) {
    if (link.state != State::kBroken)
      speeds[{link.round, kindOf(cluster, link.ends[0])}].push_back(link.gbps);
  }
  std::map<std::pair<int, RailKind>, double> upperQuartiles;
  for (auto& [key, values] : speeds) {
    std::ranges::sort(values);
    if (values.size() >= kFewestLinks) upperQuartiles[key] = values[values.size() * 3 / 4];
  }
  return upperQuartiles;
}

// Which rails the bad links are owed to.
class Culprits {
 public:
  explicit Culprits(const Cluster& cluster) {
    for (const Link& link : cluster.links) {
      for (const LinkEnd end : link.ends) {
        linksOf[end].push_back(&link);
        if (link.state == State::kOk) cleared.insert(end);
      }
    }
    // It is bad with two hosts or more, one of which does well with another.
    for (const auto& [end, links] : linksOf) {
      std::set<size_t> hosts;
      bool hasWitness = false;
      for (const Link* link : links) {
        hosts.insert({link->ends[0].host, link->ends[1].host});
        hasWitness |= cleared.contains(link->ends[0]) || cleared.contains(link->ends[1]);
      }
      if (!cleared.contains(end) && hasWitness && hosts.size() > 2) rails.insert(end);
    }
  }

  bool explain(const Link& link) const {
    return rails.contains(link.ends[0]) || rails.contains(link.ends[1]);
  }

  std::map<LinkEnd, std::vector<const Link*>> linksOf;
  std::set<LinkEnd> cleared;  // by a good link
  std::set<LinkEnd> rails;
};

const Link& bestOf(const std::vector<const Link*>& links) {
  return **std::ranges::max_element(links, {}, &Link::gbps);
}

std::string troubleOf(const Link& link) {
  if (link.state == State::kSlow) return fmt::format("{:.2f} Gb/s, where {}", link.gbps, link.reason);
  return (link.latency > 0 ? "small messages pass, but not large ones: " : "") + link.reason;
}

// `id` and `subject` say what is at fault, and `link` shows how.
void addFinding(Cluster& cluster, const std::string& id, const std::string& subject, const Link& link,
                const char* cureIfSlow, std::vector<std::string> hosts, const std::string& evidence) {
  const bool isSlow = link.state == State::kSlow;
  const char* cureIfBroken = link.latency > 0 ? kCureForNoLargeMessages : kCureForNoMessages;
  cluster.findings.push_back(
      {{Severity::kError, id + (isSlow ? "-slow" : "-broken"),
        fmt::format("{} {}{}: {}", subject, isSlow ? "is slow" : "fails", evidence, troubleOf(link)),
        isSlow ? cureIfSlow : cureIfBroken},
       std::move(hosts)});
}

std::string nameOfEnd(const Cluster& cluster, LinkEnd end) {
  return cluster.railAt(end).name + " of " + cluster.hosts[end.host].name;
}

void explainRail(Cluster& cluster, LinkEnd end, const std::vector<const Link*>& links) {
  addFinding(cluster, "host", nameOfEnd(cluster, end), bestOf(links),
             "look on that host for other load, rate limits (`tc qdisc`), the link's speed (`ethtool`) and "
             "errors (`ethtool -S`), or replace it",
             {cluster.hosts[end.host].name}, fmt::format(" with each of {} partners", links.size()));
}

void explainPath(Cluster& cluster, const Link& link, bool endsAreGood) {
  const auto [one, other] = link.ends;
  addFinding(cluster, "link",
             fmt::format("the link from {} to {}", nameOfEnd(cluster, one), nameOfEnd(cluster, other)), link,
             endsAreGood
                 ? "look at the switches and routes between the two, and for other traffic there"
                 : "look for other traffic, rate limits (`tc qdisc`) and errors (`ethtool -S`) at both "
                   "ends; more hosts tell which end it is",
             {cluster.hosts[one.host].name, cluster.hosts[other.host].name},
             endsAreGood ? ", though both do well with others" : "");
}

// Links of a kind of rail that has no good one anywhere.
void explainKind(Cluster& cluster, const std::vector<const Link*>& links) {
  if (links.size() == 1) return explainPath(cluster, *links[0], false);
  const Link& best = bestOf(links);
  addFinding(cluster, "cluster", "every link of " + cluster.railAt(best.ends[0]).name, best,
             "look for other traffic and rate limits, and let the launcher give each process several cores; "
             "--min-gbps sets another floor",
             {}, "");
}

void explainUnlinkedHosts(Cluster& cluster) {
  std::set<size_t> linked;
  for (const Link& link : cluster.links) linked.insert({link.ends[0].host, link.ends[1].host});
  std::vector<std::string> unlinked;
  for (size_t index = 0; index < cluster.hosts.size(); ++index) {
    if (!linked.contains(index) && cluster.hosts[index].untested.empty())
      unlinked.push_back(cluster.hosts[index].name);
  }
  if (unlinked.empty()) return;
  cluster.findings.push_back(
      {{Severity::kError, "no-common-rail", "no rail of " + listOfHosts(unlinked) + " could be checked",
        cluster.hosts.size() == 1 ? "start one process on each of two nodes or more"
                                  : "follow the other findings, and give all the same NCCL_BRAID_TRANSPORT"},
       unlinked});
}

}  // namespace

void gradeLinks(double minGbps, Cluster& cluster) {
  const std::map<RailKind, double> typical = typicalSpeeds(cluster);
  const auto ofRounds = speedsOfRounds(cluster);
  for (Link& link : cluster.links) {
    if (link.state == State::kBroken) continue;
    const RailKind kind = kindOf(cluster, link.ends[0]);
    double others = std::min(typical.at(kind), typical.at(kindOf(cluster, link.ends[1])));
    if (ofRounds.contains({link.round, kind})) others = std::min(others, ofRounds.at({link.round, kind}));
    const Floor floor = floorOf(cluster.railsOf(link), minGbps);
    link.reason = link.gbps < kSlowShare * others ? fmt::format("other hosts carry {:.2f}", others)
                  : link.gbps < floor.gbps        ? floor.reason
                                                  : "";
    link.state = link.reason.empty() ? State::kOk : State::kSlow;
  }
}

std::set<LinkEnd> hopelessRails(const Cluster& cluster) {
  constexpr double kCrawlGbps = 0.1;
  Culprits culprits(cluster);
  std::erase_if(culprits.rails,
                [&](LinkEnd end) { return bestOf(culprits.linksOf.at(end)).gbps >= kCrawlGbps; });
  return culprits.rails;
}

std::vector<Link> doubtfulLinks(const Cluster& cluster) {
  const Culprits culprits(cluster);
  std::vector<Link> doubtful;
  for (const Link& link : cluster.links) {
    if (link.state == State::kSlow && !culprits.explain(link) && !culprits.cleared.empty())
      doubtful.push_back({link.ends, link.round});
  }
  return doubtful;
}

void explainLinks(Cluster& cluster) {
  const Culprits culprits(cluster);
  for (const LinkEnd end : culprits.rails) explainRail(cluster, end, culprits.linksOf.at(end));

  std::set<RailKind> goodKinds;
  for (const LinkEnd end : culprits.cleared) goodKinds.insert(kindOf(cluster, end));
  std::map<RailKind, std::vector<const Link*>> badKinds;
  for (const Link& link : cluster.links) {
    if (link.state == State::kOk || culprits.explain(link)) continue;
    const auto [one, other] = link.ends;
    if (goodKinds.contains(kindOf(cluster, one)) || goodKinds.contains(kindOf(cluster, other))) {
      explainPath(cluster, link, culprits.cleared.contains(one) && culprits.cleared.contains(other));
    } else {
      badKinds[kindOf(cluster, one)].push_back(&link);
    }
  }
  for (const auto& [kind, links] : badKinds) explainKind(cluster, links);
  explainUnlinkedHosts(cluster);
}

}  // namespace braid::doctor
