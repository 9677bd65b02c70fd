#include "tools/doctor/cluster/rounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "tools/bench/messages.h"
#include "tools/doctor/cluster/links_judged.h"
#include "tools/doctor/cluster/messages.h"

namespace braid::doctor {
namespace {

constexpr int kFurtherChances = 2;

// Links of which no two share a host.
using Batch = std::vector<Link*>;

// One case on every link of a batch at once.
class BatchRun {
 public:
  BatchRun(const RailCheck& check, std::vector<Attendee>& attendees) : check_(check), attendees_(attendees) {}

  // Gives no outcome for a link that lost a host.
  std::vector<std::optional<TrialOutcome>> run(const bench::Case& what, const Batch& batch) {
    std::vector<std::string> orders(attendees_.size());
    for (const Link* link : batch) {
      if (!isWhole(*link)) continue;
      for (const int side : {0, 1}) {
        const LinkEnd end = link->ends[side];
        orders[end.host] =
            encode(Order{{.what = what, .seconds = check_.seconds, .yield = true}, end.rail, side});
        awaited_[end.host] = link->ends[1 - side].host;
      }
    }
    for (size_t host = 0; host < orders.size(); ++host) tell(host, {bench::FrameType::kTrial, orders[host]});
    relay();

    std::vector<std::optional<TrialOutcome>> outcomes(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      const auto [one, other] = batch[i]->ends;
      if (isWhole(*batch[i])) outcomes[i] = outcomeOf(what, results_.at(one.host), results_.at(other.host));
    }
    return outcomes;
  }

 private:
  bool isWhole(const Link& link) const {
    return attendees_[link.ends[0].host].channel && attendees_[link.ends[1].host].channel;
  }

  void tell(size_t host, const bench::Frame& frame) {
    attendees_[host].tell(frame.type, frame.body, check_.timeoutSeconds / 4);
  }

  // The deadline lies between a host's own for its trial and that for its partner's result.
  void relay() {
    const auto deadline = bench::after(3 * check_.seconds + 1.5 * check_.timeoutSeconds);
    while (!awaited_.empty()) {
      std::vector<pollfd> sockets;
      std::vector<size_t> hosts, lost;
      for (const auto& [host, partner] : awaited_) {
        const auto& channel = attendees_[host].channel;
        (channel ? hosts : lost).push_back(host);
        if (channel) sockets.push_back({channel->fd(), POLLIN});
      }
      for (const size_t host : lost) finish(host, failedResult("the other host was lost"));
      if (!lost.empty()) continue;
      const bool inTime = bench::pollUntil(sockets, deadline);
      for (size_t i = 0; i < hosts.size(); ++i) {
        if (!inTime) attendees_[hosts[i]].lose("it stopped answering");
        if (sockets[i].revents != 0) hear(hosts[i]);
      }
    }
  }

  void hear(size_t host) {
    auto& channel = attendees_[host].channel;
    if (!channel) return;
    try {
      channel->setDeadline(bench::after(check_.timeoutSeconds / 4));
      bench::Frame frame = channel->receive();
      if (frame.type == bench::FrameType::kForPeerRank) return tell(awaited_.at(host), frame);
      finish(host, bench::decodeRankResult(channel->bodyOf(std::move(frame), bench::FrameType::kResult)));
    } catch (const std::runtime_error&) {
      attendees_[host].lose("its process ended, or its connection broke");
    }
  }

  void finish(size_t host, const bench::RankResult& result) {
    tell(awaited_.at(host), {bench::FrameType::kResult, bench::encode(result)});
    results_[host] = result;
    awaited_.erase(host);
  }

