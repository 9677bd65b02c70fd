#include "tools/ab/rounds.h"

#include <fmt/core.h>

#include "plugin/base/util/text.h"
#include "tools/ab/folder.h"
#include "tools/ab/run_process.h"
#include "tools/ab/vetting.h"
#include "tools/common/own_process.h"
#include "tools/common/terminal.h"
#include "tools/common/whole_file.h"
#include "tools/results/lines.h"

namespace braid::ab {
namespace {

// MPICH's and Intel's launchers have the same names, hand on every variable, and know no -x.
bool isOpenMpi(const std::string& program, const std::string& folder,
               const tools::Interruption& interruption) {
  if (!mayBeOpenMpi(program)) return false;
  constexpr int kSeconds = 30;
  const std::string file = folder + "/launcher.txt";
  runProcess({{program, "--version"}, tools::ownEnvironment()}, file, kSeconds, interruption);
  const std::string version = readSmallFile(file);
  return results::after(version, "Open MPI") || results::after(version, "open-mpi.org");
}

std::string lastLines(const results::Log& log) {
  if (!log.firstFailure.empty()) return "\n  " + log.firstFailure;
  constexpr size_t kLines = 5, kWidth = 200;
  std::vector<std::string> last;
  results::forEachLine(tools::readWholeFile(log.file, SIZE_MAX), [&](size_t, std::string_view line) {
    if (results::after(line, "NCCL INFO ")) return;
    if (last.size() == kLines) last.erase(last.begin());
    last.push_back("\n  " + std::string(line.substr(0, kWidth)));
  });
  return join(last, "");
}

class Rounds {
 public:
  Rounds(Experiment& experiment, const RoundOptions& options, const tools::Interruption& interruption)
      : experiment_(experiment),
        options_(options),
        interruption_(interruption),
        openMpi_(isOpenMpi(experiment.command.front(), options.folder, interruption)) {}

  // Each round starts with the next arm, so that drift and the order fall on all alike.
  bool run(size_t round) {
    std::vector<Arm>& arms = experiment_.arms;
    std::vector<Outcome> outcomes(arms.size());
    for (size_t turn = 0; turn < arms.size(); ++turn) {
      const size_t arm = (round + turn) % arms.size();
      if (!runArm(arm, round, outcomes[arm])) return false;
    }
    for (size_t arm = 0; arm < arms.size(); ++arm) {
      arms[arm].logs.push_back(std::move(outcomes[arm].log));
      arms[arm].seconds.push_back(outcomes[arm].seconds);
    }
    return true;
  }

 private:
  struct Outcome {
    results::Log log;
    double seconds = 0;
  };

  // The first run shows what kind of program it is.
  void chooseMeasure(const results::Log& log) {
    if (experiment_.measure.metric || !log.tables.empty() || !log.firstFailure.empty()) return;
    experiment_.measure.wallTime = true;
  }

  bool runArm(size_t index, size_t round, Outcome& outcome) {
    const Arm& arm = experiment_.arms[index];
    const std::string file = logPath(options_.folder, experiment_, index, round);
    const Ending ending = runProcess(launchOf(experiment_.command, arm, tools::ownEnvironment(), openMpi_),
                                     file, options_.timeoutSeconds, interruption_);
    const std::string run =
        fmt::format("round {} of {}, '{}'", round + 1, experiment_.plannedRounds, arm.name);
    if (ending.interrupted) {
      experiment_.stopped = run + " " + ending.failure;
      return false;
    }
    outcome = {experiment_.measure.read(file), ending.seconds};
    const results::Log& log = outcome.log;
    if (!ending.failure.empty()) {
      refuseWrongResults(log);
      experiment_.stopped = fmt::format("{} {}; see {}{}", run, ending.failure, file, lastLines(log));
      return false;
    }
    if (round == 0 && index == 0) chooseMeasure(log);
    vet(experiment_, arm, log, options_.unchecked);
    tools::printMessage(
        fmt::format("{}: {:.1f} s{}", run, ending.seconds,
                    experiment_.measure.metric ? fmt::format(", figure {:g}", log.reading.value) : ""));
    // Early, so that the user need not wait for a doubtful result.
    while (notesSaid_ < experiment_.notes.size()) {
      tools::printMessage(fmt::format("Note: {}", experiment_.notes[notesSaid_++]));
    }
    return true;
  }

  Experiment& experiment_;
  const RoundOptions& options_;
  const tools::Interruption& interruption_;
  const bool openMpi_;
  size_t notesSaid_ = 0;
};

}  // namespace

void runRounds(Experiment& experiment, const RoundOptions& options, const tools::Interruption& interruption) {
  Rounds rounds(experiment, options, interruption);
  try {
    for (int round = 0; round < experiment.plannedRounds && rounds.run(round); ++round) {
      saveManifest(options.folder, experiment);
    }
  } catch (const std::runtime_error& error) {
    experiment.stopped = error.what();
    saveManifest(options.folder, experiment);
    throw;
  }
  saveManifest(options.folder, experiment);
}

}  // namespace braid::ab
