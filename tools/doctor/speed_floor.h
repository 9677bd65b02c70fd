// When a rail counts as slow.
#pragma once

#include "tools/doctor/rail_pairs.h"

namespace braid::doctor {

// Of what comparable rails carry.
inline constexpr double kSlowShare = 0.5;

struct Floor {
  double gbps = 0;
  std::string reason;  // follows "where"
};

// The user's `minGbps` if it is not 0, or else what the instances' ratings ask for. Fallbacks have none.
Floor floorOf(const RailPair& pair, double minGbps);

}  // namespace braid::doctor
