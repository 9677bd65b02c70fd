// Rank 0's part in the trials: who meets whom, and passing their frames on.
#pragma once

#include <optional>

#include "tools/doctor/cluster/cluster.h"
#include "tools/doctor/rail_trial.h"

namespace braid::doctor {

// A process of the check, as rank 0 sees it.
struct Attendee {
  // A failure makes it lost.
  void tell(bench::FrameType type, std::string_view body, double timeoutSeconds);
  void lose(const std::string& why);

  std::optional<bench::Channel> channel;  // none once it is lost
  std::string whyLost;
};

using Round = std::vector<std::array<size_t, 2>>;

// About log2(hosts) rounds, and at least three where there are that many. No pair meets twice, and no host
// sits out twice.
std::vector<Round> planRounds(size_t hosts);

// Measures and grades the links. `attendees` starts with the cluster's hosts, in their order.
void runRounds(const RailCheck& check, std::vector<Attendee>& attendees, Cluster& cluster);

}  // namespace braid::doctor
