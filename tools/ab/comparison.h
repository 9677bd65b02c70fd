// From runs to ratios. A run is one sample: the iterations within it share too much to count as more.
#pragma once

#include <optional>

#include "tools/ab/experiment.h"

namespace braid::ab {

// That any interval of a comparison misses the truth.
constexpr double kRisk = 0.05;

// An arm's time or figure over the baseline's.
struct Ratio {
  double value = 1;
  bool bounded = false;  // One run gives no interval.
  double low = 0;
  double high = 0;
  bool higherIsBetter = false;

  bool faster() const { return bounded && (higherIsBetter ? low > 1 : high < 1); }
  bool slower() const { return bounded && (higherIsBetter ? high < 1 : low > 1); }
};

// What must be equal for times to be compared.
struct Workload {
  std::string collective;
  int place = 0;  // In its log, to tell unnamed collectives apart.
  int nodes = 0;
  int ranks = 0;
  std::string type;
  std::string reduction;
  std::optional<int> root;

  auto operator<=>(const Workload&) const = default;
  std::string text() const;
};

struct Curve {
  size_t arm = 0;
  size_t runs = 0;
  std::vector<double> microseconds;  // Out of place, for each size.
  std::vector<Ratio> ratios;         // Empty for the baseline.
  Ratio overall;                     // Of the geometric means over the sizes.
};

struct Section {
  Workload workload;
  std::vector<uint64_t> sizes;
  Curve baseline;
  std::vector<Curve> others;
};

// An arm of a program that gives one figure a run.
struct Score {
  std::vector<double> runs;
  double value = 0;
  Ratio ratio;  // Not for the baseline.
};

// It has either sections, or a score for each arm.
struct Comparison {
  std::vector<Section> sections;
  std::vector<Score> scores;
  bool emulated = false;
};

// Of vetted logs. Notes what it leaves out, and throws if nothing is left.
Comparison compare(Experiment& experiment);

}  // namespace braid::ab
