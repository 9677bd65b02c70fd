#include "tools/doctor/two_hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "plugin/base/net/address.h"
#include "plugin/base/util/status.h"
#include "plugin/base/util/text.h"
#include "tools/bench/messages.h"
#include "tools/bench/statistics.h"
#include "tools/doctor/rail_trial.h"
#include "tools/doctor/report.h"

namespace braid::doctor {
namespace {

using bench::FrameType;

constexpr double kSlowShare = 0.5;  // of the best rail of the kind, each taken against its nominal speed
constexpr size_t kLargeMessageBytes = 512 << 10;
constexpr size_t kMaxPeerRails = 64;

// The leader's rail, and the listener's.
using RailPair = std::array<const RailFacts*, 2>;

std::vector<std::string> addressesOf(const Checkup& host, const RailFacts& rail) {
  const auto nic = std::ranges::find(host.nics, rail.name, &NicFacts::name);
  return nic == host.nics.end() ? std::vector<std::string>{} : nic->addresses;
}

std::vector<Subnet> subnetsOf(const Checkup& host, const RailFacts& rail) {
  std::vector<Subnet> subnets;
  for (const std::string& address : addressesOf(host, rail)) {
    if (const auto subnet = Subnet::parse(address)) subnets.push_back(*subnet);
  }
  return subnets;
}

std::vector<const RailFacts*> railsOn(const std::string& fabric, const Checkup& host) {
  std::vector<const RailFacts*> rails;
  for (const RailFacts& rail : host.rails) {
    if (rail.fabric == fabric) rails.push_back(&rail);
  }
  return rails;
}

// The other host's rail of the same fabric that shares a subnet with this one; of several or none, by order.
const RailFacts* partnerOf(const RailFacts& rail, const Checkup& host, const Checkup& other) {
  const auto candidates = railsOn(rail.fabric, other);
  const auto siblings = railsOn(rail.fabric, host);
  const size_t place = std::ranges::find(siblings, &rail) - siblings.begin();
  for (size_t step = 0; step < candidates.size(); ++step) {
    const RailFacts* candidate = candidates[(place + step) % candidates.size()];
    for (const Subnet& own : subnetsOf(host, rail)) {
      const auto isNear = [&](const Subnet& theirs) { return own.contains(theirs.address); };
      if (std::ranges::any_of(subnetsOf(other, *candidate), isNear)) return candidate;
    }
  }
  return candidates.empty() ? nullptr : candidates[place % candidates.size()];
}

// Every rail that has a partner is in some pair. Both hosts come to the same list.
std::vector<RailPair> pairRails(const Checkup& leader, const Checkup& listener) {
  std::vector<RailPair> pairs;
  for (const RailFacts& rail : leader.rails) {
    if (const RailFacts* partner = partnerOf(rail, leader, listener)) pairs.push_back({&rail, partner});
  }
  for (const RailFacts& rail : listener.rails) {
    const RailFacts* partner = partnerOf(rail, listener, leader);
    const auto holdsRail = [&](const RailPair& pair) { return pair[1] == &rail; };
    if (partner != nullptr && std::ranges::none_of(pairs, holdsRail)) pairs.push_back({partner, &rail});
  }
  return pairs;
}

std::string railsText(const Checkup& host) {
  if (host.rails.empty()) return "no rails";
  return fmt::format("{} x {}", railsOn(host.rails[0].fabric, host).size(), host.rails[0].fabric);
}

void compareHosts(const Checkup& other, Checkup& checkup) {
  const auto compare = [&](Severity severity, const char* what, const std::string& here,
                           const std::string& there, const char* fix) {
    if (here == there || here.empty() || there.empty()) return;
    checkup.findings.push_back(
        {severity, "hosts-differ",
         fmt::format("the hosts differ in {}: {} here, {} on {}", what, here, there, other.host), fix});
  };
  compare(Severity::kError, "Braid", checkup.plugin.version, other.plugin.version,
          "install the same release on both");
  compare(Severity::kError, "NCCL", checkup.nccl.version, other.nccl.version,
          "install the same release on both");
  if (checkup.tuner.settings != other.tuner.settings) {
    compare(Severity::kError, "what steers the tuner", checkup.tuner.summary, other.tuner.summary,
            "give both the same rules and tuner settings, or NCCL_BRAID_TUNER=off");
  } else if (checkup.tuner.digest != other.tuner.digest) {
    compare(Severity::kWarning, "what steers the tuner", checkup.tuner.summary, other.tuner.summary,
            "give both the same NCCL_BRAID_INSTANCE, or the tuner leaves every choice to NCCL");
  }
  const auto network = [](const Checkup& host) { return host.nccl.net ? "Braid" : "not Braid"; };
  compare(Severity::kError, "the network that NCCL would use", network(checkup), network(other),
          "run `braid doctor` on both, and follow its findings");
  compare(Severity::kWarning, "their rails", railsText(checkup), railsText(other),
          "compare the NICs in the two reports");
}

class RailChecker {
 public:
  RailChecker(const RailCheck& check, int rank, bench::Channel& peer, const Checkup& other, Checkup& checkup)
      : check_(check),
        rank_(rank),
        peer_(peer),
        other_(other),
        checkup_(checkup),
        settings_{.plugin = checkup.plugin.path, .timeoutSeconds = check.timeoutSeconds} {}

