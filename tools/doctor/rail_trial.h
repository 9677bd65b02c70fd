// One of braid bench's trials between two hosts, held to one rail of each.
#pragma once

#include "tools/bench/channel.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

struct RailCheck {
  double seconds = 0.5;  // of each timed part
  double minGbps = 0;
  double timeoutSeconds = 0;
};

// The two cases of a check.
inline bench::Case smallMessages() { return {.kind = bench::Kind::kLatency}; }
inline bench::Case largeMessages() { return {.kind = bench::Kind::kThroughput, .bytes = 512 << 10}; }

inline constexpr const char* kCureForNoMessages =
    "check the link, its addresses and routes, and that firewalls and the security group pass all traffic "
    "between the hosts";
inline constexpr const char* kCureForNoLargeMessages =
    "give both ends and the path between them one MTU; if bytes came wrong, replace the NIC; if it is only "
    "slow, raise --timeout";

struct TrialOutcome {
  std::string failure;  // empty if every byte came right, over this rail
  double figure = 0;    // microseconds one way, or Gb/s each way
};

// Both hosts call it with the same trial, and get the same outcome. Each sends frames for the other's rank,
// and then one result. Whatever becomes of the trial, `peer` is left ready for the next; this throws only if
// the other host is lost.
TrialOutcome runOnRail(const bench::Trial& trial, const Checkup& host, const RailFacts& rail,
                       double timeoutSeconds, int rank, bench::Channel& peer);

// A failure travels as a lone warning with no transport.
inline bench::RankResult failedResult(std::string why) { return {.warnings = {std::move(why)}}; }
TrialOutcome outcomeOf(const bench::Case& what, const bench::RankResult& rank0,
                       const bench::RankResult& rank1);

}  // namespace braid::doctor
