#include "tools/ab/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>

#include "tools/ab/run_process.h"
#include "tools/common/statistics.h"
#include "tools/results/output.h"

namespace braid::ab {
namespace {

struct Reading {
  std::vector<double> logTimes;  // Several if the run repeats the size.
  double rounding = 0;           // Relative.
};
using Run = std::map<uint64_t, Reading>;
using RunsOfArms = std::vector<std::vector<Run>>;

// One figure from each run of an arm.
struct Samples {
  std::vector<double> logTimes;
  double rounding = 0;
};

class Gatherer {
 public:
  explicit Gatherer(Experiment& experiment) : experiment_(experiment) {
    for (size_t arm = 0; arm < experiment.arms.size(); ++arm) {
      for (const results::Log& log : experiment.arms[arm].logs) addLog(arm, log);
    }
  }

  std::vector<Workload> order;  // As first seen.
  std::map<Workload, RunsOfArms> runs;
  bool emulated = false;

 private:
  void addLog(size_t arm, const results::Log& log) {
    const bool repeats = !experiment_.interleaved() && experiment_.arms[arm].logs.size() == 1;
    std::map<Workload, Run> found;
    int unnamed = 0;
    for (const results::Table& table : log.tables) {
      const int place = table.collective.empty() ? unnamed++ : 0;
      if (table.status() != "ok") continue;
      if (repeats && place > 0) {
        experiment_.note(log.file + " does not name its collectives; its tables are taken as repeats of one");
      }
      emulated |= table.emulated;
      for (const results::Row& row : table.rows) {
        const results::Timing& timing = row.outOfPlace;
        if (row.bytes == 0 || timing.microseconds < 1e-6) continue;
        const Workload workload{table.collective, repeats ? 0 : place, table.nodes, table.ranks,
                                row.type,         row.reduction,       row.root};
        if (runs.try_emplace(workload, experiment_.arms.size()).second) order.push_back(workload);
        Reading& reading = found[workload][row.bytes];
        reading.logTimes.push_back(std::log(timing.microseconds));
        reading.rounding = std::max(reading.rounding, -std::log1p(-timing.rounding / timing.microseconds));
      }
      if (!experiment_.interleaved()) keep(arm, found);
    }
    keep(arm, found);
  }

  void keep(size_t arm, std::map<Workload, Run>& found) {
    for (auto& [workload, run] : found) runs[workload][arm].push_back(std::move(run));
    found.clear();
  }

