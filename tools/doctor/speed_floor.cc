#include "tools/doctor/speed_floor.h"

#include <fmt/core.h>

#include <algorithm>

namespace braid::doctor {

Floor floorOf(const RailPair& pair, double minGbps) {
  // A trial is one connection of one process, which seldom fills a NIC. On fast TCP its CPU sets the pace.
  constexpr double kShareOfRating = 0.25, kMaxAskedOfTcp = 8;
  const auto [one, other] = pair;
  if (one->fallback || other->fallback) return {};
  if (minGbps > 0) return {minGbps, fmt::format("--min-gbps asks for {}", minGbps)};
  const auto [lower, higher] = std::minmax(one->rated, other->rated);
  const double rated = lower > 0 ? lower : higher;
  const double share = rated * kShareOfRating;
  return {one->transport == "socket" ? std::min(share, kMaxAskedOfTcp) : share,
          fmt::format("the instance is rated at {:g}", rated)};
}

}  // namespace braid::doctor
