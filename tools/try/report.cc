#include "tools/try/report.h"

#include <fmt/core.h>

#include <cstdio>
#include <span>

#include "tools/common/byte_size.h"
#include "tools/common/terminal.h"
#include "tools/try/kernel/functions.h"

namespace braid::tools::rig {
namespace {

std::string shownAsText(const std::string& text) { return asText(text); }
template <class Other>
const Other& shownAsText(const Other& other) {
  return other;
}

// Flushed, since rows come slowly. A closed pipe shows as an interruption.
template <class... Arguments>
void printLine(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  std::puts(fmt::format(fmt::runtime(fmt::string_view(format)), shownAsText(arguments)...).c_str());
  std::fflush(stdout);
}

double algorithmBandwidth(const Options& options, const Operation& operation, const Sample& sample) {
  if (sample.microseconds == 0) return 0;  // It was not run.
  return static_cast<double>(operation.bytes(options.ranks())) / sample.microseconds / 1e3;
}

double busBandwidth(const Options& options, const Operation& operation, const Sample& sample) {
  return algorithmBandwidth(options, operation, sample) * operation.busFactor(options.ranks());
}

std::string columns(const Options& options, const Operation& operation, const Sample& sample, bool checked) {
  return fmt::format("{:7.{}f}  {:6.2f}  {:6.2f}  {:>6}", sample.microseconds,
                     sample.microseconds < 1e5 ? 1 : 0, algorithmBandwidth(options, operation, sample),
                     busBandwidth(options, operation, sample),
                     checked ? std::to_string(sample.wrong) : "N/A");
}

uint64_t wrongIn(const Result& result) { return result.outOfPlace.wrong + result.inPlace.wrong; }

Sample totalOf(const std::vector<Part>& parts, const std::vector<Row>& rows, size_t network) {
  Sample total;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Sample& sample = rows[i].results.at(network).outOfPlace;
    total.microseconds += parts[i].times * sample.microseconds;
    total.fastest += parts[i].times * sample.fastest;
    total.slowest += parts[i].times * sample.slowest;
  }
  return total;
}

const char* describe(Lifecycle step) {
  switch (step) {
    case Lifecycle::kBootstrap:
      return "bootstrap over the network";
    case Lifecycle::kSplit:
      return "split";
    case Lifecycle::kAbort:
      return "abort inside a collective";
    case Lifecycle::kRecreate:
      return "new communicator after the last was destroyed";
    case Lifecycle::kWindow:
      return "registered window";
  }
  return "";
}

}  // namespace

void printPreamble(const Rig& rig, const std::filesystem::path& plugin) {
  const Options& options = rig.options;
  printLine("# braid try " BRAID_VERSION ": {} node(s) x {} GPU(s) on this machine, over {}", options.nodes,
            options.gpus, displayName(options.networks.front()));
  printLine("# NCCL {}: {}", rig.nccl.versionText(), rig.nccl.path().string());
  if (!plugin.empty()) printLine("# Plugin: {}", plugin.string());
  if (const auto& instance = options.instance) {
    printLine("# Instance {}: compute capability {}, GPUs joined by {}", instance->name,
              options.computeCapability, nameOf(instance->gpuLink));
  }
  if (const LinkShape& link = options.link; link.isSlow()) {
    printLine("# Emulated network: {} us one way, up to {} us of jitter, {} out of and into each node{}",
              link.delayMicroseconds, link.jitterMicroseconds,
              link.megabits > 0 ? fmt::format("{} Mb/s", link.megabits) : "any rate",
              link.flowMegabits > 0 ? fmt::format(", {} Mb/s for each flow", link.flowMegabits) : "");
  }
  for (const TensorFile& file : options.tensors)
    printLine("# Data: {} {} values of {}", file.count(), traitsOf(file.type).name, file.path);
  printLine(
      "# The GPU is a CPU stand-in, so times are emulated: they compare networks and predict no GPU job.");
}

