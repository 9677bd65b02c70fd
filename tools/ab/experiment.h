// Arms, and the logs of their runs.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/results/log.h"

namespace braid::ab {

using Variables = std::map<std::string, std::string>;  // An empty value stands for unset.

constexpr size_t kMaxArms = 64;
constexpr int kMaxRounds = 1000;

struct Arm {
  std::string name;
  Variables variables;
  std::vector<results::Log> logs;
  std::vector<double> seconds;  // That each run took, if braid ab made it.
};

// What a run is judged by.
struct Measure {
  enum class Kind { kTables, kMetric, kWallTime };

  Kind kind() const { return metric ? Kind::kMetric : wallTime ? Kind::kWallTime : Kind::kTables; }
  results::Log read(const std::string& file) const {
    return results::readLog(file, metric ? &*metric : nullptr);
  }

  std::optional<results::Metric> metric;
  bool higherIsBetter = false;  // Of the metric.
  bool wallTime = false;        // The command prints no table.
};

// As typed. What is given replaces what a folder has stored.
struct MetricOptions {
  std::optional<std::string> pattern;
  std::optional<size_t> skip;
  bool higherIsBetter = false;
};

// Throws std::invalid_argument.
void applyMetric(const MetricOptions& options, Measure& measure);

struct Experiment {
  std::vector<Arm> arms;             // The first is the baseline.
  std::vector<std::string> command;  // Empty for logs that were made elsewhere.
  int plannedRounds = 0;
  std::string stopped;  // Why fewer were run.
  std::vector<std::string> notes;
  Measure measure;

  // Then log N of every arm is from round N.
  bool interleaved() const { return !command.empty(); }
  void note(const std::string& text);
};

// Reads "[NAME:] [VARIABLE=VALUE]...". Throws std::invalid_argument.
Arm parseArm(std::string_view text);

// Puts the arms "stock" and "braid" first. The others then start from Braid's variables.
void addStockArms(std::vector<Arm>& arms, const Variables& inherited);

// Names the nameless after their variables, and makes all names differ.
void nameArms(std::vector<Arm>& arms);

// Such as "NCCL_ALGO=Ring NCCL_PROTO=LL", without those that are unset.
std::string variablesText(const Variables& variables);
// As a shell would read it back.
std::string commandText(const std::vector<std::string>& words);

}  // namespace braid::ab
