#include "tools/doctor/two_hosts.h"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/base/util/text.h"
#include "tools/bench/messages.h"
#include "tools/doctor/rail_trial.h"
#include "tools/doctor/report.h"
#include "tools/doctor/speed_floor.h"
#include "tools/doctor/traits.h"

namespace braid::doctor {
namespace {

using bench::FrameType;

void compareHosts(const Checkup& other, Checkup& checkup) {
  const std::vector<Trait> theirs = traitsOf(other);
  for (const Trait& own : traitsOf(checkup)) {
    const auto there = std::ranges::find(theirs, own.what, &Trait::what);
    if (there == theirs.end() || there->key == own.key) continue;
    checkup.findings.push_back({own.severity, "hosts-differ",
                                fmt::format("the hosts differ in {}: {} here, {} on {}", own.what, own.value,
                                            there->value, other.host),
                                own.fix});
  }
}

class RailChecker {
 public:
  RailChecker(const RailCheck& check, int rank, bench::Channel& peer, const Checkup& other, Checkup& checkup)
      : check_(check), rank_(rank), peer_(peer), other_(other), checkup_(checkup) {}

  LinkFacts measure(const RailPair& pair) {
    const RailFacts& own = *pair[rank_];
    LinkFacts link{own.transport, own.name, pair[1 - rank_]->name, "broken"};
    const TrialOutcome small = run(smallMessages(), own);
    if (!small.failure.empty()) {
      const std::string addresses = join(addressesOf(other_, *pair[1 - rank_]), ", ");
      checkup_.error("rail-broken",
                     fmt::format("{}{} does not work: {}", nameOf(link),
                                 addresses.empty() ? "" : " at " + addresses, small.failure),
                     kCureForNoMessages);
      return link;
    }
    link.latency = small.figure;
    const TrialOutcome large = run(largeMessages(), own);
    if (!large.failure.empty()) {
      checkup_.error("rail-broken",
                     nameOf(link) + " carries small messages but not large ones: " + large.failure,
                     kCureForNoLargeMessages);
      return link;
    }
    link.gbps = large.figure;
    link.state = "ok";
    return link;
  }

  // Each rail is taken against its nominal speed, and compared with the best of its kind.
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
      const Floor floor = floorOf(pairs[index], check_.minGbps);
      if (link.state != "ok" || (!lags && link.gbps >= floor.gbps)) continue;
      link.state = "slow";
      const std::string yardstick =
          lags ? fmt::format("{} carries {:.2f}", nameOf(checkup_.links[best]), checkup_.links[best].gbps)
               : floor.reason;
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

  TrialOutcome run(const bench::Case& what, const RailFacts& rail) {
    bench::Trial trial{.what = what, .seconds = check_.seconds, .yield = true};
    peer_.setDeadline(bench::after(check_.timeoutSeconds));
    if (rank_ == 0) {
      peer_.send(FrameType::kTrial, bench::encode(trial));
    } else {
      trial.seconds = bench::decodeTrial(peer_.receive(FrameType::kTrial)).seconds;
    }
    return runOnRail(trial, checkup_, rail, check_.timeoutSeconds, rank_, peer_);
  }

  const RailCheck& check_;
  int rank_;
  bench::Channel& peer_;
  const Checkup& other_;
  Checkup& checkup_;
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
