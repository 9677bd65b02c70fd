#include "tools/try/run.h"

#include <fmt/core.h>

#include "tools/common/locate.h"
#include "tools/try/environment.h"
#include "tools/try/gpu/redirect.h"
#include "tools/try/results_file.h"

namespace braid::tools::rig {
namespace {

using Trials = std::deque<Trial>;

Sample median(std::vector<Sample>& timings, Sample verified) {
  std::ranges::sort(timings, {}, &Sample::microseconds);
  verified.microseconds =
      (timings[(timings.size() - 1) / 2].microseconds + timings[timings.size() / 2].microseconds) / 2;
  verified.fastest = timings.front().microseconds;
  verified.slowest = timings.back().microseconds;
  for (const Sample& timing : timings) verified.wrong += timing.wrong;
  return verified;
}

// One sample per trial. They take turns, and swap who goes first, so that drift falls on both alike.
std::vector<Sample> measure(const Options& options, Trials& trials, const Operation& operation) {
  std::vector<Sample> samples;
  for (Trial& trial : trials) samples.push_back(trial.verify(operation));

  std::vector<std::vector<Sample>> timings(trials.size());
  for (int round = 0; round < options.rounds; ++round) {
    for (size_t turn = 0; turn < trials.size(); ++turn) {
      const size_t which = (round + turn) % trials.size();
      timings[which].push_back(trials[which].time(operation));
    }
  }
  for (size_t i = 0; i < trials.size(); ++i) samples[i] = median(timings[i], samples[i]);
  return samples;
}

Row measureRow(const Options& options, Trials& trials, Operation operation) {
  Row row{operation};
  const std::vector<Sample> outOfPlace = measure(options, trials, operation);
  operation.inPlace = true;
  const std::vector<Sample> inPlace =
      options.inPlace ? measure(options, trials, operation) : std::vector<Sample>(trials.size());
  for (size_t i = 0; i < trials.size(); ++i) row.results.push_back({outOfPlace[i], inPlace[i]});
  return row;
}

// One for each table, with no size yet.
std::vector<Operation> kindsOf(const Options& options) {
  std::vector<Operation> kinds;
  for (const Collective collective : options.collectives) {
    for (const Type type : options.types) {
      for (const Reduction reduction : options.reductions) {
        kinds.push_back({collective, 0, options.root, false, type, reduction, options.random});
        if (!traitsOf(collective).reduces) break;
      }
    }
  }
  return kinds;
}

std::vector<Row> sweep(const Options& options, Trials& trials, const Operation& kind, ResultsFile& file) {
  printTableHeader(options, kind.collective, trials.front().job());
  std::vector<Row> rows;
  for (size_t bytes = options.minBytes; bytes <= options.maxBytes; bytes *= options.factor) {
    const Operation operation = kind.resized(bytes, options.ranks());
    if (!rows.empty() && rows.back().operation.count == operation.count) continue;
    rows.push_back(measureRow(options, trials, operation));
    printRow(options, rows.back());
    file.add(rows.back());
  }
  printTableFooter(options, rows);
  return rows;
}

void runTrials(const Rig& rig, ResultsFile& file) {
  const Options& options = rig.options;
  Trials trials;
  for (const Network network : options.networks) trials.emplace_back(rig, network);
  for (Trial& trial : trials) trial.createCommunicator();

  std::vector<std::vector<Row>> tables;
  for (const Operation& kind : kindsOf(options)) tables.push_back(sweep(options, trials, kind, file));

  for (Trial& trial : trials) {
    const Network network = trial.job().network();
    for (const Lifecycle step : options.lifecycle) printLifecycle(network, step, trial.exercise(step));
    trial.destroyCommunicator();
    if (!trial.firstMismatch().empty()) {
      throw std::runtime_error(
          fmt::format("wrong results over {}: {}", displayName(network), trial.firstMismatch()));
    }
    printEvidence(options, network, trial.job().finish());
  }
  if (trials.size() > 1) {
    for (const std::vector<Row>& rows : tables) printComparison(options, rows);
  }
  printSuccess();
}

void connectOnly(const Rig& rig) {
  for (const Network network : rig.options.networks) {
    Trial trial(rig, network);
    trial.createCommunicator();
    trial.abandonCollective();
    for (int turn = 0; turn < 2; ++turn) {
      trial.createCommunicator();
      trial.destroyCommunicator();
    }
    printEvidence(rig.options, network, trial.job().finish());
  }
  printConnected();
}

KernelLayout layoutFor(const Options& options, const NcclLibrary& nccl) {
  if (options.connectOnly) return {};
  if (options.layoutsFrom.empty()) return readKernelLayout(nccl);
  const NcclLibrary layoutSource(namedNccl(options.layoutsFrom, "--layouts-from"));
  if (layoutSource.version() / 100 != nccl.version() / 100) {
    throw std::runtime_error(
        fmt::format("--layouts-from names NCCL {}, which is not of the same series as {}",
                    layoutSource.versionText(), nccl.versionText()));
  }
  return readKernelLayout(layoutSource);
}

}  // namespace

void refuseIfTooLarge(const Options& options) {
  constexpr size_t kMebibyte = size_t{1} << 20;
  constexpr size_t kNcclBytesPerRank = 64 * kMebibyte;
  const size_t needed =
      options.networks.size() * options.ranks() * (2 * options.bufferBytes() + kNcclBytesPerRank) / kMebibyte;
  const size_t present = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / kMebibyte;
  if (needed > present * 3 / 4) {
    throw std::runtime_error(fmt::format(
        "this run needs about {} MiB of this machine's {} MiB; lower --max-bytes, --nodes or --gpus", needed,
        present));
  }
}

void run(const Options& options) {
  if (!kCanRedirect)
    throw std::runtime_error("braid try runs only on x86-64; the plugin itself has no such limit");
  refuseIfTooLarge(options);
  std::filesystem::path plugin;
  if (options.networks.front() == Network::kBraid && !options.asIs) {
    plugin = findPlugin(options.plugin);
    const ElfFile mustBeLibrary(plugin);
  }
  const NcclLibrary nccl(findNccl(options.nccl));
  const KernelLayout layout = layoutFor(options, nccl);
  refuseUnplayable(options, nccl.version());
  ResultsFile file(options);

  const Interruption interruption;  // First, so that it goes last.
  const Workspace workspace(options);
  if (!plugin.empty()) workspace.linkPlugin(plugin);
  const Rig rig{options, nccl, layout, workspace, interruption};
  printPreamble(rig, plugin);
  if (options.connectOnly) return connectOnly(rig);
  runTrials(rig, file);
}

}  // namespace braid::tools::rig