  LinkFacts measure(const RailPair& pair) {
    const RailFacts& own = *pair[rank_];
    settings_.devices = {own.selector.empty() ? static_cast<int>(&own - checkup_.rails.data()) : 0};
    LinkFacts link{own.transport, own.name, pair[1 - rank_]->name, "broken"};
    Result<double> latency = run({.kind = bench::Kind::kLatency}, pair);
    if (!latency.ok()) {
      const std::string addresses = join(addressesOf(other_, *pair[1 - rank_]), ", ");
      checkup_.error("rail-broken",
                     fmt::format("{}{} does not work: {}", nameOf(link),
                                 addresses.empty() ? "" : " at " + addresses, latency.status().message()),
                     "check the link, its addresses and routes, and that firewalls and the security group "
                     "pass all traffic between the hosts");
      return link;
    }
    link.latency = *latency;
    Result<double> gigabytes = run({.kind = bench::Kind::kThroughput, .bytes = kLargeMessageBytes}, pair);
    if (!gigabytes.ok()) {
      checkup_.error(
          "rail-broken",
          nameOf(link) + " carries small messages but not large ones: " + gigabytes.status().message(),
          "give both ends and the path between them one MTU; if bytes came wrong, replace the NIC; if it is "
          "only slow, raise --timeout");
      return link;
    }
    link.gbps = *gigabytes * 8;
    link.state = "ok";
    return link;
  }

  void judgeSpeeds(const std::vector<RailPair>& pairs) {
    const auto shareOf = [&](size_t index) {
      return checkup_.links[index].gbps / std::max(1, std::min(pairs[index][0]->mbps, pairs[index][1]->mbps));
    };
    for (size_t index = 0; index < pairs.size(); ++index) {
      LinkFacts& link = checkup_.links[index];
      size_t best = index;
      for (size_t other = 0; other < pairs.size(); ++other) {
        if (pairs[other][0]->fabric == pairs[index][0]->fabric && shareOf(other) > shareOf(best))
          best = other;
      }
      const bool lags = shareOf(index) < kSlowShare * shareOf(best);
      const bool isUnderFloor = link.gbps < check_.minGbps && !pairs[index][rank_]->fallback;
      if (link.state != "ok" || (!lags && !isUnderFloor)) continue;
      link.state = "slow";
      const std::string yardstick =
          lags ? fmt::format("{} carries {:.2f}", nameOf(checkup_.links[best]), checkup_.links[best].gbps)
               : fmt::format("--min-gbps asks for {}", check_.minGbps);
      checkup_.error("rail-slow",
                     fmt::format("{} carries {:.2f} Gb/s, where {}", nameOf(link), link.gbps, yardstick),
                     "look for other traffic, rate limits (`tc qdisc`) and errors (`ethtool -S`) at both "
                     "ends; a third host tells which end it is");
    }
  }

 private:
  std::string nameOf(const LinkFacts& link) const {
    return link.local + " to " + link.remote + " of " + checkup_.peer;
  }

  // Gives the figure in braid bench's unit for the case.
  Result<double> run(const bench::Case& what, const RailPair& pair) {
    bench::Trial trial{.what = what, .seconds = check_.seconds, .yield = true};
    peer_.setDeadline(bench::after(check_.timeoutSeconds));
    if (rank_ == 0) {
      peer_.send(FrameType::kTrial, bench::encode(trial));
    } else {
      trial.seconds = bench::decodeTrial(peer_.receive(FrameType::kTrial)).seconds;
    }
    const TrialOutcome outcome = runOnRail(trial, *pair[rank_], settings_, rank_, peer_);
    if (!outcome.failure.empty()) return Status(Blame::kPeer, outcome.failure);
    const double value = bench::sampleOf(what, outcome.ranks[0], outcome.ranks[1]).value;
    if (!std::isfinite(value)) return Status(Blame::kPeer, "nothing was measured");
    return value;
  }

  const RailCheck& check_;
  int rank_;
  bench::Channel& peer_;
  const Checkup& other_;
  Checkup& checkup_;
  bench::HostSettings settings_;
};

Checkup introduce(const Checkup& checkup, bool leads, bench::Channel& peer) {
  Checkup told = checkup;
  told.variables.clear();
  told.findings.clear();
  std::erase_if(told.nics, [](const NicFacts& nic) { return nic.rdma || !nic.kept; });
  if (!leads) peer.send(FrameType::kHost, formatJson(told));
  Checkup other = parseJson(peer.receive(FrameType::kHost));
  if (leads) peer.send(FrameType::kHost, formatJson(told));
  if (other.rails.size() > kMaxPeerRails)
    throw std::runtime_error("the other host claims more rails than Braid can have");
  return other;
}

}  // namespace

void checkRails(const RailCheck& check, bool leads, bench::Channel& peer, Checkup& checkup) {
  peer.setDeadline(bench::after(check.timeoutSeconds));
  const Checkup other = introduce(checkup, leads, peer);
  checkup.peer = other.host;
  compareHosts(other, checkup);
  const std::vector<RailPair> pairs = leads ? pairRails(checkup, other) : pairRails(other, checkup);
  if (pairs.empty()) {
    return checkup.error("no-common-rail",
                         fmt::format("no rail can be checked: this host has {}, and {} has {}",
                                     railsText(checkup), other.host, railsText(other)),
                         "follow the findings of both hosts, and give both the same NCCL_BRAID_TRANSPORT");
  }
  RailChecker checker(check, leads ? 0 : 1, peer, other, checkup);
  for (const RailPair& pair : pairs) checkup.links.push_back(checker.measure(pair));
  checker.judgeSpeeds(pairs);
}

}  // namespace braid::doctor
