#include "tools/doctor/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "tools/bench/options.h"
#include "tools/bench/rendezvous.h"
#include "tools/common/own_process.h"
#include "tools/common/terminal.h"
#include "tools/doctor/cluster/check.h"
#include "tools/doctor/cluster/report.h"
#include "tools/doctor/examination.h"
#include "tools/doctor/page.h"
#include "tools/doctor/report.h"
#include "tools/doctor/settings_list.h"
#include "tools/doctor/two_hosts.h"

namespace braid::doctor {
namespace {

constexpr const char* kCommand = "braid doctor";
constexpr const char* kHostsGroup = "Between hosts";
constexpr double kDay = 86400;
// A person starts the other of two hosts, and a launcher those of a cluster.
constexpr double kWaitForOtherHost = 600, kWaitForCluster = 60;

struct Options {
  Subject subject;
  RailCheck check;
  bool env = false;
  bool settings = false;
  bool json = false;
  bool strict = false;
  std::optional<bench::Endpoint> listen;
  std::optional<bench::Endpoint> connect;
  bool cluster = false;
  std::string leader;
  int port = 29417;
  std::optional<double> waitSeconds;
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
            "Seconds allowed for a step, a rail (a NIC's port) or the other host")
      ->capture_default_str();

  CLI::Option* listen = bench::addEndpoint(command, "--listen", options.listen, false,
                                           "Wait for the other host, then check every rail");
  CLI::Option* connect = bench::addEndpoint(command, "--connect", options.connect, true,
                                            "Check every rail to a host that listens");
  CLI::Option* cluster = command.add_flag("--cluster", options.cluster,
                                          "Check all nodes; start it on each with srun, mpirun or torchrun");
  for (CLI::Option* option :
       {listen, connect->excludes(listen), cluster->excludes(listen, connect),
        command.add_option("--leader", options.leader, "The host of rank 0, if the launcher does not tell")
            ->type_name("HOST")
            ->needs(cluster),
        command.add_option("--port", options.port, "The port on which rank 0 listens")
            ->check(CLI::Range(1, 65535))
            ->needs(cluster)
            ->capture_default_str(),
        command
            .add_option_function<double>(
                "--wait", [&options](double seconds) { options.waitSeconds = seconds; },
                "Seconds to wait for the others: 600 with --listen, and 60 with --cluster")
            ->check(bench::amountUpTo(kDay, "a number")),
        addAmount(command, "--seconds", options.check.seconds, bench::kMaxSeconds,
                  "Seconds that each measurement lasts")
            ->capture_default_str(),
        addAmount(command, "--min-gbps", options.check.minGbps, 1e6,
                  "Call a rail slow under this many Gb/s, whatever the instance's rating")}) {
    option->group(kHostsGroup);
  }
  command.add_flag("--env", options.env, "Only print the shell lines that make NCCL load this Braid")
      ->excludes("--json", "--strict", "--listen", "--connect", "--cluster");
  command
      .add_flag("--settings", options.settings, "Only print every variable that Braid reads, and its meaning")
      ->excludes("--json", "--strict", "--listen", "--connect", "--cluster", "--env");
  command.footer(
      "Examples:\n  braid doctor\n  srun --ntasks-per-node 1 braid doctor --cluster\n\n"
      "The exit status is 0 if no error is found, 1 for an error (with --strict, also\n"
      "for a warning) and 2 for a wrong command line.");
}

// A peer that is lost costs the rest of the rails, and not the report.
void meetOtherHost(Options& options, Checkup& checkup) {
  try {
    bench::Channel peer = options.connect
                              ? bench::reachListener(*options.connect, options.check.timeoutSeconds, kCommand)
                              : bench::awaitLeader(options.listen.value_or(bench::Endpoint()),
                                                   options.waitSeconds.value_or(kWaitForOtherHost), kCommand);
    checkRails(options.check, options.connect.has_value(), peer, checkup);
  } catch (const std::runtime_error& error) {
    checkup.relay(Severity::kError, "peer-lost", error.what(),
                  "see the other host's output, and run both again");
  }
}

void checkUsage(const CLI::App& command, const Options& options) {
  const auto require = [&](const char* name, bool holds, const char* others) {
    if (command.count(name) > 0 && !holds && !options.cluster)
      throw CLI::ValidationError(name, fmt::format("needs {} or --cluster", others));
  };
  require("--wait", options.listen.has_value(), "--listen");
  require("--seconds", options.connect.has_value(), "--connect");
  require("--min-gbps", options.listen || options.connect, "--listen, --connect");
}

bool fails(const std::vector<Finding>& findings, const Options& options) {
  return std::ranges::any_of(findings, [&](const Finding& finding) {
    return finding.severity == Severity::kError || (options.strict && finding.severity == Severity::kWarning);
  });
}

Seat takeSeat(const Options& options) {
  try {
    return findSeat(tools::ownEnvironment(), options.leader);
  } catch (const std::invalid_argument& error) {
    throw CLI::ValidationError("--cluster", error.what());
  }
}

void runOnCluster(const Options& options) {
  const ClusterCheck check{takeSeat(options), options.port, options.waitSeconds.value_or(kWaitForCluster),
                           options.check};
  const Checkup checkup = examineThisHost(options.subject);
  if (check.seat.rank > 0) {
    // Rank 0 has said why, once for all.
    if (!followCluster(check, checkup)) std::exit(1);
    return;
  }
  std::string refusal;
  leadCluster(check, checkup, [&](const Cluster& cluster) {
    tools::printWhole(options.json ? formatJson(cluster) : formatText(cluster));
    const std::vector<Finding> findings(cluster.findings.begin(), cluster.findings.end());
    if (fails(findings, options)) refusal = "this cluster is not ready: " + formatTally(findings);
    return refusal.empty();
  });
  if (!refusal.empty()) throw std::runtime_error(refusal);
}

void runDoctor(Options& options) {
  options.check.timeoutSeconds = options.subject.timeoutSeconds;
  if (options.cluster) return runOnCluster(options);
  if (options.settings) return tools::printWhole(listSettings());
  if (options.env) return tools::printWhole(environmentFor(options.subject));

  Checkup checkup = examineThisHost(options.subject);
  if (options.listen || options.connect) meetOtherHost(options, checkup);
  tools::printWhole(options.json ? formatJson(checkup) : formatText(checkup));
  if (fails(checkup.findings, options))
    throw std::runtime_error("this host is not ready: " + formatTally(checkup.findings));
}

}  // namespace
}  // namespace braid::doctor

void braid::tools::addDoctorCommand(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("doctor", "Show what Braid would do on this host, and what is in its way");
  const auto options = std::make_shared<doctor::Options>();
  doctor::declareOptions(*command, *options);
  command->callback([command, options] {
    doctor::checkUsage(*command, *options);
    doctor::runDoctor(*options);
  });
}
