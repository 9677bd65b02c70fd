#include "tools/ab/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/ab/vetting.h"
#include "tools/common/byte_size.h"
#include "tools/common/terminal.h"
#include "tools/results/output.h"

namespace braid::ab {
namespace {

// The sizes at which an arm differs in one direction.
struct Change {
  size_t sizes = 0;
  bool overall = false;
  double strongest = 1;
  uint64_t strongestAt = 0;

  explicit operator bool() const { return sizes > 0 || overall; }

  void add(double ratio, uint64_t bytes) {
    ++sizes;
    if (std::abs(std::log(ratio)) <= std::abs(std::log(strongest))) return;
    strongest = ratio;
    strongestAt = bytes;
  }

  std::string text(size_t allSizes) const {
    if (sizes == 0) return "overall, though at no single size";
    return fmt::format("{}at {} of {} ({:.2f} of the time at {})", overall ? "overall and " : "", sizes,
                       results::counted(allSizes, "size"), strongest, tools::formatByteSize(strongestAt));
  }
};

struct Tally {
  size_t sizes = 0;
  bool bounded = false;
  Change faster, slower;
  double widest = 0;  // The largest change overall that the intervals allow.
};

Tally tallyOf(const Comparison& comparison, size_t arm) {
  Tally tally;
  for (const Section& section : comparison.sections) {
    const auto curve = std::ranges::find(section.others, arm, &Curve::arm);
    if (curve == section.others.end() || !curve->overall.bounded) continue;
    tally.bounded = true;
    tally.sizes += section.sizes.size();
    for (size_t i = 0; i < section.sizes.size(); ++i) {
      const Ratio& ratio = curve->ratios[i];
      if (ratio.faster()) tally.faster.add(ratio.value, section.sizes[i]);
      if (ratio.slower()) tally.slower.add(ratio.value, section.sizes[i]);
    }
    tally.faster.overall |= curve->overall.faster();
    tally.slower.overall |= curve->overall.slower();
    tally.widest = std::max({tally.widest, 1 - curve->overall.low, curve->overall.high - 1});
  }
  return tally;
}

constexpr const char* kTooFewRuns = "too few runs to tell a change from noise; each arm needs two or more";

std::string noDifferenceWithin(double widest, const char* where) {
  constexpr double kVague = 0.1;
  const std::string extent = widest < 1 ? fmt::format("{:.1f}%", widest * 100) : "any size";
  if (widest < kVague) return fmt::format("no difference; any change{} is within {}", where, extent);
  return fmt::format("no difference, but the noise could hide a change of {}; run more rounds", extent);
}

std::string findingOf(const Ratio& ratio, const Measure& measure) {
  if (!ratio.bounded) return kTooFewRuns;
  if (!ratio.faster() && !ratio.slower())
    return noDifferenceWithin(std::max(1 - ratio.low, ratio.high - 1), "");
  return fmt::format("{}, with a {} that is {:.1f}% {}", verdictOf(ratio),
                     measure.metric ? "figure" : "wall time", std::abs(ratio.value - 1) * 100,
                     ratio.value < 1 ? "lower" : "higher");
}

std::string findingOf(const Tally& tally) {
  if (!tally.bounded) return kTooFewRuns;
  const std::string faster = "faster " + tally.faster.text(tally.sizes);
  const std::string slower = "slower " + tally.slower.text(tally.sizes);
  if (tally.faster && tally.slower) return faster + ", but " + slower;
  if (tally.faster || tally.slower) return tally.faster ? faster : slower;
  return noDifferenceWithin(tally.widest, " overall");
}

std::string scoreTable(const Experiment& experiment, const std::vector<Score>& scores) {
  constexpr const char* kLine = "{:>12}  {:>6}  {:<16}  {:<13}  {}\n";
  std::string text = "\n" + fmt::format(kLine, experiment.measure.metric ? "figure" : "seconds", "ratio",
                                        "interval", "verdict", "arm");
  for (size_t arm = 0; arm < scores.size(); ++arm) {
    const Ratio& ratio = scores[arm].ratio;
    text +=
        fmt::format(kLine, figureText(scores[arm].value), arm == 0 ? "" : fmt::format("{:.3f}", ratio.value),
                    arm == 0 ? "" : intervalText(ratio), arm == 0 ? "baseline" : verdictOf(ratio),
                    tools::asText(experiment.arms[arm].name));
  }
  return text;
}

std::string csvCells(const Ratio& ratio) {
  return fmt::format("{:.4f},{},{}", ratio.value,
                     ratio.bounded ? fmt::format("{:.4f},{:.4f}", ratio.low, ratio.high) : ",",
                     verdictOf(ratio));
}

std::string scoreCsv(const Experiment& experiment, const std::vector<Score>& scores) {
  using results::csvText;
  const auto& metric = experiment.measure.metric;
  std::string text = "baseline,arm,metric,baseline_figure,figure,ratio,low,high,verdict\n";
  for (size_t arm = 1; arm < scores.size(); ++arm) {
    text += fmt::format("{},{},{},{:.6g},{:.6g},{}\n", csvText(experiment.arms[0].name),
                        csvText(experiment.arms[arm].name), metric ? csvText(metric->pattern()) : "wall time",
                        scores[0].value, scores[arm].value, csvCells(scores[arm].ratio));
  }
  return text;
}

std::string ratioMeaning(const Measure& measure) {
  if (!measure.metric)
    return fmt::format("A ratio is the arm's {}", measure.wallTime
                                                      ? "wall time over the baseline's"
                                                      : "time over the baseline's, out of place");
  return fmt::format(
      "A run's figure is the median of '{}'{}, and {} is better. A ratio is the arm's figure over the "
      "baseline's",
      tools::asText(measure.metric->pattern()),
      measure.metric->skip() > 0 ? fmt::format(" without the first {}", measure.metric->skip()) : "",
      measure.higherIsBetter ? "higher" : "lower");
}

std::string tableOf(const Experiment& experiment, const Section& section, const Curve& curve) {
  constexpr const char* kLine = "{:>14}  {:>12}  {:>10}  {:>6}  {:<16}  {}\n";
  std::string text = fmt::format("\n'{}' over '{}': {}\n", tools::asText(experiment.arms[curve.arm].name),
                                 tools::asText(experiment.arms[0].name), section.workload.text());
  text += fmt::format(kLine, "size", "baseline us", "arm us", "ratio", "interval", "verdict");
  const auto add = [&](const std::string& size, const std::string& before, const std::string& now,
                       const Ratio& ratio) {
    text += fmt::format(kLine, size, before, now, fmt::format("{:.3f}", ratio.value), intervalText(ratio),
                        verdictOf(ratio));
  };
  for (size_t i = 0; i < section.sizes.size(); ++i) {
    add(tools::formatByteSize(section.sizes[i]), timeText(section.baseline.microseconds[i]),
        timeText(curve.microseconds[i]), curve.ratios[i]);
  }
  add("overall", "", "", curve.overall);
  return text;
}

}  // namespace

std::string_view verdictOf(const Ratio& ratio) {
  if (!ratio.bounded) return "too few runs";
  return ratio.faster() ? "faster" : ratio.slower() ? "slower" : "no difference";
}

std::string_view verdictOf(const Comparison& comparison, size_t arm) {
  if (!comparison.scores.empty()) return verdictOf(comparison.scores[arm].ratio);
  const Tally tally = tallyOf(comparison, arm);
  if (!tally.bounded) return "too few runs";
  if (tally.faster) return tally.slower ? "mixed" : "faster";
  return tally.slower ? "slower" : "no difference";
}

std::string conclusionOf(const Experiment& experiment, const Comparison& comparison, size_t arm) {
  const Arm& judged = experiment.arms[arm];
  const bool setsNccl = std::ranges::any_of(
      judged.variables, [](const auto& entry) { return entry.first.starts_with("NCCL_"); });
  return fmt::format("'{}' against '{}': {}{}", judged.name, experiment.arms[0].name,
                     comparison.scores.empty() ? findingOf(tallyOf(comparison, arm))
                                               : findingOf(comparison.scores[arm].ratio, experiment.measure),
                     setsNccl && evidenceText(judged).empty() ? ". The logs do not confirm the arms" : "");
}

std::string methodOf(const Experiment& experiment, const Comparison& comparison) {
  const std::string runs = experiment.interleaved()
                               ? results::counted(experiment.arms[0].logs.size(), "interleaved round") + "."
                               : "Saved logs.";
  return fmt::format("{} {}; all intervals hold together with {:.0f}% confidence.{}", runs,
                     ratioMeaning(experiment.measure), 100 - kRisk * 100,
                     comparison.emulated ? " The GPU is emulated." : "");
}

std::string intervalText(const Ratio& ratio) {
  if (!ratio.bounded) return "-";
  return ratio.high < 1000 ? fmt::format("{:.3f} to {:.3f}", ratio.low, ratio.high) : "unbounded";
}

std::string timeText(double microseconds) {
  return fmt::format("{:.{}f}", microseconds, microseconds < 100 ? 2 : microseconds < 1e4 ? 1 : 0);
}

std::string figureText(double figure) {
  return figure < 1e4 ? fmt::format("{:.5g}", figure) : fmt::format("{:.0f}", figure);
}

std::string textOf(const Experiment& experiment, const Comparison& comparison) {
  std::string text = methodOf(experiment, comparison) + "\n";
  for (const Arm& arm : experiment.arms) {
    const std::string variables = variablesText(arm.variables), evidence = evidenceText(arm);
    text += fmt::format("  '{}': {}{}{}\n", tools::asText(arm.name), results::counted(arm.logs.size(), "log"),
                        variables.empty() ? "" : " with " + tools::asText(variables),
                        evidence.empty() ? "" : "; they say " + evidence);
  }
  for (const Section& section : comparison.sections) {
    for (const Curve& curve : section.others) text += tableOf(experiment, section, curve);
  }
  if (!comparison.scores.empty()) text += scoreTable(experiment, comparison.scores);
  text += "\n";
  for (const std::string& note : experiment.notes) text += "Note: " + tools::asText(note) + "\n";
  for (size_t arm = 1; arm < experiment.arms.size(); ++arm)
    text += tools::asText(conclusionOf(experiment, comparison, arm)) + "\n";
  return text;
}

std::string csvOf(const Experiment& experiment, const Comparison& comparison) {
  using results::csvText;
  if (!comparison.scores.empty()) return scoreCsv(experiment, comparison.scores);
  std::string text =
      "baseline,arm,collective,nodes,ranks,type,redop,bytes,baseline_time_us,time_us,ratio,low,high,"
      "verdict\n";
  for (const Section& section : comparison.sections) {
    const Workload& work = section.workload;
    for (const Curve& curve : section.others) {
      for (size_t i = 0; i < section.sizes.size(); ++i) {
        text +=
            fmt::format("{},{},{},{},{},{},{},{},{:.2f},{:.2f},{}\n", csvText(experiment.arms[0].name),
                        csvText(experiment.arms[curve.arm].name), csvText(work.collective), work.nodes,
                        work.ranks, work.type, work.reduction, section.sizes[i],
                        section.baseline.microseconds[i], curve.microseconds[i], csvCells(curve.ratios[i]));
      }
    }
  }
  return text;
}

}  // namespace braid::ab
