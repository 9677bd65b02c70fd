#include "tools/ab/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>

#include "tools/ab/launch.h"
#include "tools/ab/report.h"
#include "tools/ab/rounds.h"
#include "tools/ab/sources.h"
#include "tools/common/own_process.h"
#include "tools/common/terminal.h"
#include "tools/common/whole_file.h"

namespace braid::ab {
namespace {

namespace fs = std::filesystem;

struct Options {
  Sources sources;
  RoundOptions running;
  std::vector<std::string> command;
  int rounds = 10;
  std::string page;
  bool csv = false;
  bool json = false;
};

void refuseForeignPage(const std::string& page) {
  if (page.empty() || !fs::exists(page)) return;
  std::string start(256, '\0');
  if (fs::is_regular_file(page)) std::ifstream(page).read(start.data(), std::ssize(start));
  if (start.find(kPageMark) == std::string::npos && !(fs::is_regular_file(page) && fs::is_empty(page))) {
    throw std::runtime_error(page + " exists and is no page of braid ab; choose another --html");
  }
}

std::string makeFolder(std::string folder) {
  if (folder.empty()) {
    char stamp[32];
    const time_t now = std::time(nullptr);
    std::strftime(stamp, sizeof stamp, "braid-ab-%Y%m%d-%H%M%S", std::localtime(&now));
    folder = stamp;
    for (int copy = 2; fs::exists(folder); ++copy) folder = fmt::format("{}-{}", stamp, copy);
  }
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw std::runtime_error(fmt::format(
        "{0} is in use, and nothing is resumed or overwritten; choose another --out{1}", folder,
        isExperimentFolder(folder) ? ", or read it with: braid ab " + commandText({folder}) : ""));
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot make " + folder);
  return folder;
}

void report(Experiment& experiment, const Options& options) {
  prepare(experiment, options.sources);
  const Comparison comparison = compare(experiment);
  const auto format = options.csv ? csvOf : options.json ? jsonOf : textOf;
  // The page first, since whoever reads the output may be gone.
  if (!options.page.empty()) tools::replaceFile(options.page, pageOf(experiment, comparison));
  tools::printWhole(format(experiment, comparison));
  if (options.csv) {
    for (const std::string& note : experiment.notes) tools::printMessage(fmt::format("Note: {}", note));
  }
  tools::printMessage(options.page.empty() ? "--html FILE makes a page of this"
                                           : "The page is " + options.page);
}

void runAndReport(Options options) {
  Experiment experiment{parseArms(options.sources), options.command, options.rounds};
  if (experiment.arms.size() < 2) {
    throw std::invalid_argument(
        "give --stock, or two arms or more, such as --arm NCCL_BRAID_TUNER=off --arm NCCL_BRAID_TUNER=model");
  }
  if (!options.sources.logs.empty()) throw std::invalid_argument("give a command or saved logs, not both");
  applyMetric(options.sources.metric, experiment.measure);
  nameArms(experiment.arms);
  completeArms(experiment.arms, tools::ownEnvironment());
  refuseOverrides(experiment.command, experiment.arms);

  RoundOptions& running = options.running;
  running.unchecked = options.sources.unchecked;
  running.folder = makeFolder(running.folder);
  if (options.page.empty()) options.page = (fs::path(running.folder) / "report.html").string();
  if (const fs::path parent = fs::absolute(options.page).parent_path(); access(parent.c_str(), W_OK) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + options.page);
  }
  tools::printMessage(fmt::format("The logs go to {}", running.folder));
  const tools::Interruption interruption;
  runRounds(experiment, running, interruption);
  if (!experiment.arms.front().logs.empty()) report(experiment, options);
  if (!experiment.stopped.empty()) throw std::runtime_error(experiment.stopped);
}

void runCommand(const CLI::App& command, const Options& options) {
  refuseForeignPage(options.page);
  if (!options.command.empty()) return runAndReport(options);
  for (const char* name : {"--rounds", "--out", "--timeout"}) {
    if (command.count(name) > 0)
      throw std::invalid_argument(fmt::format("{} needs a command after --", name));
  }
  Experiment experiment = loadExperiment(options.sources);
  report(experiment, options);
}

void addProgramOptions(CLI::App& command, Sources& sources) {
  command.add_flag("--stock", sources.stock,
                   "Compare Braid with stock NCCL; each --arm is compared too, on Braid");
  command
      .add_option_function<std::string>(
          "--metric", [&sources](const std::string& text) { sources.metric.pattern = text; },
          "Take a figure from any program's output; put parentheses around the number")
      ->type_name("REGEX");
  command
      .add_option_function<int>(
          "--skip", [&sources](int count) { sources.metric.skip = count; },
          "Leave out this many of a run's first matches, as warm-up")
      ->check(CLI::Range(0, 1'000'000'000));
  command.add_flag("--higher-is-better", sources.metric.higherIsBetter,
                   "The figure is a rate, such as tokens a second");
}

}  // namespace

void addSourceOptions(CLI::App& command, Sources& sources) {
  command
      .add_option("--arm", sources.arms,
                  "One set of variables to compare, such as 'tree: NCCL_ALGO=Tree'; the name is optional. "
                  "Give it once for each set, the baseline first")
      ->type_name("ARM")
      ->allow_extra_args(false);
  command.add_option("--logs", sources.logs, "The saved logs of one arm; give it once for each arm")
      ->type_name("LOG");
  command
      .add_option("--collective", sources.collective,
                  "The collective of old logs that name none, such as all_reduce")
      ->type_name("NAME");
  command.add_flag("--unchecked", sources.unchecked,
                   "Only warn if a log shows other variables than its arm has");
}

}  // namespace braid::ab

namespace braid::tools {

void addAbCommand(CLI::App& app, std::span<char*> words) {
  const auto options = std::make_shared<ab::Options>();
  const auto mark = std::ranges::find(words, std::string_view("--"));
  if (mark != words.end()) options->command.assign(mark + 1, words.end());

  CLI::App& command =
      *app.add_subcommand("ab", "Compare sets of variables by running a command, or from saved logs");
  command
      .add_option("SOURCE", options->sources.paths,
                  "The command to run, after --; or a folder that braid ab made; or a saved log or folder "
                  "for each arm")
      ->type_name("");
  ab::addProgramOptions(command, options->sources);
  ab::addSourceOptions(command, options->sources);
  command.add_option("--rounds", options->rounds, "Runs of each arm")
      ->check(CLI::Range(2, ab::kMaxRounds))
      ->capture_default_str();
  command.add_option("--timeout", options->running.timeoutSeconds, "Seconds that a run may take")
      ->check(CLI::Range(1, 1'000'000));
  command.add_option("-o,--out", options->running.folder, "A new folder for the logs and the page")
      ->type_name("DIR");
  command.add_option("--html", options->page, "Write the report as a web page to this file")
      ->type_name("FILE");
  CLI::Option* csv = command.add_flag("--csv", options->csv, "Print CSV");
  command.add_flag("--json", options->json, "Print JSON")->excludes(csv);
  command.footer(
      "Examples:\n  braid ab --stock --metric 'step_time=([0-9.]+)' --skip 10 -- \\\n"
      "    srun python train.py\n"
      "  braid ab --arm NCCL_BRAID_TUNER=off --arm NCCL_BRAID_TUNER=model -- \\\n"
      "    srun all_reduce_perf -b 1K -e 1G -f 4\n"
      "  braid ab before.log after.log --html page.html");

  command.callback([options, &command] {
    try {
      if (!options->command.empty() && !options->sources.paths.empty() &&
          options->sources.paths.front() != options->command.front()) {
        throw std::invalid_argument(fmt::format(
            "'{}' belongs to no option; put each arm in one pair of quotes", options->sources.paths.front()));
      }
      ab::runCommand(command, *options);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(error.what());
    }
  });
}

}  // namespace braid::tools
