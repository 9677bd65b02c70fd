#include "tools/tuner/fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "tools/ab/comparison.h"
#include "tools/common/byte_size.h"
#include "tools/results/output.h"
#include "tools/tuner/forcing.h"
#include "tuner/rules.h"

namespace braid::tools {
namespace {

// A winner stays for the next size if it is this near the best, which keeps noise from splitting rules.
constexpr double kNearBest = 1.02;

// What a rule can tell apart.
struct Target {
  tuner::Collective collective;
  int nodes;
  int ranks;

  auto operator<=>(const Target&) const = default;
};

// A rule covers every type and root, so an arm counts with its worst ratio over them.
struct RatiosAtSize {
  size_t workloads = 0;
  std::map<size_t, std::vector<ab::Ratio>> ratiosOfArm;

  std::optional<ab::Ratio> winOf(size_t arm) const {
    const auto found = ratiosOfArm.find(arm);
    if (found == ratiosOfArm.end() || found->second.size() < workloads) return std::nullopt;
    if (!std::ranges::all_of(found->second, &ab::Ratio::faster)) return std::nullopt;
    return std::ranges::max(found->second, {}, &ab::Ratio::value);
  }
};

struct Sweep {
  std::map<size_t, tuner::Rule> ruleOfArm;
  std::map<uint64_t, RatiosAtSize> sizes;
};

struct Win {
  size_t arm = 0;
  double ratio = 0;
};

// Logs that come without arms are sorted by what they say was forced.
ab::Experiment sortedByForcing(const std::vector<std::string>& paths) {
  std::map<ab::Variables, std::vector<results::Log>> groups;
  for (results::Log& log : ab::readLogs(paths)) {
    if (!log.hasRows()) throw std::runtime_error(log.whyNoRows());
    groups[forcingIn(log.evidence)].push_back(std::move(log));
  }
  if (groups.size() < 2) {
    throw std::runtime_error(
        "these logs do not show different values of NCCL_ALGO or NCCL_PROTO; run the sweep with braid ab or "
        "NCCL_DEBUG=INFO, or say what each arm forced with --arm and --logs");
  }
  ab::Experiment experiment;
  for (auto& [variables, logs] : groups) experiment.arms.push_back({"", variables, std::move(logs)});
  ab::nameArms(experiment.arms);
  return experiment;
}

std::vector<ab::Experiment> experimentsIn(const ab::Sources& sources) {
  if (!sources.arms.empty() || !sources.logs.empty()) return {ab::loadExperiment(sources)};
  if (sources.paths.empty())
    throw std::invalid_argument("give a folder that braid ab made, or a sweep's logs");
  std::vector<ab::Experiment> experiments;
  std::vector<std::string> loose;
  for (const std::string& path : sources.paths) {
    if (ab::isExperimentFolder(path)) {
      experiments.push_back(ab::loadExperiment({.paths = {path}}));
    } else {
      loose.push_back(path);
    }
  }
  if (!loose.empty()) experiments.push_back(sortedByForcing(loose));
  return experiments;
}

void putBaselineFirst(std::vector<ab::Arm>& arms) {
  const auto baseline = std::ranges::find_if(arms, forcesNothing, variablesOf);
  if (baseline == arms.end()) {
    throw std::runtime_error(
        "every arm forces a choice; add one that does not, such as --arm default, for the rules to beat");
  }
  std::rotate(arms.begin(), baseline, baseline + 1);
}

void addSection(ab::Experiment& experiment, const ab::Section& section, tuner::Collective collective,
                Sweep& sweep) {
  for (const uint64_t bytes : section.sizes) ++sweep.sizes[bytes].workloads;
  for (const ab::Curve& curve : section.others) {
    const ab::Arm& arm = experiment.arms[curve.arm];
    Forcing forcing = forcingOf(variablesOf(arm), variablesOf(experiment.arms[0]), collective);
    if (forcing.rule && !curve.overall.bounded)
      forcing = {.whyNot = "or the baseline has one run, which cannot show the noise"};
    if (!forcing.rule) {
      experiment.note(fmt::format("left out: '{}' {}", arm.name, forcing.whyNot));
      continue;
    }
    sweep.ruleOfArm[curve.arm] = *forcing.rule;
    for (size_t i = 0; i < section.sizes.size(); ++i) {
      sweep.sizes[section.sizes[i]].ratiosOfArm[curve.arm].push_back(curve.ratios[i]);
    }
  }
}

std::map<Target, Sweep> sweepsOf(ab::Experiment& experiment) {
  std::map<Target, Sweep> sweeps;
  for (const ab::Section& section : ab::compare(experiment).sections) {
    const ab::Workload& work = section.workload;
    const auto collective = collectiveNamed(work.collective);
    if (collective && work.ranks > 0) {
      addSection(experiment, section, *collective, sweeps[{*collective, work.nodes, work.ranks}]);
    } else {
      experiment.note(fmt::format("left out: {}, {}", work.text(),
                                  work.collective.empty() ? "until --collective names it"
                                  : collective            ? "whose logs list no ranks"
                                                          : "for which NCCL asks no tuner"));
    }
  }
  std::erase_if(sweeps, [](const auto& entry) { return entry.second.ruleOfArm.empty(); });
  return sweeps;
}

std::optional<Win> winnerOf(const RatiosAtSize& atSize, const std::optional<Win>& before) {
  std::optional<Win> best;
  for (const auto& [arm, ratios] : atSize.ratiosOfArm) {
    const auto ratio = atSize.winOf(arm);
    if (ratio && (!best || ratio->value < best->ratio)) best = Win{arm, ratio->value};
  }
  if (!best || !before) return best;
  const auto again = atSize.winOf(before->arm);
  return again && again->value <= best->ratio * kNearBest ? Win{before->arm, again->value} : best;
}

// A rule reaches halfway, geometrically, to the next measured size, and never beyond the sweep.
void addRules(const Target& target, const Sweep& sweep, Fit& fit) {
  std::vector<uint64_t> sizes;
  std::vector<std::optional<Win>> wins;
  for (const auto& [bytes, atSize] : sweep.sizes) {
    sizes.push_back(bytes);
    wins.push_back(winnerOf(atSize, wins.empty() ? std::nullopt : wins.back()));
  }
  const auto lastByteOf = [&](size_t i) {
    if (i + 1 == sizes.size()) return sizes[i];
    const long double middle = std::sqrt(static_cast<long double>(sizes[i]) * sizes[i + 1]);
    return std::clamp(static_cast<uint64_t>(middle), sizes[i], sizes[i + 1] - 1);
  };
  fit.ruleFile += fmt::format("\n# {}, {}, measured from {} to {}\n", nameOf(target.collective),
                              results::shapeText(target.nodes, target.ranks), formatByteSize(sizes.front()),
                              formatByteSize(sizes.back()));
  for (size_t first = 0, end = 1; first < sizes.size(); first = end++) {
    const std::optional<Win>& win = wins[first];
    if (!win) continue;
    double lowest = win->ratio, highest = win->ratio;
    for (; end < sizes.size(); ++end) {
      const std::optional<Win>& next = wins[end];
      if (!next || next->arm != win->arm) break;
      lowest = std::min(lowest, next->ratio);
      highest = std::max(highest, next->ratio);
    }
    tuner::Rule rule = sweep.ruleOfArm.at(win->arm);
    rule.collective = target.collective;
    rule.minBytes = first == 0 ? sizes[0] : lastByteOf(first - 1) + 1;
    rule.maxBytes = lastByteOf(end - 1);
    rule.nodes = target.nodes;
    rule.ranks = target.ranks;
    const std::string range = end - first > 1 ? fmt::format(" to {:.2f}", highest) : "";
    fit.ruleFile +=
        fmt::format("# {:.2f}{} of the baseline's time\n{}\n", lowest, range, tuner::ruleText(rule));
    ++fit.rules;
  }
}

}  // namespace

Fit fitRules(const ab::Sources& sources) {
  Fit fit{"# Made by braid tuner fit " BRAID_VERSION
          ". Sizes without a rule had no win above the noise.\n# " +
          tuner::ruleHeader() + "\n"};
  std::set<Target> fitted;
  for (ab::Experiment& experiment : experimentsIn(sources)) {
    if (experiment.measure.kind() != ab::Measure::Kind::kTables) {
      throw std::runtime_error(
          "this experiment has one figure a run, and rules need a time for each size; sweep nccl-tests "
          "instead");
    }
    putBaselineFirst(experiment.arms);
    ab::prepare(experiment, sources);
    for (const auto& [target, sweep] : sweepsOf(experiment)) {
      if (!fitted.insert(target).second) {
        throw std::runtime_error(fmt::format("two sweeps cover {} on {}; give one of them",
                                             nameOf(target.collective),
                                             results::shapeText(target.nodes, target.ranks)));
      }
      addRules(target, sweep, fit);
    }
    fit.notes.insert(fit.notes.end(), experiment.notes.begin(), experiment.notes.end());
  }
  if (fitted.empty()) {
    std::string why = "no arm of this sweep can become a rule";
    for (const std::string& note : fit.notes) why += "\n  " + note;
    throw std::runtime_error(why);
  }
  return fit;
}

}  // namespace braid::tools
