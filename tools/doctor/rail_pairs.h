// Which rail of one host is tried with which of another.
#pragma once

#include <array>

#include "tools/doctor/checkup.h"

namespace braid::doctor {

inline constexpr size_t kMaxPeerRails = 64;

// The leader's rail, and the listener's.
using RailPair = std::array<const RailFacts*, 2>;

// Every rail that has a partner is in some pair. Both hosts come to the same list.
std::vector<RailPair> pairRails(const Checkup& leader, const Checkup& listener);

std::vector<std::string> addressesOf(const Checkup& host, const RailFacts& rail);

}  // namespace braid::doctor
