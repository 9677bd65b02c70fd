#include "tools/results/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/common/terminal.h"
#include "tools/results/output.h"

namespace braid::tools {
namespace {

struct ResultsOptions {
  std::vector<std::string> files;
  bool csv = false;
  bool json = false;
};

// One bad file does not hide the others' results.
void printResults(const ResultsOptions& options) {
  std::vector<results::Log> logs;
  std::vector<std::string> errors;
  for (const std::string& file : options.files) {
    try {
      results::Log log = results::readLog(file);
      if (!log.hasRows()) throw std::runtime_error(log.whyNoRows());
      for (const std::string& warning : log.warnings)
        printMessage(fmt::format("warning: {}, {}", file, warning));
      const auto saysIt = [&](const std::string& warning) { return warning.ends_with(log.firstFailure); };
      if (!log.firstFailure.empty() && std::ranges::none_of(log.warnings, saysIt))
        printMessage(fmt::format("warning: {}: {}", file, log.firstFailure));
      logs.push_back(std::move(log));
    } catch (const std::runtime_error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!logs.empty()) {
    printWhole(options.csv    ? results::csvOf(logs)
               : options.json ? results::jsonOf(logs)
                              : results::textOf(logs));
  }
  if (errors.empty()) return;
  for (size_t index = 0; index + 1 < errors.size(); ++index) printMessage("braid: " + errors[index]);
  throw std::runtime_error(errors.back());
}

}  // namespace

void addResultsCommand(CLI::App& app) {
  const auto options = std::make_shared<ResultsOptions>();
  CLI::App& command = *app.add_subcommand("results", "Read the output of nccl-tests or braid try");
  command
      .add_option("logs", options->files,
                  "Files with the printed tables, or with nccl-tests' JSON; - is standard input")
      ->type_name("LOG")
      ->required();
  CLI::Option* csv = command.add_flag("--csv", options->csv, "Print CSV, with one row for each size");
  command.add_flag("--json", options->json, "Print JSON")->excludes(csv);
  command.footer(
      "Examples:\n  braid results all_reduce.log\n  braid results --csv all_reduce.log > sizes.csv");
  command.callback([options] { printResults(*options); });
}

}  // namespace braid::tools
