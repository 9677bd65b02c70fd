#include "tools/ab/vetting.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "plugin/base/util/text.h"
#include "tools/common/file_kind.h"

namespace braid::ab {
namespace {

using results::Evidence;
using results::Log;
using results::Table;

// Every process that has one of these set says so.
constexpr std::array kAlwaysLogged = {"NCCL_ALGO", "NCCL_PROTO", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS"};
// These are the same on every rank and in every run of an arm.
constexpr std::array kSteadyFacts = {Evidence::kNetwork, Evidence::kTransport, Evidence::kTuner,
                                     Evidence::kProfile, Evidence::kDigest,    "NCCL_ALGO",
                                     "NCCL_PROTO",       "NCCL_MAX_NCHANNELS"};

constexpr const char* kCure =
    "Let the variables reach every rank (mpirun $BRAID_AB_EXPORTS, srun --export=ALL) and nothing override "
    "them";

struct Finding {
  bool confirmed = false;
  std::string contradiction;  // Follows "the log".
};

bool sameValue(const std::string& one, const std::string& other) {
  const auto number = parseInteger(one, 0);
  return lowerCase(one) == lowerCase(other) || (number && number == parseInteger(other, 0));
}

// For a fact that each process logs, if `due`.
Finding expectEverywhere(const Evidence& evidence, const std::string& fact, const std::string& value,
                         bool due) {
  const std::string seen = evidence.textOf(fact);
  if (seen.empty()) return {.contradiction = due ? fmt::format("has no line about the {}", fact) : ""};
  if (!sameValue(seen, value)) return {.contradiction = fmt::format("says {} {}", fact, seen)};
  const Evidence::Hosts hosts = evidence.hostsOf(fact);
  for (const std::string& host : evidence.hostsOf(Evidence::kNetwork)) {
    if (!hosts.empty() && !hosts.contains(host))
      return {.contradiction = "shows that it did not reach " + host};
  }
  return {.confirmed = true};
}

Finding checkPlugin(const Evidence& evidence, const std::string& plugin) {
  const std::string network = evidence.textOf(Evidence::kNetwork);
  if (plugin.find("braid") != std::string::npos) {
    return expectEverywhere(evidence, Evidence::kNetwork, "Braid", false);
  }
  if (network.empty()) return {};
  const bool builtIn = network == "Socket" || network == "IB";
  if (plugin.empty()) return {.confirmed = builtIn};
  if (builtIn == (lowerCase(plugin) == "none")) return {.confirmed = true};
  return {.contradiction = "says network " + network};
}

Finding checkInstance(const Evidence& evidence, const std::string& instance) {
  const std::string profile = evidence.textOf(Evidence::kProfile);
  if (profile == "none" && !instance.empty() && evidence.textOf(Evidence::kTuner) != "off") {
    return {.contradiction = "says profile none"};
  }
  return {.confirmed = sameValue(profile, instance) || (instance.empty() && !profile.empty())};
}

// Rules show only in the digest, which must then differ from that of arms with other rules.
Finding checkRules(const Experiment& experiment, const Evidence& evidence, const std::string& name,
                   const std::string& file) {
  const std::string digest = evidence.textOf(Evidence::kDigest);
  const auto looksAlike = [&](const Arm& other) {
    const auto theirs = other.variables.find(name);
    return (theirs == other.variables.end() || theirs->second != file) && !other.logs.empty() &&
           other.logs.front().evidence.textOf(Evidence::kDigest) == digest;
  };
  return {.confirmed = !digest.empty() && std::ranges::none_of(experiment.arms, looksAlike)};
}

Finding checkVariable(const Experiment& experiment, const Arm& arm, const Evidence& evidence,
                      const std::string& name, const std::string& value) {
  const bool hasInfo = !evidence.valuesOf(Evidence::kNetwork).empty();
  if (name == "NCCL_BRAID_TUNER") {
    return expectEverywhere(evidence, Evidence::kTuner, value.empty() ? "model" : value,
                            hasInfo && !value.empty());
  }
  if (name == "NCCL_BRAID_INSTANCE") return checkInstance(evidence, value);
  if (name == "NCCL_BRAID_TUNER_FILE") return checkRules(experiment, evidence, name, value);
  if (name == "NCCL_BRAID_TRANSPORT") {
    if (value.empty() || sameValue(value, "auto")) return {.confirmed = true};
    return expectEverywhere(evidence, Evidence::kTransport, value, hasInfo);
  }
  if (name == "NCCL_NET" && !value.empty())
    return expectEverywhere(evidence, Evidence::kNetwork, value, false);
  const auto network = arm.variables.find("NCCL_NET");
  if (name == "NCCL_NET_PLUGIN" && (network == arm.variables.end() || network->second.empty())) {
    return checkPlugin(evidence, value);
  }

  const std::string seen = evidence.textOf(name);
  const Finding other{.contradiction = fmt::format("says {} {}", name, seen)};
  if (value.empty()) return seen.empty() ? Finding{.confirmed = true} : other;
  if (std::ranges::find(kAlwaysLogged, name) != kAlwaysLogged.end()) {
    const bool logsVariables =
        experiment.interleaved() || std::ranges::any_of(evidence.facts(), [](const auto& fact) {
          return fact.first.starts_with("NCCL_");
        });
    return expectEverywhere(evidence, name, value, hasInfo && logsVariables);
  }
  // NCCL spells some values anew, such as a level by its name.
  if (sameValue(seen, value)) return {.confirmed = true};
  return parseInteger(seen, 0) && parseInteger(value, 0) ? other : Finding{};
}

std::string unsteadyFact(const Arm& arm, const Log& log) {
  for (const char* fact : kSteadyFacts) {
    if (fact == std::string_view(Evidence::kProfile)) continue;  // Only its figures count, in the digest.
    const std::string seen = log.evidence.textOf(fact);
    if (log.evidence.valuesOf(fact).size() > 1) return fmt::format("{} mixes {} {}", log.file, fact, seen);
    const Log& first = arm.logs.empty() ? log : arm.logs.front();
    const std::string before = first.evidence.textOf(fact);
    if (!seen.empty() && !before.empty() && seen != before) {
      return fmt::format("{} says {} {}, but {} of the same arm says {}", log.file, fact, seen, first.file,
                         before);
    }
  }
  return {};
}

void checkArm(Experiment& experiment, const Arm& arm, const Log& log, bool unchecked) {
  const auto contradict = [&](const std::string& what) {
    if (unchecked) return experiment.note(what);
    throw std::runtime_error(fmt::format("{}. {}, or pass --unchecked", what, kCure));
  };
  std::vector<std::string> unconfirmed;
  for (const auto& [name, value] : arm.variables) {
    const Finding finding = checkVariable(experiment, arm, log.evidence, name, value);
    if (!finding.contradiction.empty()) {
      contradict(fmt::format("arm '{}' has {}{}, but {} {}", arm.name, name,
                             value.empty() ? " unset" : "=" + value, log.file, finding.contradiction));
    } else if (!finding.confirmed && !value.empty() && name.starts_with("NCCL_")) {
      unconfirmed.push_back(name);
    }
  }
  if (!unconfirmed.empty()) {
    experiment.note(fmt::format("the logs of '{}' do not show whether {} took effect", arm.name,
                                join(unconfirmed, ", ")));
    if (log.evidence.facts().empty()) {
      experiment.note(
          experiment.interleaved()
              ? fmt::format(
                    "NCCL_DEBUG=INFO had no effect, so the arms' variables may have had none either. {}",
                    kCure)
              : "logs show their arm only if they are made with NCCL_DEBUG=INFO");
    }
  }
  if (const std::string unsteady = unsteadyFact(arm, log); !unsteady.empty()) contradict(unsteady);

  // NCCL_DEBUG travels with the arm's variables, so a silent node has missed them all.
  const auto heard = std::ssize(log.evidence.hostsOf(Evidence::kNetwork));
  const int nodes = log.tables.empty() ? 0 : std::ranges::max_element(log.tables, {}, &Table::nodes)->nodes;
  if (experiment.interleaved() && !arm.variables.empty() && heard > 0 && heard < nodes) {
    contradict(fmt::format("{} has NCCL's lines from only {} of {} nodes", log.file, heard, nodes));
  }
}

void checkProgram(Experiment& experiment, const Log& log) {
  if (!log.reading.whyNone.empty()) throw std::runtime_error(log.file + " " + log.reading.whyNone);
  const auto hasFailed = [](const Table& table) { return table.status() == "failed"; };
  if (const auto table = std::ranges::find_if(log.tables, hasFailed); table != log.tables.end())
    throw std::runtime_error(fmt::format("{} is of a run that failed: {}", log.file, table->failure));
  if (experiment.measure.kind() == Measure::Kind::kWallTime) {
    experiment.note(
        "the command prints no table of nccl-tests, so its wall time counts, start-up included; --metric "
        "takes "
        "a figure from its output");
  }
  if (log.evidence.hostsOf(Evidence::kNetwork).size() == 1)
    experiment.note("NCCL's lines come from one host; a job on one node sends nothing over the network");
}

// A run that printed fewer may have been cut short.
void noteUnevenRuns(Experiment& experiment) {
  size_t fewest = SIZE_MAX, most = 0;
  std::string shortest;
  for (const Arm& arm : experiment.arms) {
    for (const Log& log : arm.logs) {
      if (log.reading.matches < fewest) shortest = log.file;
      fewest = std::min(fewest, log.reading.matches);
      most = std::max(most, log.reading.matches);
    }
  }
  if (fewest < most)
    experiment.note(
        fmt::format("--metric matches {} times in {}, and up to {} in other runs", fewest, shortest, most));
}

void checkTables(Experiment& experiment, const Log& log) {
  if (!log.hasRows()) {
    const bool mayBeOfProgram =
        log.tables.empty() && log.warnings.empty() && (log.kind.empty() || log.kind == tools::kNcclLog);
    throw std::runtime_error(log.whyNoRows() +
                             (mayBeOfProgram ? ". For another program, give --metric" : ""));
  }
  for (const Table& table : log.tables) {
    if (table.ranks == 1) {
      throw std::runtime_error(
          log.file +
          " is a run of one rank, which sends nothing. If a launcher started several, build "
          "nccl-tests with MPI=1 against that launcher's MPI");
    }
    if (table.ranks == 0) experiment.note("some logs list no ranks, so a run of one rank would go unnoticed");
    if (table.nodes == 1) experiment.note("some runs were on one node, where the network carries nothing");
    if (table.status() == "ok") continue;
    const std::string why = table.failure.empty() ? join(log.warnings, "; ") : table.failure;
    const bool failed = table.status() == "failed";
    if (experiment.interleaved())
      throw std::runtime_error(
          fmt::format("{} {}: {}", log.file, failed ? "is of a run that failed" : "is incomplete", why));
    experiment.note(
        fmt::format("{} run in {} is left out: {}", failed ? "a failed" : "an incomplete", log.file, why));
  }
}

// nccl-tests fills its buffers with patterns, which may shrink many times over.
void noteCompression(Experiment& experiment, const Arm& arm) {
  constexpr double kMaxRatioInTraining = 3;
  Evidence::Traffic total;
  for (const Log& log : arm.logs) {
    total.payloadBytes += log.evidence.compressed().payloadBytes;
    total.wireBytes += log.evidence.compressed().wireBytes;
  }
  if (total.wireBytes <= 0) return;
  const double ratio = total.payloadBytes / total.wireBytes;
  experiment.note(
      fmt::format("'{}' compressed its traffic {:.2f} times{}", arm.name, ratio,
                  ratio > kMaxRatioInTraining
                      ? ", which is unlike training: bf16 tensors shrink 1.4 times. For the network alone, "
                        "set NCCL_BRAID_COMPRESS=0"
                      : "; bf16 tensors from training shrink 1.4 times, and fp32 ones 1.2 to 2.8 times"));
}

}  // namespace

void refuseWrongResults(const Log& log) {
  if (std::ranges::any_of(log.tables, &Table::wrong)) {
    throw std::runtime_error(log.file +
                             " has wrong results, so its times mean nothing; find their cause first");
  }
}

void vet(Experiment& experiment, const Arm& arm, const Log& log, bool unchecked) {
  refuseWrongResults(log);
  if (experiment.measure.kind() == Measure::Kind::kTables) {
    checkTables(experiment, log);
  } else {
    checkProgram(experiment, log);
  }
  checkArm(experiment, arm, log, unchecked);
}

void vetAll(Experiment& experiment, bool unchecked) {
  for (const Arm& arm : experiment.arms) {
    for (const Log& log : arm.logs) vet(experiment, arm, log, unchecked);
    noteCompression(experiment, arm);
  }
  noteUnevenRuns(experiment);
}

std::string evidenceText(const Arm& arm) {
  std::vector<std::string> facts;
  for (const char* fact : kSteadyFacts) {
    const std::string value = arm.logs.empty() ? "" : arm.logs.front().evidence.textOf(fact);
    if (!value.empty()) facts.push_back(fmt::format("{} {}", fact, value));
  }
  return join(facts, ", ");
}

}  // namespace braid::ab
