#include "tools/try/run.h"

#include <fmt/core.h>

#include "tools/common/locate.h"
#include "tools/common/whole_file.h"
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
        kinds.push_back(options.kindOf(collective, type, reduction));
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

std::vector<Row> replay(const Options& options, Trials& trials, const Step& step, ResultsFile& file) {
  printStepHeader(step);
  const std::vector<Part> parts = partsOf(step, options);
  std::vector<Row> rows;
  for (const Part& part : parts) {
    rows.push_back(measureRow(options, trials, part.operation));
    printPart(options, part, rows.back());
    file.add(rows.back());
  }
  printStepTotal(parts, rows);
  return rows;
}

// The same kernels on the same channels add in the same order, unless Braid's NICs make NCCL lay other rings.
void requireSameBits(const Options& options, const std::vector<std::vector<Row>>& tables) {
  size_t same = 0, all = 0;
  for (const std::vector<Row>& rows : tables) {
    for (const auto& [operation, results] : rows) {
      if (!operation.rounds()) continue;
      const Sample& braid = results.at(0).outOfPlace;
      const Sample& stock = results.at(1).outOfPlace;
      ++all;
      if (braid.digest == stock.digest) {
        ++same;
      } else if (braid.played == stock.played && options.nics.empty()) {
        throw std::runtime_error(
            fmt::format("wrong results: in {} of {} bytes{}, the same algorithm gave other bits over Braid "
                        "than over stock",
                        traitsOf(operation.collective).name, operation.bytes(options.ranks()),
                        describeNumbers(operation)));
      }
    }
  }
  if (all > 0) printSameBits(same, all);
}

void runTrials(const Rig& rig, const std::optional<Step>& step, ResultsFile& file) {
  const Options& options = rig.options;
  Trials trials;
  for (const Network network : options.networks) trials.emplace_back(rig, network);
  for (Trial& trial : trials) trial.createCommunicator();

  std::vector<std::vector<Row>> tables;
  if (step) {
    tables.push_back(replay(options, trials, *step, file));
  } else {
    for (const Operation& kind : kindsOf(options)) tables.push_back(sweep(options, trials, kind, file));
  }

  for (Trial& trial : trials) {
    const Network network = trial.job().network();
    for (const Lifecycle check : options.lifecycle) printLifecycle(network, check, trial.exercise(check));
    trial.destroyCommunicator();
    if (!trial.firstMismatch().empty()) {
      throw std::runtime_error(
          fmt::format("wrong results over {}: {}", displayName(network), trial.firstMismatch()));
    }
    printEvidence(options, network, trial.job().finish());
  }
  if (trials.size() > 1) requireSameBits(options, tables);
  if (trials.size() > 1 && !step) {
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

constexpr size_t kMebibyte = size_t{1} << 20;

size_t mebibytesNeeded(const Options& options) {
  constexpr size_t kNcclBytesPerRank = 64 * kMebibyte;
  size_t bytes = options.networks.size() * options.ranks() * (2 * options.bufferBytes() + kNcclBytesPerRank);
  for (const TensorFile& file : options.tensors) bytes += 2 * file.values.size();
  return bytes / kMebibyte;
}

size_t mebibytesPresent() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / kMebibyte; }

}  // namespace

bool fitsInMemory(const Options& options) { return mebibytesNeeded(options) <= mebibytesPresent() * 3 / 4; }

void refuseIfTooLarge(const Options& options) {
  if (!fitsInMemory(options)) {
    throw std::runtime_error(fmt::format(
        "this run needs about {} MiB of this machine's {} MiB; lower --max-bytes, --nodes or --gpus",
        mebibytesNeeded(options), mebibytesPresent()));
  }
}

void run(const Options& options) {
  if (!kCanRedirect)
    throw std::runtime_error("braid try runs only on x86-64; the plugin itself has no such limit");
  refuseIfTooLarge(options);
  const std::optional<Step> step = options.workload.empty() ? std::nullopt : std::optional(findStep(options));
  std::filesystem::path plugin;
  if (options.networks.front() == Network::kBraid && !options.asIs) {
    plugin = findPlugin(options.plugin);
    const ElfFile mustBeLibrary(plugin);
  }
  const NcclLibrary nccl(options.asIs ? findNcclOfJob(options.nccl) : findNccl(options.nccl));
  const KernelLayout layout = layoutFor(options, nccl);
  refuseUnplayable(options, nccl.version());
  ResultsFile file(options);

  const Interruption interruption;  // First, so that it goes last.
  const Workspace workspace(options);
  if (!plugin.empty()) workspace.linkPlugin(plugin);
  for (size_t index = 0; index < options.tensors.size(); ++index)
    replaceFile(workspace.tensorStem().string() + std::to_string(index), options.tensors[index].values);
  const Rig rig{options, nccl, layout, workspace, interruption};
  printPreamble(rig, plugin);
  if (options.connectOnly) return connectOnly(rig);
  runTrials(rig, step, file);
}

}  // namespace braid::tools::rig
