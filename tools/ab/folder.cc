#include "tools/ab/folder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/ab/vetting.h"
#include "tools/common/whole_file.h"
#include "tools/results/lines.h"

namespace braid::ab {
namespace {

constexpr int kManifestVersion = 1;
constexpr size_t kLargestManifest = 16 << 20;

// Gives the number of finished rounds.
size_t readManifest(const std::string& file, Experiment& experiment) {
  const auto damaged = [&](std::string_view why) {
    return std::runtime_error(fmt::format("{} {}; name each arm's files with --logs instead", file, why));
  };
  try {
    const auto manifest = nlohmann::json::parse(tools::readWholeFile(file, kLargestManifest));
    if (manifest.at("version") != kManifestVersion) throw damaged("is from another version of Braid");
    manifest.at("command").get_to(experiment.command);
    manifest.at("planned_rounds").get_to(experiment.plannedRounds);
    manifest.at("stopped").get_to(experiment.stopped);
    for (const auto& arm : manifest.at("arms")) {
      experiment.arms.push_back({arm.at("name").get<std::string>(),
                                 arm.at("variables").get<Variables>(),
                                 {},
                                 arm.value("seconds", std::vector<double>())});
    }
    Measure& measure = experiment.measure;
    measure.wallTime = manifest.value("wall_time", false);
    if (manifest.contains("metric")) {
      const auto& metric = manifest.at("metric");
      measure.metric.emplace(metric.at("pattern"), metric.at("skip"));
      measure.higherIsBetter = metric.at("higher_is_better");
    }
    const int rounds = manifest.at("finished_rounds");
    if (experiment.arms.size() < 2 || experiment.arms.size() > kMaxArms || rounds < 0 ||
        rounds > kMaxRounds) {
      throw damaged("has an impossible number of arms or rounds");
    }
    for (const Arm& arm : experiment.arms) {
      const auto isTime = [](double seconds) { return seconds > 0; };
      if (measure.wallTime &&
          (std::ssize(arm.seconds) != rounds || !std::ranges::all_of(arm.seconds, isTime)))
        throw damaged("lacks the time of a run");
    }
    return rounds;
  } catch (const nlohmann::json::exception& error) {
    throw damaged(fmt::format("is damaged ({})", error.what()));
  }
}

}  // namespace

std::string logPath(const std::string& folder, const Experiment& experiment, size_t arm, size_t round) {
  std::string name;
  for (const char letter : experiment.arms[arm].name) {
    if (results::isLetter(letter) || results::isDigit(letter))
      name += letter;
    else if (letter > 0 && letter < 127 && !name.ends_with('_'))
      name += '_';
  }
  constexpr size_t kLongestName = 40;
  return fmt::format("{}/{}-{}.{:02}.log", folder, arm + 1, name.substr(0, kLongestName), round + 1);
}

void saveManifest(const std::string& folder, const Experiment& experiment) {
  nlohmann::json manifest{{"version", kManifestVersion},
                          {"command", experiment.command},
                          {"planned_rounds", experiment.plannedRounds},
                          {"finished_rounds", experiment.arms.front().logs.size()},
                          {"stopped", experiment.stopped},
                          {"wall_time", experiment.measure.wallTime}};
  if (const auto& metric = experiment.measure.metric) {
    manifest["metric"] = {{"pattern", metric->pattern()},
                          {"skip", metric->skip()},
                          {"higher_is_better", experiment.measure.higherIsBetter}};
  }
  for (const Arm& arm : experiment.arms)
    manifest["arms"].push_back({{"name", arm.name}, {"variables", arm.variables}, {"seconds", arm.seconds}});
  tools::replaceFile(folder + "/" + kManifestName,
                     manifest.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

Experiment loadFolder(const std::string& folder, const MetricOptions& options) {
  Experiment experiment;
  const size_t rounds = readManifest(folder + "/" + kManifestName, experiment);
  applyMetric(options, experiment.measure);
  for (size_t arm = 0; arm < experiment.arms.size(); ++arm) {
    for (size_t round = 0; round < rounds; ++round) {
      experiment.arms[arm].logs.push_back(experiment.measure.read(logPath(folder, experiment, arm, round)));
    }
    const std::string unfinished = logPath(folder, experiment, arm, rounds);
    if (access(unfinished.c_str(), R_OK) == 0) refuseWrongResults(results::readLog(unfinished));
  }
  if (rounds == 0)
    throw std::runtime_error(fmt::format("no round in {} was finished: {}", folder, experiment.stopped));
  return experiment;
}

}  // namespace braid::ab