  const RailCheck& check_;
  std::vector<Attendee>& attendees_;
  std::map<size_t, size_t> awaited_;  // hosts that owe a result, with their partners
  std::map<size_t, bench::RankResult> results_;
};

// Gives the links that both hosts saw through.
std::vector<Link> measureBatch(const RailCheck& check, std::vector<Attendee>& attendees,
                               std::vector<Link> links) {
  std::vector<Link> measured;
  Batch batch;
  for (Link& link : links) batch.push_back(&link);
  for (const bool isLarge : {false, true}) {
    const auto outcomes = BatchRun(check, attendees).run(isLarge ? largeMessages() : smallMessages(), batch);
    Batch working;
    for (size_t i = 0; i < batch.size(); ++i) {
      const std::optional<TrialOutcome>& outcome = outcomes[i];
      if (!outcome) continue;
      Link& link = *batch[i];
      (isLarge ? link.gbps : link.latency) = outcome->figure;
      link.reason = outcome->failure;
      link.state = outcome->failure.empty() ? Link::State::kOk : Link::State::kBroken;
      if (isLarge || link.state == Link::State::kBroken) {
        measured.push_back(link);
      } else {
        working.push_back(&link);
      }
    }
    batch = working;
  }
  return measured;
}

// Each host tries its rails one after another, so that they do not share its CPU or its bus.
std::vector<Link> measureLinks(const RailCheck& check, std::vector<Attendee>& attendees,
                               const std::vector<Link>& links) {
  std::map<std::pair<int, int>, std::vector<Link>> batches;
  std::map<std::pair<int, size_t>, int> turns;
  for (const Link& link : links)
    batches[{link.round, turns[{link.round, link.ends[0].host}]++}].push_back(link);
  std::vector<Link> measured;
  for (const auto& [key, batch] : batches)
    std::ranges::copy(measureBatch(check, attendees, batch), std::back_inserter(measured));
  return measured;
}

std::vector<Link> planLinks(Cluster& cluster) {
  std::vector<size_t> tested;
  for (size_t host = 0; host < cluster.hosts.size(); ++host) {
    if (cluster.hosts[host].untested.empty()) tested.push_back(host);
  }
  std::vector<Link> links;
  for (const Round& round : planRounds(tested.size())) {
    ++cluster.rounds;
    for (const auto& [first, second] : round) {
      const Checkup &one = cluster.hosts[tested[first]].checkup,
                    &other = cluster.hosts[tested[second]].checkup;
      for (const auto& [here, there] : pairRails(one, other)) {
        links.push_back({{LinkEnd{tested[first], static_cast<size_t>(here - one.rails.data())},
                          LinkEnd{tested[second], static_cast<size_t>(there - other.rails.data())}},
                         cluster.rounds});
      }
    }
  }
  return links;
}

// One slow reading may be another's traffic, so a link that no host accounts for gets another chance.
void measureDoubtsAgain(const RailCheck& check, std::vector<Attendee>& attendees, Cluster& cluster) {
  std::map<std::array<LinkEnd, 2>, Link> again;
  for (const Link& link : measureLinks(check, attendees, doubtfulLinks(cluster))) again[link.ends] = link;
  for (Link& link : cluster.links) {
    const auto found = again.find(link.ends);
    if (found == again.end()) continue;
    if (found->second.state == Link::State::kBroken || found->second.gbps > link.gbps) link = found->second;
  }
}

}  // namespace

void Attendee::tell(bench::FrameType type, std::string_view body, double timeoutSeconds) {
  if (!channel) return;
  try {
    channel->setDeadline(bench::after(timeoutSeconds));
    channel->send(type, body);
  } catch (const std::runtime_error&) {
    lose("its process ended, or its connection broke");
  }
}

void Attendee::lose(const std::string& why) {
  if (channel) whyLost = why;
  channel.reset();
}

// Some rounds of a round-robin: in round r, the hosts whose numbers add up to 2r meet, modulo an odd number.
// So each round has near and far pairs. Host r, which would meet itself, meets the last of an even number.
std::vector<Round> planRounds(size_t hosts) {
  if (hosts < 2) return {};
  const size_t odd = (hosts - 1) | 1;
  std::vector<Round> rounds(std::min(odd, std::max<size_t>(3, std::bit_width(hosts - 1))));
  for (size_t index = 0; index < rounds.size(); ++index) {
    const size_t centre = index * odd / rounds.size();
    if (odd < hosts) rounds[index].push_back({centre, odd});
    for (size_t step = 1; step <= odd / 2; ++step)
      rounds[index].push_back({(centre + odd - step) % odd, (centre + step) % odd});
  }
  return rounds;
}

void runRounds(const RailCheck& check, std::vector<Attendee>& attendees, Cluster& cluster) {
  const std::vector<Link> planned = planLinks(cluster);
  for (int round = 1; round <= cluster.rounds; ++round) {
    const std::set<LinkEnd> hopeless = hopelessRails(cluster);
    std::vector<Link> due;
    std::ranges::copy_if(planned, std::back_inserter(due), [&](const Link& link) {
      return link.round == round && !hopeless.contains(link.ends[0]) && !hopeless.contains(link.ends[1]);
    });
    std::ranges::copy(measureLinks(check, attendees, due), std::back_inserter(cluster.links));
    gradeLinks(check.minGbps, cluster);
  }
  for (int chance = 0; chance < kFurtherChances; ++chance) {
    measureDoubtsAgain(check, attendees, cluster);
    gradeLinks(check.minGbps, cluster);
  }
  for (size_t index = 0; index < cluster.hosts.size(); ++index) {
    if (attendees[index].channel) continue;
    Member& host = cluster.hosts[index];
    host.untested = "it was lost";
    cluster.findings.push_back(
        {{Severity::kError, "host-lost",
          host.name + " was lost during the check: " + attendees[index].whyLost,
          "see the launcher's output for that node, and `dmesg` there; if it is only slow, raise --timeout"},
         {host.name}});
  }
}

}  // namespace braid::doctor
