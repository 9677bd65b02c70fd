#include "tools/bench/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "tools/bench/options.h"
#include "tools/bench/profile.h"
#include "tools/bench/rendezvous.h"
#include "tools/bench/session.h"
#include "tools/common/locate.h"
#include "tools/common/own_process.h"
#include "tools/common/terminal.h"

namespace braid::bench {
namespace {

constexpr int kMaxRounds = 1000;
constexpr int kHighestDevice = 127;
constexpr double kLongestWait = 86400;
constexpr const char* kLeadersGroup = "The run (not with --listen)";

struct Options {
  Plan plan;
  HostSettings settings{.devices = {0}, .timeoutSeconds = 30};
  std::vector<std::string> caseNames;
  std::string stock = "socket";
  bool noStock = false;
  bool json = false;
  bool list = false;
  std::optional<std::string> profilePath;
  std::optional<Endpoint> listen;
  std::optional<Endpoint> connect;
  double waitSeconds = 600;

  bool isLocal() const { return !listen && !connect; }
};

template <class Parse>
auto asUsage(const std::string& option, Parse parse) {
  try {
    return parse();
  } catch (const std::invalid_argument& error) {
    throw CLI::ValidationError(option, error.what());
  }
}

void declareOptions(CLI::App& command, Options& options) {
  Plan& plan = options.plan;
  HostSettings& settings = options.settings;
  CLI::Option* const leadersOptions[] = {
      command
          .add_option("--case", options.caseNames,
                      "What to measure: latency, throughput or setup. Add a size, connections and idle "
                      "connections for one case, as in throughput-256K-x4-idle100")
          ->delimiter(',')
          ->type_name("CASE,..."),
      command.add_flag("--list", options.list, "Print the names of the cases and stop"),
      command.add_option("--rounds", plan.rounds, "How often each case runs on Braid and on stock")
          ->check(CLI::Range(1, kMaxRounds))
          ->capture_default_str(),
      command.add_option("--seconds", plan.seconds, "Seconds that each timed part lasts")
          ->check(amountUpTo(kMaxSeconds, "seconds"))
          ->capture_default_str(),
      command.add_flag("--yield", plan.yield, "Yield the CPU after an idle sweep, as NCCL does"),
      command.add_flag("--count-verbs", plan.countVerbs,
                       "Count RDMA work requests, doorbells and completions"),
      command.add_flag("--json", options.json, "Print JSON with every sample instead of a table"),
      command
          .add_option("--stock", options.stock, "Stock NCCL's transport, or ofi for a plain libfabric loop")
          ->check(CLI::IsMember({"socket", "ib", "ofi"}))
          ->type_name("socket|ib|ofi")
          ->capture_default_str(),
  };
  for (CLI::Option* option : leadersOptions) option->group(kLeadersGroup);

  command.add_option("--nccl", settings.nccl, "Stock libnccl, or its folder")->type_name("PATH");
  command.add_flag("--no-stock", options.noStock, "Measure Braid alone; needs no NCCL")
      ->excludes("--stock", "--nccl");
  command
      .add_option_function<std::string>(
          "--write-profile", [&options](const std::string& path) { options.profilePath = path; },
          "Measure Braid alone, and save the tuner's profile of this network")
      ->type_name("FILE")
      ->group(kLeadersGroup)
      ->excludes("--case", "--count-verbs", "--stock", "--nccl");
  command.add_option("--plugin", settings.plugin, "Braid's library, or its folder")->type_name("PATH");
  command
      .add_option("--device", settings.devices,
                  "The number of the NIC to use (default 0), or one for each local rank")
      ->delimiter(',')
      ->check(CLI::Range(0, kHighestDevice))
      ->type_name("N[,N]");
  command.add_option("--timeout", settings.timeoutSeconds, "Seconds allowed for a stalled trial or peer")
      ->check(amountUpTo(kLongestWait, "seconds"))
      ->capture_default_str();

  CLI::Option* listen =
      addEndpoint(command, "--listen", options.listen, false, "Serve one run for another host");
  command.add_option("--wait", options.waitSeconds, "Seconds to listen for the other host")
      ->check(amountUpTo(kLongestWait, "seconds"))
      ->needs(listen)
      ->capture_default_str();
  addEndpoint(command, "--connect", options.connect, true, "Run against a host that listens")
      ->excludes(listen);
  command.footer(
      "Examples:\n  braid bench --case latency,throughput\n"
      "  braid bench --listen 7000               # on one host\n"
      "  braid bench --connect 10.0.0.2:7000     # on the other");
}

void checkUsage(const CLI::App& command, const Options& options) {
  for (const CLI::Option* option : command.get_options()) {
    if (options.listen && option->count() > 0 && option->get_group() == kLeadersGroup) {
      throw CLI::ValidationError(option->get_name(), "the host with --connect decides this, not --listen");
    }
  }
  if (options.settings.devices.size() > (options.isLocal() ? 2 : 1)) {
    throw CLI::ValidationError("--device", "give at most one device for each rank on this host");
  }
}

void locateLibraries(Options& options) {
  options.settings.plugin = tools::findPlugin(options.settings.plugin);
  if (options.noStock || options.stock == "ofi") return;
  try {
    options.settings.nccl = tools::findNccl(options.settings.nccl);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}\n  To measure Braid alone, pass --no-stock.", error.what()));
  }
}

Report measure(Options& options) {
  std::optional<Network> stock;
  if (!options.noStock) stock = options.stock == "ib" ? Network::kStockIb : Network::kStockSocket;
  if (!options.noStock && options.stock == "ofi") stock = Network::kPlainFabric;
  options.plan.arms = chooseArms(stock, describeThisHost().cores / (options.isLocal() ? 2 : 1));
  checkOpenFiles(options.plan, tools::raiseOpenFileLimit());
  if (options.connect) {
    Channel listener = reachListener(*options.connect, options.settings.timeoutSeconds);
    return lead(options.plan, options.settings, listener);
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  // Braid would otherwise show the two NICs as one device.
  if (options.settings.devices.front() != options.settings.devices.back())
    setenv("NCCL_BRAID_BOND", "0", /*overwrite=*/0);
  return runOnThisHost(options.plan, options.settings);
}

void run(Options& options) {
  options.plan.cases = asUsage("--case", [&] { return selectCases(options.caseNames); });
  if (options.profilePath) {
    checkProfilePath(*options.profilePath);
    options.plan.cases = profileCases();
    options.noStock = true;
  }
  if (options.list) {
    for (const Case& what : options.plan.cases) fmt::print("{}\n", what.name());
    return;
  }
  const auto isCounted = [&](const Case& what) { return options.plan.countsVerbsOf(what); };
  if (options.plan.countVerbs && std::ranges::none_of(options.plan.cases, isCounted)) {
    throw CLI::ValidationError("--count-verbs", "give a latency or throughput case; setup is not counted");
  }
  locateLibraries(options);
  if (options.listen) {
    tools::raiseOpenFileLimit();
    Channel leader = awaitLeader(*options.listen, options.waitSeconds);
    return follow(options.settings, leader);
  }
  const Report report = measure(options);
  tools::printWhole(options.json ? formatJson(report) : formatTable(report));
  if (options.profilePath) writeProfile(measuredProfile(report, "/sys"), *options.profilePath);
}

}  // namespace
}  // namespace braid::bench

void braid::tools::addBenchCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("bench", "Measure Braid beside stock NCCL's own transport");
  const auto options = std::make_shared<bench::Options>();
  bench::declareOptions(*command, *options);
  command->callback([command, options] {
    bench::checkUsage(*command, *options);
    bench::run(*options);
  });
}