void printTableHeader(const Options& options, Collective collective, const Job& job) {
  printLine("#\n# Collective test starting: {}", traitsOf(collective).ncclTestsName);
  printLine(
      "# nThread {} nGpus 1 minBytes {} maxBytes {} step: {}(factor) warmup iters: {} iters: {} agg iters: 1 "
      "validation: 1 graph: 0",
      options.ranksPerProcess(), options.minBytes, options.maxBytes, options.factor, options.warmUps,
      options.iterations);
  printLine("#\n# Using devices");
  for (int rank = 0; rank < options.ranks(); ++rank) {
    const int gpu = rank % options.gpus;
    printLine("#  Rank {:2} Group  0 Pid {:6} on {:>10} device {:2} [{:04x}:{:02x}:00] CPU stand-in", rank,
              job.pidOf(rank), fmt::format("node{}", rank / options.gpus), gpu, kPciDomain, pciBusOfGpu(gpu));
  }
  printLine("#\n#{:>74}{:>31}", "out-of-place", "in-place");
  constexpr const char* kHeading = "# {0:>10}  {1:>12}  {2:>8}  {3:>6}  {4:>6}  {5}  {5}";
  printLine(kHeading, "size", "count", "type", "redop", "root", "   time   algbw   busbw  #wrong");
  printLine(kHeading, "(B)", "(elements)", "", "", "", "   (us)  (GB/s)  (GB/s)        ");
}

void printRow(const Options& options, const Row& row) {
  const Operation& operation = row.operation;
  const CollectiveTraits& traits = traitsOf(operation.collective);
  printLine("{:12}  {:12}  {:>8}  {:>6}  {:6}  {}  {}", operation.bytes(options.ranks()), operation.count,
            traitsOf(operation.type).name, traits.reduces ? nameOf(operation.reduction) : "none",
            traits.hasRoot ? operation.root : -1,
            columns(options, operation, row.results.front().outOfPlace, true),
            columns(options, operation, row.results.front().inPlace, traits.worksInPlace && options.inPlace));
}

void printTableFooter(const Options& options, const std::vector<Row>& rows) {
  uint64_t wrong = 0, digest = 0;
  Played played;
  double bandwidth = 0;
  for (const Row& row : rows) {
    for (const Sample& sample : {row.results.front().outOfPlace, row.results.front().inPlace}) {
      wrong += sample.wrong;
      played |= sample.played;
      digest = foldDigest(digest, sample.digest);
      bandwidth += busBandwidth(options, row.operation, sample);
    }
  }
  const CollectiveTraits& traits = traitsOf(rows.front().operation.collective);
  printLine("# Out of bounds values : {} {}", wrong, wrong == 0 ? "OK" : "FAILED");
  printLine("# Avg bus bandwidth    : {:g}",
            bandwidth / static_cast<double>((options.inPlace ? 2 : 1) * rows.size()));
  const std::string label = traits.name + describeNumbers(rows.front().operation);
  printLine("# Played for {}: {}", label, describePlayed(played));
  if (rows.front().operation.rounds()) printLine("# Digest of {}: {:016x}", label, digest);
  printLine("#\n# Collective test concluded: {}\n#", traits.ncclTestsName);
}

void printLifecycle(Network network, Lifecycle step, uint64_t wrong) {
  printLine("# Checked over {}: {}: {}", displayName(network), describe(step), wrong == 0 ? "OK" : "FAILED");
}

void printEvidence(const Options& options, Network network, const PluginLog& plugin) {
  printLine("# All {} ranks used the network {}{}", options.ranks(), ncclName(network),
            options.nodes == 1 ? ", but collectives within one node do not cross it" : "");
  for (const auto& [transport, traffic] : plugin.sent) {
    printLine("# Braid carried {} bytes in {} messages over {}", traffic.bytes, traffic.messages, transport);
  }
  for (const auto& [mode, traffic] : plugin.collNet)
    printLine("# CollNet took {} bytes in {} operations {}", traffic.bytes, traffic.messages, mode);
  for (const std::string& line : plugin.steering) printLine("# {}", line);
}