  Experiment& experiment_;
};

std::vector<uint64_t> commonSizes(Experiment& experiment, const Workload& workload, const RunsOfArms& arms) {
  std::map<uint64_t, size_t> counts;
  size_t all = 0;
  for (const std::vector<Run>& runs : arms) {
    all += runs.size();
    for (const Run& run : runs) {
      for (const auto& [bytes, reading] : run) ++counts[bytes];
    }
  }
  std::vector<uint64_t> sizes;
  for (const auto& [bytes, count] : counts) {
    if (count == all) sizes.push_back(bytes);
  }
  if (sizes.size() < counts.size()) {
    experiment.note(fmt::format("left out: {} that not every run has, of {}",
                                results::counted(counts.size() - sizes.size(), "size"), workload.text()));
  }
  return sizes;
}

// Each run's mean over the sizes.
Samples samplesOf(const std::vector<Run>& runs, std::span<const uint64_t> sizes) {
  Samples samples;
  const auto count = static_cast<double>(sizes.size());
  for (const Run& run : runs) {
    double logTime = 0, rounding = 0;
    for (const uint64_t bytes : sizes) {
      logTime += tools::median(run.at(bytes).logTimes) / count;
      rounding += run.at(bytes).rounding / count;
    }
    samples.logTimes.push_back(logTime);
    samples.rounding = std::max(samples.rounding, rounding);
  }
  return samples;
}

double centreOf(const Samples& samples) {
  return samples.logTimes.size() < 2 ? samples.logTimes.at(0) : tools::trimmedMean(samples.logTimes).value;
}

Ratio ratioOf(const Samples& arm, const Samples& baseline, bool paired, double risk) {
  if (std::min(arm.logTimes.size(), baseline.logTimes.size()) < 2) {
    return {.value = std::exp(centreOf(arm) - centreOf(baseline))};
  }
  tools::Estimate estimate;
  if (paired) {
    std::vector<double> differences(arm.logTimes.size());
    std::ranges::transform(arm.logTimes, baseline.logTimes, differences.begin(), std::minus());
    estimate = tools::trimmedMean(std::move(differences));
  } else {
    estimate = tools::difference(tools::trimmedMean(arm.logTimes), tools::trimmedMean(baseline.logTimes));
  }
  // Times that agree to their last printed digit are not thereby exact.
  const double margin = std::max(estimate.margin(risk), arm.rounding + baseline.rounding);
  constexpr double kWidest = 20;  // Two runs can give a margin that overflows.
  const auto bound = [&](double side) { return std::exp(estimate.value + side * std::min(margin, kWidest)); };
  return {std::exp(estimate.value), true, bound(-1), bound(1)};
}

// Half of the risk is shared among the sizes and half among the overall ratios (Bonferroni).
void addRatios(const Experiment& experiment, const Gatherer& gathered, Comparison& comparison) {
  double curves = 0, points = 0;
  for (const Section& section : comparison.sections) {
    curves += static_cast<double>(section.others.size());
    points += static_cast<double>(section.others.size() * section.sizes.size());
  }
  for (Section& section : comparison.sections) {
    const RunsOfArms& arms = gathered.runs.at(section.workload);
    for (Curve& curve : section.others) {
      const size_t rounds = experiment.arms[0].logs.size();
      const bool paired = experiment.interleaved() && curve.runs == rounds && section.baseline.runs == rounds;
      const auto over = [&](std::span<const uint64_t> sizes, double risk) {
        return ratioOf(samplesOf(arms[curve.arm], sizes), samplesOf(arms[0], sizes), paired, risk);
      };
      for (const uint64_t& bytes : section.sizes)
        curve.ratios.push_back(over({&bytes, 1}, kRisk / 2 / points));
      curve.overall = over(section.sizes, kRisk / 2 / curves);
    }
  }
}

Section sectionOf(Experiment& experiment, const Workload& workload, const RunsOfArms& arms) {
  Section section{workload, commonSizes(experiment, workload, arms)};
  for (size_t arm = 0; arm < arms.size(); ++arm) {
    if (arms[arm].empty()) {
      experiment.note(fmt::format("'{}' has no run of {}", experiment.arms[arm].name, workload.text()));
      continue;
    }
    Curve& curve = arm == 0 ? section.baseline : section.others.emplace_back();
    curve.arm = arm;
    curve.runs = arms[arm].size();
    for (const uint64_t& bytes : section.sizes) {
      curve.microseconds.push_back(std::exp(centreOf(samplesOf(arms[arm], {&bytes, 1}))));
    }
  }
  return section;
}

std::vector<Score> scoresOf(const Experiment& experiment) {
  const bool isMetric = experiment.measure.metric.has_value();
  std::vector<Score> scores;
  Samples baseline;
  for (const Arm& arm : experiment.arms) {
    Score& score = scores.emplace_back();
    Samples samples;
    for (size_t run = 0; run < arm.logs.size(); ++run) {
      const results::Reading& reading = arm.logs[run].reading;
      const double value = score.runs.emplace_back(isMetric ? reading.value : arm.seconds.at(run));
      samples.logTimes.push_back(std::log(value));
      samples.rounding = std::max(
          samples.rounding, std::log1p((isMetric ? reading.rounding : kPollMilliseconds / 2e3) / value));
    }
    score.value = std::exp(centreOf(samples));
    if (scores.size() == 1) baseline = samples;
    score.ratio = ratioOf(samples, baseline, experiment.interleaved(),
                          kRisk / static_cast<double>(experiment.arms.size() - 1));
    score.ratio.higherIsBetter = isMetric && experiment.measure.higherIsBetter;
  }
  return scores;
}

}  // namespace

std::string Workload::text() const {
  std::string text = collective.empty() ? "unnamed collective" : collective;
  if (place > 0) text += fmt::format(" {}", place + 1);
  text += ", " + type + (reduction.empty() ? "" : " " + reduction);
  if (root) text += fmt::format(", root {}", *root);
  return ranks > 0 ? text + ", " + results::shapeText(nodes, ranks) : text;
}

Comparison compare(Experiment& experiment) {
  if (experiment.measure.kind() != Measure::Kind::kTables) return {.scores = scoresOf(experiment)};
  const Gatherer gathered(experiment);
  Comparison comparison{.emulated = gathered.emulated};
  for (const Workload& workload : gathered.order) {
    Section section = sectionOf(experiment, workload, gathered.runs.at(workload));
    if (section.baseline.runs > 0 && !section.others.empty() && !section.sizes.empty()) {
      comparison.sections.push_back(std::move(section));
    }
  }
  if (comparison.sections.empty()) {
    std::string why =
        "the arms have nothing to compare: they need the same collective, type, ranks and sizes";
    for (const std::string& note : experiment.notes) why += "\n  " + note;
    throw std::runtime_error(why);
  }
  addRatios(experiment, gathered, comparison);
  return comparison;
}

}  // namespace braid::ab
