#include "tools/ab/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "plugin/base/util/text.h"
#include "tools/ab/folder.h"
#include "tools/ab/vetting.h"
#include "tools/common/file_kind.h"
#include "tools/common/own_process.h"

namespace braid::ab {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> filesIn(const std::string& folder) {
  std::vector<std::string> files;
  for (const std::string& name : entriesOf(folder)) {
    const fs::path file = fs::path(folder) / name;
    if (!name.starts_with('.') && fs::is_regular_file(file)) files.push_back(file);
  }
  return files;
}

// What the files' names have in common.
std::string nameAfter(const std::vector<std::string>& paths) {
  std::string name = paths.front();
  for (const std::string& path : paths) name.erase(std::ranges::mismatch(name, path).in1, name.end());
  name.erase(name.find_last_not_of(paths.size() > 1 ? "/._-0" : "/") + 1);
  return fs::path(name).filename();
}

// Scripts and notes lie beside logs.
bool isOfRun(const results::Log& log, const Measure& measure) {
  if (measure.metric) return log.reading.matches > 0 && log.kind != tools::kScript;
  return !log.tables.empty() || !log.firstFailure.empty() || log.kind == tools::kNcclTestsJson;
}

void dropJsonCopies(std::vector<results::Log>& logs) {
  std::set<std::string> copies;
  for (const results::Log& log : logs) copies.insert(log.jsonCopies.begin(), log.jsonCopies.end());
  std::erase_if(logs, [&](const results::Log& log) {
    return log.kind == tools::kNcclTestsJson && copies.contains(fs::path(log.file).filename());
  });
}

// One run that counts twice would pass for a lack of noise.
void refuseRepeatedFiles(const std::vector<results::Log>& logs) {
  std::set<fs::path> seen;
  for (const results::Log& log : logs) {
    std::error_code error;
    const fs::path file = fs::canonical(log.file, error);
    if (!error && !seen.insert(file).second) {
      throw std::invalid_argument(fmt::format("{} is given twice; give each run once", log.file));
    }
  }
}

}  // namespace

bool isExperimentFolder(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::path(path) / kManifestName, ignored);
}

std::vector<results::Log> readLogs(const std::vector<std::string>& paths, const Measure& measure) {
  std::vector<results::Log> logs;
  for (const std::string& path : paths) {
    if (isExperimentFolder(path)) {
      throw std::invalid_argument(path + " holds several arms; give it alone, or name one arm's files in it");
    }
    if (std::error_code ignored; !fs::is_directory(path, ignored)) {
      logs.push_back(measure.read(path));
      continue;
    }
    const size_t before = logs.size();
    for (const std::string& file : filesIn(path)) {
      results::Log log = measure.read(file);
      if (isOfRun(log, measure)) logs.push_back(std::move(log));
    }
    if (logs.size() > before) continue;
    throw std::runtime_error(
        path + (measure.metric
                    ? " has no file that matches --metric; fit the pattern to a line of the logs"
                    : " has no logs of nccl-tests or braid try; for other programs, give --metric"));
  }
  refuseRepeatedFiles(logs);
  dropJsonCopies(logs);
  return logs;
}

std::vector<Arm> parseArms(const Sources& sources) {
  if (std::max({sources.arms.size() + (sources.stock ? 2 : 0), sources.logs.size()}) > kMaxArms) {
    throw std::invalid_argument(fmt::format("at most {} arms can be compared", kMaxArms));
  }
  std::vector<Arm> arms(sources.arms.size());
  std::ranges::transform(sources.arms, arms.begin(), parseArm);
  if (sources.stock) addStockArms(arms, tools::ownEnvironment());
  return arms;
}

Experiment loadExperiment(const Sources& sources) {
  if (sources.paths.size() == 1 && sources.arms.empty() && sources.logs.empty() &&
      isExperimentFolder(sources.paths[0])) {
    return loadFolder(sources.paths[0], sources.metric);
  }
  std::vector<std::vector<std::string>> lists = sources.logs;
  if (!lists.empty() && !sources.paths.empty())
    throw std::invalid_argument("give every arm's logs with --logs, or none");
  for (const std::string& path : sources.paths) lists.push_back({path});
  Experiment experiment{parseArms(sources)};
  const bool hasArms = !experiment.arms.empty();
  applyMetric(sources.metric, experiment.measure);
  if (lists.size() < 2 || lists.size() > kMaxArms || (hasArms && experiment.arms.size() != lists.size())) {
    throw std::invalid_argument(
        fmt::format("give a command after --, a folder that braid ab made, or a file, folder or --logs for "
                    "each of 2 to {} arms",
                    kMaxArms));
  }
  experiment.arms.resize(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    Arm& arm = experiment.arms[i];
    arm.logs = readLogs(lists[i], experiment.measure);
    if (!hasArms) arm.name = nameAfter(lists[i]);
  }
  nameArms(experiment.arms);
  return experiment;
}

void prepare(Experiment& experiment, const Sources& sources) {
  std::string collective = sources.collective.substr(0, sources.collective.find("_perf"));
  std::ranges::replace(collective, '-', '_');
  for (Arm& arm : experiment.arms) {
    for (results::Log& log : arm.logs) {
      for (results::Table& table : log.tables) {
        if (table.collective.empty()) table.collective = collective;
      }
    }
  }
  experiment.notes.clear();
  const Arm& baseline = experiment.arms.front();
  if (!experiment.interleaved()) {
    experiment.note(
        "these runs may not have been interleaved, so whatever changed between them counts as the arm's "
        "doing");
  } else if (std::ssize(baseline.logs) < experiment.plannedRounds) {
    experiment.note(fmt::format("only {} of {} rounds were finished{}", baseline.logs.size(),
                                experiment.plannedRounds,
                                experiment.stopped.empty() ? "" : ": " + experiment.stopped));
  }
  for (const Arm& arm : experiment.arms) {
    if (experiment.interleaved() && &arm != &baseline && arm.variables == baseline.variables) {
      experiment.note(
          fmt::format("'{}' has the same variables as '{}', so it shows the noise", arm.name, baseline.name));
    }
  }
  vetAll(experiment, sources.unchecked);
}

}  // namespace braid::ab
