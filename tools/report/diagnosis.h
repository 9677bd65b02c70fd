#pragma once

#include <algorithm>

#include "tools/report/groups.h"

namespace braid::tools::report {

inline constexpr double kSecondsToNoticeAStop = 1;
inline constexpr double kMinBytesForARate = 1 << 20;
inline constexpr double kTimesSlowerThatStandsOut = 3;
// A link that is busy for less holds nothing up.
inline constexpr double kMinSecondsOfASlowLink = 1;

// The time of eager messages is sampled, and a fast link may never have been seen busy.
inline double rateOf(double bytes, double seconds) { return bytes / std::max(seconds, 0.05); }

struct Finding {
  std::string kind;  // "rank", "link" or "deadlock"
  std::string
      cause;  // "mismatch", "stopped", "absent", "late", "paused", "slow", "cut", "error" or "deadlock"
  std::string culprit;
  std::string evidence;
  std::string collective;  // if it is known
};

// The likeliest first: calls that differ, a stall that never ended, errors, what slows the job, and then a
// stall that did end.
std::vector<Finding> diagnose(const Job& job);

// Each of those.
std::vector<Finding> findMismatches(const std::vector<Group>& groups);
std::vector<Finding> findNetworkStall(const Job& job, bool& ended);
std::vector<Finding> findAbsentRanks(const std::vector<Group>& groups, bool networkIsStalled);
std::vector<Finding> findFirstError(const Job& job);
std::vector<Finding> findPausedRanks(const Job& job);
std::vector<Finding> findLateRanks(const std::vector<Group>& groups);
// Not those that end at a process with one of these labels.
std::vector<Finding> findSlowLinks(const Job& job, const std::set<std::string>& excused);

// The collective that most ranks have long been in; empty if there is none.
std::string stuckCollective(const std::vector<Group>& groups);

// "the link from A to B"
std::string linkText(const Job& job, const std::string& process, const RecordedConnection& connection);

}  // namespace braid::tools::report
