// What the doctor learns of a cluster.
#pragma once

#include <array>

#include "tools/doctor/rail_pairs.h"

namespace braid::doctor {

struct Member {
  int rank = 0;          // the launcher's
  std::string name;      // the host's, with the rank if another has the same
  Checkup checkup;       // only Braid's release, if its command is of another protocol
  std::string untested;  // why it takes no part in the rounds; empty if it does
};

struct LinkEnd {
  size_t host = 0;  // in Cluster::hosts
  size_t rail = 0;

  auto operator<=>(const LinkEnd&) const = default;
};

// One rail of each of two hosts.
struct Link {
  enum class State { kOk, kSlow, kBroken };

  std::array<LinkEnd, 2> ends;
  int round = 0;
  State state = State::kOk;
  std::string reason;  // the failure, or what it is slow beside
  double latency = 0;  // one way, in microseconds; 0 if small messages failed
  double gbps = 0;     // each way, with both running
};

struct ClusterFinding : Finding {
  std::vector<std::string> hosts;
};

struct Cluster {
  const RailFacts& railAt(LinkEnd end) const { return hosts[end.host].checkup.rails[end.rail]; }
  RailPair railsOf(const Link& link) const { return {&railAt(link.ends[0]), &railAt(link.ends[1])}; }

  std::string launcher;
  int processes = 0;  // that the launcher started
  int rounds = 0;
  std::vector<Member> hosts;
  std::vector<Link> links;
  std::vector<ClusterFinding> findings;
};

}  // namespace braid::doctor