void printComparison(const Options& options, const std::vector<Row>& rows) {
  printLine(
      "#\n# {}{} over NCCL's own sockets and over Braid (out of place, median of {} interleaved round(s))",
      traitsOf(rows.front().operation.collective).name, describeNumbers(rows.front().operation),
      options.rounds);
  printLine("# {:>12}  {:>10}  {:>10}  {:>10}  {:>10}  {:>8}  {:>6}", "message", "stock us", "Braid us",
            "stock GB/s", "Braid GB/s", "speed-up", "wrong");
  for (const Row& row : rows) {
    const Result& braid = row.results.at(0);
    const Result& stock = row.results.at(1);
    printLine("# {:>12}  {:10.1f}  {:10.1f}  {:10.2f}  {:10.2f}  {:7.2f}x  {:6}",
              formatByteSize(row.operation.bytes(options.ranks())), stock.outOfPlace.microseconds,
              braid.outOfPlace.microseconds, busBandwidth(options, row.operation, stock.outOfPlace),
              busBandwidth(options, row.operation, braid.outOfPlace),
              stock.outOfPlace.microseconds / braid.outOfPlace.microseconds, wrongIn(braid) + wrongIn(stock));
  }
  const Inputs inputs = rows.front().operation.inputs;
  if (inputs == Inputs::kWholeNumbers || inputs == Inputs::kRandomFloats)
    printLine(
        "# These made-up inputs compress better than real ones. For a fair figure, use --data or "
        "--random-bytes.");
}

void printSameBits(size_t same, size_t all) {
  printLine("# Braid's results have the same bits as stock's in {} of {} row(s){}", same, all,
            same < all ? "; the others were summed in another order" : "");
}

void printStepHeader(const Step& step) {
  printLine("#\n# Step: {}", step.description.front());
  for (const std::string& line : std::span(step.description).subspan(1)) printLine("# {}", line);
  printLine("#\n# {:<14}  {:>10}  {:>7}  {:>10}  {:>10}  {:>8}  {:>6}  {}", "collective", "bytes", "calls",
            "stock ms", "Braid ms", "speed-up", "wrong", "inputs");
}

void printPart(const Options& options, const Part& part, const Row& row) {
  const Operation& operation = part.operation;
  const Sample& braid = row.results.at(0).outOfPlace;
  const Sample& stock = row.results.at(1).outOfPlace;
  const std::string inputs =
      operation.inputs == Inputs::kTensor
          ? std::filesystem::path(options.tensors[operation.tensor].path).filename().string()
          : "random bytes";
  printLine("# {:<14}  {:10}  {:7.5g}  {:10.2f}  {:10.2f}  {:7.2f}x  {:6}  {}",
            traitsOf(operation.collective).name, operation.bytes(options.ranks()), part.times,
            part.times * stock.microseconds / 1e3, part.times * braid.microseconds / 1e3,
            stock.microseconds / braid.microseconds, braid.wrong + stock.wrong, inputs);
}

void printStepTotal(const std::vector<Part>& parts, const std::vector<Row>& rows) {
  const Sample braid = totalOf(parts, rows, 0);
  const Sample stock = totalOf(parts, rows, 1);
  printLine(
      "#\n# The step's communication takes {:.2f} ms on stock and {:.2f} ms on Braid: a speed-up of {:.2f}x",
      stock.microseconds / 1e3, braid.microseconds / 1e3, stock.microseconds / braid.microseconds);
  printLine("# {}", verdictOn(braid, stock));
  if (std::ranges::none_of(parts, [](const Part& part) { return part.operation.inputs == Inputs::kTensor; }))
    printLine("# Random bytes do not compress. To send real tensors, give --data a file of the step's type.");
  printLine("#");
}

std::string verdictOn(const Sample& braid, const Sample& stock) {
  constexpr double kMinDifference = 0.03;
  const double saved = 1 - braid.microseconds / stock.microseconds;
  if (std::abs(saved) < kMinDifference) return "Braid gains nothing here: the times are within 3%.";
  if (braid.fastest <= stock.slowest && stock.fastest <= braid.slowest)
    return "No gain is shown: the rounds differ more than the two networks do.";
  if (saved < 0) return fmt::format("Braid gains nothing here: it takes {:.0f}% longer.", -100 * saved);
  return fmt::format("Braid saves {:.0f}% of it. A job gains less where it computes while it communicates.",
                     100 * saved);
}

void printSuccess() { printLine("#\n# PASSED: every element of every rank was right"); }

void printConnected() {
  printLine("#\n# PASSED: three communicators connected, one after another; no collective ran");
}

}  // namespace braid::tools::rig
