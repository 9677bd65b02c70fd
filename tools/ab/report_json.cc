#include <nlohmann/json.hpp>

#include "tools/ab/report.h"

namespace braid::ab {
namespace {

using Json = nlohmann::json;

Json ratioJson(const Ratio& ratio) {
  return {{"ratio", ratio.value},
          {"low", ratio.bounded ? Json(ratio.low) : Json()},
          {"high", ratio.bounded ? Json(ratio.high) : Json()},
          {"verdict", verdictOf(ratio)}};
}

Json curveJson(const Experiment& experiment, const Section& section, const Curve& curve) {
  Json sizes = Json::array();
  for (size_t i = 0; i < section.sizes.size(); ++i) {
    Json& size = sizes.emplace_back(ratioJson(curve.ratios[i]));
    size["bytes"] = section.sizes[i];
    size["baseline_time_us"] = section.baseline.microseconds[i];
    size["time_us"] = curve.microseconds[i];
  }
  const Workload& work = section.workload;
  return {{"arm", experiment.arms[curve.arm].name},
          {"runs", curve.runs},
          {"baseline_runs", section.baseline.runs},
          {"collective", work.collective},
          {"nodes", work.nodes},
          {"ranks", work.ranks},
          {"type", work.type},
          {"redop", work.reduction},
          {"root", work.root ? Json(*work.root) : Json()},
          {"overall", ratioJson(curve.overall)},
          {"sizes", sizes}};
}

void addScores(const Experiment& experiment, const std::vector<Score>& scores, Json& all) {
  const auto& metric = experiment.measure.metric;
  all["metric"] = {{"pattern", metric ? Json(metric->pattern()) : Json()},
                   {"skip", metric ? metric->skip() : 0},
                   {"higher_is_better", scores[0].ratio.higherIsBetter}};
  for (size_t arm = 0; arm < scores.size(); ++arm) {
    Json& json = all["arms"][arm];
    if (arm > 0) json.update(ratioJson(scores[arm].ratio));
    json["figure"] = scores[arm].value;
    json["runs"] = scores[arm].runs;
  }
}

}  // namespace

std::string jsonOf(const Experiment& experiment, const Comparison& comparison) {
  Json all{{"version", 1},
           {"confidence", 1 - kRisk},
           {"interleaved", experiment.interleaved()},
           {"emulated", comparison.emulated},
           {"notes", experiment.notes},
           {"comparisons", Json::array()}};
  for (size_t i = 0; i < experiment.arms.size(); ++i) {
    const Arm& arm = experiment.arms[i];
    all["arms"].push_back({{"name", arm.name},
                           {"variables", arm.variables},
                           {"verdict", i == 0 ? "baseline" : verdictOf(comparison, i)}});
  }
  for (const Section& section : comparison.sections) {
    for (const Curve& curve : section.others)
      all["comparisons"].push_back(curveJson(experiment, section, curve));
  }
  if (!comparison.scores.empty()) addScores(experiment, comparison.scores, all);
  return all.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace braid::ab
