#include "tools/try/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/common/command_options.h"
#include "tools/try/messages.h"
#include "tools/try/network/slow_network.h"
#include "tools/try/rank/rank.h"
#include "tools/try/run.h"

namespace braid::tools {
namespace {

using namespace rig;

constexpr int kRoundsForComparing = 5;
constexpr int kMaxMicroseconds = 100'000;
constexpr int kMaxMegabits = 10'000'000;

// For an enumeration whose values index `table`.
template <class T, class Table, class Name>
Choices<T> choicesOf(const Table& table, const Name& name) {
  Choices<T> choices;
  for (size_t i = 0; i < table.size(); ++i)
    choices.push_back({std::invoke(name, table[i]), {static_cast<T>(i)}});
  return withAll(choices);
}

void addMachineOptions(CLI::App& command, Options& options) {
  addNumber(command, "-N,--nodes", options.nodes, 1, kMaxRanks, "Nodes to emulate");
  addNumber(command, "-g,--gpus", options.gpus, 1, kMaxGpus, "GPUs on each node");
  command.add_flag("--process-per-node", options.processPerNode,
                   "Run one process for each node, with a thread for each GPU");
  addNumber(command, "--sm", options.computeCapability, 70, 120,
            "The GPUs' compute capability, such as 80 for an A100");
  command.add_option("--nics", options.nics, "The plugin's devices to place beside GPU 0, 1 and so on")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--instance", options.instanceName, "Take the GPUs of this instance type or profile file")
      ->type_name("TYPE");
}

void addNetworkOptions(CLI::App& command, Options& options) {
  LinkShape& link = options.link;
  addNumber(command, "--slowdown", options.slowdown, 1, 1000,
            "Emulate the instance's network, this many times slower")
      ->needs("--instance")
      ->default_str("");
  addNumber(command, "--delay-us", link.delayMicroseconds, 0, kMaxMicroseconds,
            "Delay between nodes, one way, in microseconds");
  addNumber(command, "--rate-mbit", link.megabits, 0, kMaxMegabits,
            "Limit each node to this many Mbit/s each way; 0 is no limit");
  addNumber(command, "--flow-mbit", link.flowMegabits, 0, kMaxMegabits,
            "Limit each flow to this many Mbit/s; 0 is no limit");
  addNumber(command, "--jitter-us", link.jitterMicroseconds, 0, kMaxMicroseconds,
            "Delay each write further, at random, by up to this many microseconds");
  addNumber(command, "--reducers", options.reducers, 0, LinkModel::kMaxNodes - kMaxRanks,
            "Start this many reduction servers as further nodes, and turn CollNet on");
  command
      .add_option("--launcher", options.launchers,
                  "Start a node's ranks under this, such as 'ip netns exec a'; once for each node")
      ->type_name("COMMAND")
      ->allow_extra_args(false);
}

void addWorkOptions(CLI::App& command, Options& options) {
  addChoices(command, "collectives", "What to run (default all-reduce)",
             choicesOf<Collective>(kCollectives, &CollectiveTraits::name),
             [&](const auto& chosen) { options.collectives = chosen; });
  addSize(command, "-b,--min-bytes,--minbytes", options.minBytes, "Smallest message, such as 64K");
  addSize(command, "-e,--max-bytes,--maxbytes", options.maxBytes, "Largest message");
  addNumber(command, "-f,--factor,--stepfactor", options.factor, 2, 1 << 30,
            "Multiply each size by this to get the next");
  addNumber(command, "-n,--iters", options.iterations, 1, 100'000, "Timed iterations in a round");
  addNumber(command, "-w,--warmup-iters", options.warmUps, 0, 100'000, "Iterations before timing");
  addNumber(command, "--rounds", options.rounds, 1, 1000,
            "Time each size this often and print the median; 5 times with --net both");
  addSize(command, "--round-bytes", options.roundBytes,
          "Run fewer iterations where a round would move more than this");
  command.add_flag("!--no-in-place", options.inPlace, "Skip the runs whose input and output share a buffer");
  addNumber(command, "-r,--root", options.root, 0, kMaxRanks - 1,
            "The rank that is the root of broadcast and reduce");
  command.add_flag("--register", options.registerBuffers, "Register the buffers with NCCL");
  addChoice<std::string>(command, "--algo", "Force the algorithm where a collective has it",
                         {{"ring", {"Ring"}},
                          {"tree", {"Tree"}},
                          {"pat", {"PAT"}},
                          {"collnet-chain", {"CollNetChain"}},
                          {"collnet-direct", {"CollNetDirect"}}},
                         [&](const auto& chosen) { options.algorithm = chosen.front(); });
  addChoice<std::string>(command, "--proto", "Force the protocol",
                         {{"ll", {"LL"}}, {"ll128", {"LL128"}}, {"simple", {"Simple"}}},
                         [&](const auto& chosen) { options.protocol = chosen.front(); });
  using enum Lifecycle;
  Choices<Lifecycle> checks = withAll<Lifecycle>(
      {{"bootstrap", {kBootstrap}}, {"split", {kSplit}}, {"abort", {kAbort}}, {"recreate", {kRecreate}}});
  checks.push_back({"window", {kWindow}});  // Not one of all, since it needs an RDMA device.
  addChoices(command, "--check", "Also check these parts of a communicator's life", checks,
             [&](const auto& chosen) {
               options.lifecycle = {chosen.begin(), chosen.end()};
             })
      ->allow_extra_args(false);
}

void addNumberOptions(CLI::App& command, Options& options) {
  addChoices(command, "-d,--datatype", "Types of element (default float)",
             choicesOf<Type>(kTypes, &TypeTraits::name), [&](const auto& chosen) { options.types = chosen; })
      ->allow_extra_args(false);
  addChoices(command, "-o,--op", "Reductions (default sum)",
             choicesOf<Reduction>(kReductionNames, std::identity()),
             [&](const auto& chosen) { options.reductions = chosen; })
      ->allow_extra_args(false);
  command.add_flag_callback(
      "--random", [&] { options.inputs = Inputs::kRandomFloats; },
      "Use random floats, and print a digest of the results' bits");
  command
      .add_flag_callback(
          "--random-bytes", [&] { options.inputs = Inputs::kRandomBytes; },
          "Send bytes that do not compress, as sums of uint32")
      ->excludes("--random", "--datatype", "--op");
}

void addTrainingOptions(CLI::App& command, Options& options, std::vector<std::string>& dataPaths) {
  command
      .add_option("--data", dataPaths,
                  "Take inputs from a .safetensors, .bf16, .fp16 or .fp32 file; a second is for reductions")
      ->type_name("PATH")
      ->allow_extra_args(false)
      ->excludes("--random", "--random-bytes", "--datatype", "--op", "--connect-only");
  command
      .add_option("--workload", options.workload,
                  "Time one step on stock and on Braid: ddp, fsdp, tp-decode, moe, or a log of "
                  "NCCL_DEBUG_SUBSYS=COLL")
      ->type_name("NAME|LOG")
      ->excludes("collectives", "--net", "--random", "--datatype", "--op", "--min-bytes", "--factor",
                 "--connect-only");
}

void addRehearsalOptions(CLI::App& command, Rehearsal& rehearsal) {
  const auto addRank = [&](const char* name, int& rank, const char* help) {
    command.add_option(name, rank, help)->check(CLI::Range(0, kMaxRanks - 1))->type_name("RANK");
  };
  addRank("--late-rank", rehearsal.lateRank,
          "To rehearse braid report: make this rank late for every collective");
  addNumber(command, "--late-ms", rehearsal.lateMilliseconds, 1, 60'000, "By so many milliseconds");
  addRank("--odd-rank", rehearsal.oddRank, "Or have this rank call another collective, which hangs the job");
}

void addRunOptions(CLI::App& command, Options& options) {
  using enum Network;
  addChoice<Network>(command, "--net", "The network (stock is NCCL's own sockets)",
                     {{"braid", {kBraid}}, {"stock", {kStock}}, {"both", {kBraid, kStock}}},
                     [&](const auto& chosen) { options.networks = chosen; });
  command.add_option("--nccl", options.nccl, "The libnccl.so.2 to run, or its folder")->type_name("PATH");
  command
      .add_option("--layouts-from", options.layoutsFrom, "An NCCL with debug information, if --nccl has none")
      ->type_name("PATH");
  command.add_flag("--connect-only", options.connectOnly, "Run no collective; works from NCCL 2.17 on")
      ->excludes("--layouts-from", "--check", "--register", "--reducers");
  command.add_option("--plugin", options.plugin, "Braid's library, or its folder")->type_name("PATH");
  command.add_flag("--as-is", options.asIs, "Use the NCCL and the plugin that a job would load here")
      ->excludes("--plugin");
  command.add_option("--logs", options.logs, "Keep each rank's NCCL log here")->type_name("DIR");
  command.add_option("--csv", options.csv, "Write each size's times and NCCL's choice here")
      ->type_name("FILE")
      ->excludes("--connect-only");
  addNumber(command, "--timeout", options.timeoutSeconds, 1, 86'400, "Seconds that any one step may take");
}

// What the command line states itself goes before the profile.
void applyInstance(const CLI::App& command, Options& options) {
  auto found = tuner::findProfile(options.instanceName);
  if (!found.ok()) throw CLI::ValidationError("--instance", found.status().message());
  const tuner::Profile& profile = options.instance.emplace(*found);
  if (profile.gpus > 0 && command.count("--gpus") == 0) options.gpus = std::min(profile.gpus, kMaxGpus);
  if (profile.gpus > 0 && options.gpus > profile.gpus) {
    throw CLI::ValidationError("--gpus", fmt::format("{} has only {}", profile.name, profile.gpus));
  }
  if (profile.computeCapability > 0 && command.count("--sm") == 0)
    options.computeCapability = profile.computeCapability;
  if (options.slowdown == 0) return;

  const auto slowed = [&](const char* option, int& value, double figure, int maximum) {
    if (command.count(option) > 0) return;
    if (figure > maximum)
      throw CLI::ValidationError("--slowdown", fmt::format("{} would be above {}", option, maximum));
    value = std::max(static_cast<int>(std::lround(figure)), 1);
  };
  slowed("--delay-us", options.link.delayMicroseconds, profile.latencyUs * options.slowdown,
         kMaxMicroseconds);
  slowed("--rate-mbit", options.link.megabits, profile.nics * profile.nicGbps * 1e3 / options.slowdown,
         kMaxMegabits);
}

void loadTensors(const std::vector<std::string>& paths, Options& options) {
  if (paths.empty()) return;
  options.types.clear();
  for (const std::string& path : paths) {
    const Type type = options.tensors.emplace_back(readTensorFile(path)).type;
    if (std::ranges::count(options.types, type) == 0) options.types.push_back(type);
  }
}

void adjustForStep(const CLI::App& command, Options& options) {
  constexpr size_t kLargestPiece = 32 << 20, kSmallestPiece = 1 << 20;
  if (options.workload.empty()) throw CLI::ValidationError("--workload", "needs a name or a log");
  options.networks = {Network::kBraid, Network::kStock};
  options.inputs = Inputs::kRandomBytes;
  if (command.count("-w") == 0) options.warmUps = 1;
  if (command.count("--round-bytes") == 0) options.roundBytes = 2 * kLargestPiece;
  if (command.count("-e") > 0) return;
  options.maxBytes = kLargestPiece;
  while (options.maxBytes > kSmallestPiece && !fitsInMemory(options)) options.maxBytes /= 2;
}

// Lets the defaults give way to what was asked for.
void adjustDefaults(const CLI::App& command, Options& options) {
  if (command.count("--workload") > 0) adjustForStep(command, options);
  // Summed in place again and again, these would turn into infinities or zeros, which compress.
  if (!options.tensors.empty() || options.inputs == Inputs::kRandomBytes) options.inPlace = false;
  if (command.count("--rounds") == 0 && options.networks.size() > 1) options.rounds = kRoundsForComparing;
  if (command.count("-b") == 0) options.minBytes = std::min(options.minBytes, options.maxBytes);
  if (command.count("-e") == 0) options.maxBytes = std::max(options.minBytes, options.maxBytes);
}

void validate(const Options& options) {
  const auto require = [](bool holds, const std::string& otherwise) {
    if (!holds) throw CLI::ValidationError(otherwise);
  };
  require(options.ranks() >= 2 && options.ranks() <= kMaxRanks,
          fmt::format("--nodes times --gpus is {}, and must be from 2 to {}", options.ranks(), kMaxRanks));
  require(options.minBytes <= options.maxBytes, "--min-bytes is larger than --max-bytes");
  require(options.root < options.ranks(), fmt::format("--root must be below the {} ranks", options.ranks()));
  require(std::max(options.rehearsal.lateRank, options.rehearsal.oddRank) < options.ranks(),
          fmt::format("--late-rank and --odd-rank must be below the {} ranks", options.ranks()));
  require(std::ssize(options.nics) <= options.gpus, "--nics names more NICs than there are GPUs on a node");
  require(options.launchers.empty() || std::ssize(options.launchers) == options.nodes,
          fmt::format("--launcher must be given once for each of the {} nodes", options.nodes));
  require(
      options.launchers.empty() || (!options.link.isSlow() && options.reducers == 0),
      "--launcher cannot be combined with the slow network or --reducers, which use this host's loopback");
  require(options.reducers == 0 || (options.nodes > 1 && options.networks.front() == Network::kBraid),
          "--reducers needs Braid, on two nodes or more");
  require(!options.connectOnly || (options.nodes > 1 && options.gpus == 1),
          "--connect-only needs two nodes or more, with one GPU each");
  for (const Type type : options.types) {
    require(options.inputs != Inputs::kRandomFloats || traitsOf(type).isFloating,
            fmt::format("--random needs a floating type, and {} is none", traitsOf(type).name));
  }
  require(options.algorithm.empty() || options.algorithm == "Ring" || options.algorithm == "Tree" ||
              options.protocol.empty() || options.protocol == "Simple",
          fmt::format("{} has only the protocol simple", options.algorithm));
  for (const std::string& nic : options.nics) {
    require(nic.find_first_of("\"<>") == std::string::npos && std::ranges::count(options.nics, nic) == 1,
            fmt::format("--nics: '{}' is not a NIC's name, or is there twice", nic));
  }
}

}  // namespace

void addTryCommand(CLI::App& app) {
  joinSlowNetwork();  // Here, so that any subcommand that a job starts can be one of its nodes.
  struct Arguments {
    Options options;
    std::vector<std::string> dataPaths;
    std::vector<int> rankSockets;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("try", "Run the stock NCCL over Braid on this machine, with no GPU");
  addMachineOptions(command, arguments->options);
  addNetworkOptions(command, arguments->options);
  addWorkOptions(command, arguments->options);
  addNumberOptions(command, arguments->options);
  addRunOptions(command, arguments->options);
  addRehearsalOptions(command, arguments->options.rehearsal);
  addTrainingOptions(command, arguments->options, arguments->dataPaths);
  command.add_option(kRankSocketsOption, arguments->rankSockets)->group("");
  command.footer(
      "Examples:\n  braid try --as-is\n  braid try all-gather -N 4 -g 2 --net both\n"
      "  braid try --workload ddp --rate-mbit 1000");

  command.callback([arguments, &command] {
    if (!arguments->rankSockets.empty()) return serveRanks(arguments->rankSockets);
    if (command.count("--instance") > 0) applyInstance(command, arguments->options);
    loadTensors(arguments->dataPaths, arguments->options);
    adjustDefaults(command, arguments->options);
    validate(arguments->options);
    run(arguments->options);
  });
}

}  // namespace braid::tools
