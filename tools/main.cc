// The braid command. Exit status: 0 success, 1 a failed run, 2 a wrong command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "plugin/version/version.h"
#include "tools/ab/command.h"
#include "tools/bench/command.h"
#include "tools/common/plain_help.h"
#include "tools/common/terminal.h"
#include "tools/doctor/command.h"
#include "tools/manual/command.h"
#include "tools/packaging/wheel/preload.h"
#include "tools/reducer/command.h"
#include "tools/report/command.h"
#include "tools/results/command.h"
#include "tools/try/command.h"
#include "tools/tuner/command.h"

int main(int argc, char** argv) {
  try {
    braid::tools::preloadEnvPluginOfWheel();
    CLI::App app{"Braid: a network plugin for NCCL", "braid"};
    app.set_version_flag("--version", std::string("braid ") + braid::kBuildVersion)
        ->description("Print the version and exit");
    app.require_subcommand(0, 1);
    app.failure_message([](const CLI::App* command, const CLI::Error& error) {
      return CLI::FailureMessage::simple(command, {error.get_name(), braid::tools::asText(error.what())});
    });
    braid::tools::addManualCommands(app);
    braid::tools::addTryCommand(app);
    braid::tools::addBenchCommand(app);
    braid::tools::addDoctorCommand(app);
    braid::tools::addTunerCommand(app);
    braid::tools::addResultsCommand(app);
    braid::tools::addAbCommand(app, {argv, argv + argc});
    braid::tools::addReducerCommand(app);
    braid::tools::addReportCommand(app);
    // After the subcommands, which would inherit it.
    app.footer(
        "Examples:\n"
        "  braid doctor           # is this host ready for Braid?\n"
        "  braid try --net both   # run NCCL on Braid and on its own sockets");
    braid::tools::usePlainHelp(app);

    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (!app.get_subcommands().empty()) return 0;
    std::fputs(app.help().c_str(), stderr);
    return 2;
  } catch (const std::exception& error) {
    braid::tools::printMessage(std::string("braid: ") + error.what());
    return 1;
  }
}
