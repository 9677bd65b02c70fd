// From the times of one size, and then of many, to whether the tuner met its targets.
#pragma once

#include <string>
#include <vector>

namespace braid::tools {

struct Timed {
  std::string played;
  std::vector<double> rounds;  // microseconds for one collective
  double estimateUs = 0;

  double median() const { return quantile(0.5); }
  double quantile(double share) const;
};

struct SizeTimes {
  size_t bytes;
  Timed stock;
  Timed ours;
  std::vector<Timed> forced;

  // Null if none was forced.
  const Timed* bestForced() const;
  // Ours is more than 3% slower than NCCL's own choice,
  bool looksSlower() const;
  // and the middle halves of their rounds do not overlap.
  bool isSlower() const;
};

// Ratios are geometric means over the sizes. Those to the best are 0 where nothing was forced.
struct Verdict {
  static constexpr double kMaxRegret = 1.05;

  double oursOverBest = 0;
  double stockOverBest = 0;
  double oursOverStock = 0;
  std::vector<size_t> slowerSizes;

  bool met() const { return oursOverBest <= kMaxRegret && slowerSizes.empty(); }
};

Verdict judge(const std::vector<SizeTimes>& sizes);

}  // namespace braid::tools
