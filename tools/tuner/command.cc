#include "tools/tuner/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/common/command_options.h"
#include "tools/common/terminal.h"
#include "tools/results/output.h"
#include "tools/tuner/check.h"
#include "tools/tuner/explain.h"
#include "tools/tuner/fit.h"
#include "tools/tuner/profiles.h"
#include "tools/tuner/validate.h"

namespace braid::tools {
namespace {

void addCheck(CLI::App& tuner) {
  CLI::App* command = tuner.add_subcommand("check", "Read a rule file or a profile as the plugin would");
  const auto path = std::make_shared<std::string>();
  command->add_option("FILE", *path, "The rule file or profile to check")->required()->type_name("");
  const auto print = std::make_shared<bool>();
  command->add_flag("--print", *print, "Also print what was read, in clean form");
  command->footer("Examples:\n  braid tuner check rules.csv\n  braid tuner check --print mine.profile");
  command->callback([path, print] { printWhole(checkTunerFile(*path, *print)); });
}

void addProfiles(CLI::App& tuner) {
  CLI::App* command = tuner.add_subcommand("profiles", "List the built-in profiles, or print one as a file");
  const auto name = std::make_shared<std::string>();
  const CLI::Option* named =
      command->add_option("NAME", *name, "An instance type, or a profile's path")->type_name("");
  command->footer(
      "Examples:\n  braid tuner profiles\n  braid tuner profiles ebmgn7ex.32xlarge > mine.profile");
  command->callback(
      [name, named] { printWhole(named->count() > 0 ? showProfile(*name) : listProfiles("/sys")); });
}

// The five that a tuner is asked about, under the names of braid try.
template <class Collective>
Choices<Collective> tunedCollectives() {
  return withAll<Collective>({{"all-reduce", {Collective::kAllReduce}},
                              {"all-gather", {Collective::kAllGather}},
                              {"reduce-scatter", {Collective::kReduceScatter}},
                              {"broadcast", {Collective::kBroadcast}},
                              {"reduce", {Collective::kReduce}}});
}

// `sweep` has collectives, minBytes, maxBytes and factor.
template <class Sweep>
void addSweep(CLI::App& command, Sweep& sweep, size_t maxBytes) {
  addChoices(command, "collectives", "The collectives to look at (default all-reduce)",
             tunedCollectives<typename decltype(sweep.collectives)::value_type>(),
             [&](const auto& chosen) { sweep.collectives = chosen; });
  addSize(command, "-b,--min-bytes", sweep.minBytes, "Smallest message, such as 64K", maxBytes);
  addSize(command, "-e,--max-bytes", sweep.maxBytes, "Largest message", maxBytes);
  addNumber(command, "-f,--factor", sweep.factor, 2, 1 << 20, "Multiply each size by this to get the next");
  command.parse_complete_callback([&] {
    if (command.count("-b") == 0) sweep.minBytes = std::min(sweep.minBytes, sweep.maxBytes);
    if (command.count("-e") == 0) sweep.maxBytes = std::max(sweep.minBytes, sweep.maxBytes);
    if (sweep.minBytes > sweep.maxBytes) throw CLI::ValidationError("--min-bytes is larger than --max-bytes");
  });
}

void addExplain(CLI::App& tuner) {
  CLI::App& command =
      *tuner.add_subcommand("explain", "Show NCCL's choice and Braid's for each size, and why");
  const auto options = std::make_shared<ExplainOptions>();
  command
      .add_option("-i,--instance", options->instance, "An instance type or a profile (default this machine)")
      ->type_name("NAME");
  addNumber(command, "-N,--nodes", options->nodes, 1, 1 << 16, "Nodes in the communicator");
  addNumber(command, "-g,--gpus", options->gpus, 1, 1 << 10, "The communicator's GPUs on each node")
      ->default_str("all");
  addSweep(command, *options, size_t{1} << 40);
  command.add_option("--rules", options->rules, "Apply the rules in this file too")->type_name("FILE");
  command.add_flag_function(
      "--ll128,!--no-ll128", [options](int64_t count) { options->ll128 = count > 0; },
      "Whether NCCL allows LL128 (default: with NVLink and RoCE or InfiniBand)");
  command.footer("Examples:\n  braid tuner explain -i ecs.gn7i-c32g1.8xlarge -N 8");
  command.callback([options] { printWhole(explain(*options)); });
}

Shape parseShape(const std::string& word) {
  Shape shape{};
  char extra = 0;
  if (std::sscanf(word.c_str(), "%2d%*1[xX]%2d%c", &shape.nodes, &shape.gpus, &extra) != 2 ||
      shape.nodes < 2 || shape.gpus < 1 || shape.gpus > 8 || shape.nodes * shape.gpus > rig::kMaxRanks) {
    throw CLI::ValidationError(
        "--shapes",
        fmt::format("'{}' is not NODESxGPUS with 2 nodes or more, 1 to 8 GPUs and at most {} ranks", word,
                    rig::kMaxRanks));
  }
  return shape;
}

void addValidate(CLI::App& tuner) {
  CLI::App& command =
      *tuner.add_subcommand("validate", "Time the tuner's choices on an emulated network, with no GPU");
  const auto options = std::make_shared<ValidateOptions>();
  rig::Options& run = options->run;
  run.link = {.delayMicroseconds = 3000, .megabits = 330};
  run.iterations = 4;
  run.roundBytes = size_t{512} << 10;
  run.warmUps = 0;
  run.rounds = 3;
  addNumber(command, "--delay-us", run.link.delayMicroseconds, 100, 100'000,
            "Delay between nodes, one way, in microseconds");
  addNumber(command, "--rate-mbit", run.link.megabits, 10, 100'000,
            "Limit each node to this many Mbit/s each way");
  const auto parseShapes = [options](const std::vector<std::string>& words) {
    options->shapes.clear();
    for (const std::string& word : words) options->shapes.push_back(parseShape(word));
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--shapes", parseShapes,
          "The clusters to emulate, as nodes x GPUs on each (default 2x1,4x1,8x1,4x2)")
      ->type_name("NODESxGPUS")
      ->delimiter(',')
      ->allow_extra_args(false);
  addSweep(command, run, size_t{64} << 20);
  addNumber(
      command, "--rounds", run.rounds, 1, 1000,
      "Time each size this often and take the median; short rounds run more often, and very long ones once");
  command.add_flag("--every-arm", options->everyArm,
                   "Print the time of each algorithm and protocol beside the model's estimate");
  command.add_option("--nccl", run.nccl, "The libnccl.so.2 to run, or its folder")->type_name("PATH");
  command.add_option("--plugin", run.plugin, "Braid's library, or its folder")->type_name("PATH");
  command.footer(
      "Examples:\n  braid tuner validate --shapes 2x1 -e 1M\n"
      "  braid tuner validate all   # takes some minutes");
  command.callback([options] {
    if (options->run.minBytes < 1024) throw CLI::ValidationError("--min-bytes", "sizes start at 1 KiB");
    validateTuner(*options);
  });
}

void addFit(CLI::App& tuner) {
  CLI::App* command = tuner.add_subcommand("fit", "Turn the clear wins in a braid ab comparison into rules");
  const auto sources = std::make_shared<ab::Sources>();
  command->add_option("SWEEP", sources->paths, "Folders that braid ab made, or logs")->type_name("");
  ab::addSourceOptions(*command, *sources);
  command->footer("Examples:\n  braid tuner fit braid-ab-20260102-030405 > rules.csv");
  command->callback([sources] {
    try {
      const Fit fit = fitRules(*sources);
      printWhole(fit.ruleFile);
      for (const std::string& note : fit.notes) printMessage(fmt::format("Note: {}", note));
      printMessage(fmt::format("{}{}", results::counted(fit.rules, "rule"),
                               fit.rules == 0 ? ": no win was above the noise" : ""));
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(error.what());
    }
  });
}

}  // namespace

void addTunerCommand(CLI::App& app) {
  CLI::App* tuner = app.add_subcommand("tuner", "Work with the tuner's rules and profiles");
  tuner->require_subcommand(1);
  addCheck(*tuner);
  addProfiles(*tuner);
  addFit(*tuner);
  addExplain(*tuner);
  addValidate(*tuner);
  // After the subcommands, which would inherit it.
  tuner->footer(
      "Examples:\n  braid tuner explain -i ecs.gn7i-c32g1.8xlarge -N 8\n  braid tuner check rules.csv");
}

}  // namespace braid::tools
