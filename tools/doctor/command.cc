#include "tools/doctor/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "tools/bench/options.h"
#include "tools/bench/rendezvous.h"
#include "tools/common/terminal.h"
#include "tools/doctor/examination.h"
#include "tools/doctor/report.h"
#include "tools/doctor/settings_list.h"
#include "tools/doctor/two_hosts.h"

namespace braid::doctor {
namespace {

constexpr const char* kCommand = "braid doctor";
constexpr const char* kTwoHostsGroup = "Between two hosts";
constexpr double kDay = 86400;

struct Options {
  Subject subject;
  RailCheck check;
  bool env = false;
  bool settings = false;
  bool json = false;
  bool strict = false;
  std::optional<bench::Endpoint> listen;
  std::optional<bench::Endpoint> connect;
  double waitSeconds = 600;
};

CLI::Option* addAmount(CLI::App& command, const char* name, double& value, double maximum, const char* help) {
  return command.add_option(name, value, help)->check(bench::amountUpTo(maximum, "a number"));
}

void declareOptions(CLI::App& command, Options& options) {
  command.add_flag("--json", options.json, "Print the report as JSON");
  command.add_flag("--strict", options.strict, "Exit with 1 on warnings too");
  command.add_option("--nccl", options.subject.nccl, "The job's libnccl, or its folder")->type_name("PATH");
  command.add_option("--plugin", options.subject.plugin, "Braid's library, or its folder")->type_name("PATH");
  addAmount(command, "--timeout", options.subject.timeoutSeconds, kDay,
            "Seconds allowed for a step, a rail or the other host")
      ->capture_default_str();

  CLI::Option* listen = bench::addEndpoint(command, "--listen", options.listen, false,
                                           "Wait for the other host, then check every rail");
  CLI::Option* connect = bench::addEndpoint(command, "--connect", options.connect, true,
                                            "Check every rail to a host that listens");
  for (CLI::Option* option : {listen, connect->excludes(listen),
                              addAmount(command, "--wait", options.waitSeconds, kDay, "Seconds to listen")
                                  ->needs(listen)
                                  ->capture_default_str(),
                              addAmount(command, "--seconds", options.check.seconds, bench::kMaxSeconds,
                                        "Length of each measurement")
                                  ->needs(connect)
                                  ->capture_default_str(),
                              addAmount(command, "--min-gbps", options.check.minGbps, 1e6,
                                        "Call a rail slow under this many Gb/s")}) {
    option->group(kTwoHostsGroup);
  }
  command.add_flag("--env", options.env, "Only print the shell lines that make NCCL load this Braid")
      ->excludes("--json", "--strict", "--listen", "--connect");
  command
      .add_flag("--settings", options.settings, "Only print every variable that Braid reads, and its meaning")
      ->excludes("--json", "--strict", "--listen", "--connect", "--env");
  command.footer(
      "Exit status: 0 no error found, 1 an error (with --strict, a warning), 2 a wrong command line.");
}

// A peer that is lost costs the rest of the rails, and not the report.
void meetOtherHost(Options& options, Checkup& checkup) {
  options.check.timeoutSeconds = options.subject.timeoutSeconds;
  try {
    bench::Channel peer =
        options.connect
            ? bench::reachListener(*options.connect, options.check.timeoutSeconds, kCommand)
            : bench::awaitLeader(options.listen.value_or(bench::Endpoint()), options.waitSeconds, kCommand);
    checkRails(options.check, options.connect.has_value(), peer, checkup);
  } catch (const std::runtime_error& error) {
    checkup.relay(Severity::kError, "peer-lost", error.what(),
                  "see the other host's output, and run both again");
  }
}

void runDoctor(Options& options) {
  const bool hasPeer = options.listen || options.connect;
  if (options.check.minGbps > 0 && !hasPeer)
    throw CLI::ValidationError("--min-gbps", "needs --listen or --connect");
  if (options.settings) return tools::printWhole(listSettings());
  if (options.env) return tools::printWhole(environmentFor(options.subject));

  Checkup checkup = examineThisHost(options.subject);
  if (hasPeer) meetOtherHost(options, checkup);
  tools::printWhole(options.json ? formatJson(checkup) : formatText(checkup));
  if (checkup.count(Severity::kError) > 0 || (options.strict && checkup.count(Severity::kWarning) > 0))
    throw std::runtime_error("this host is not ready: " + formatTally(checkup));
}

}  // namespace
}  // namespace braid::doctor

void braid::tools::addDoctorCommand(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("doctor", "Show what Braid would do on this host, and what is in its way");
  const auto options = std::make_shared<doctor::Options>();
  doctor::declareOptions(*command, *options);
  command->callback([options] { doctor::runDoctor(*options); });
}
