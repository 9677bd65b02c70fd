#include "tools/tuner/verdict.h"

#include <algorithm>
#include <cmath>

namespace braid::tools {
namespace {

constexpr double kMinNoise = 1.03;

double geometricMean(const std::vector<double>& ratios) {
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  return ratios.empty() ? 0 : std::exp(sum / static_cast<double>(ratios.size()));
}

}  // namespace

double Timed::quantile(double share) const {
  std::vector<double> sorted = rounds;
  std::ranges::sort(sorted);
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

const Timed* SizeTimes::bestForced() const {
  return forced.empty() ? nullptr : &*std::ranges::min_element(forced, {}, &Timed::median);
}

bool SizeTimes::looksSlower() const { return ours.median() > kMinNoise * stock.median(); }

bool SizeTimes::isSlower() const { return looksSlower() && ours.quantile(0.25) > stock.quantile(0.75); }

Verdict judge(const std::vector<SizeTimes>& sizes) {
  std::vector<double> oursOverBest, stockOverBest, oursOverStock;
  std::vector<size_t> slowerSizes;
  for (const SizeTimes& size : sizes) {
    oursOverStock.push_back(size.ours.median() / size.stock.median());
    if (size.isSlower()) slowerSizes.push_back(size.bytes);
    if (const Timed* best = size.bestForced()) {
      oursOverBest.push_back(size.ours.median() / best->median());
      stockOverBest.push_back(size.stock.median() / best->median());
    }
  }
  return {geometricMean(oursOverBest), geometricMean(stockOverBest), geometricMean(oursOverStock),
          slowerSizes};
}

}  // namespace braid::tools
