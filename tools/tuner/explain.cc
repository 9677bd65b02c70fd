#include "tools/tuner/explain.h"

#include <fmt/core.h>

#include "tools/common/byte_size.h"
#include "tools/tuner/value_of.h"
#include "tuner/cutting.h"
#include "tuner/policy.h"
#include "tuner/stock_table.h"

namespace braid::tools {
namespace {

using namespace tuner;

constexpr const char* kExplainRow = "{:>10}  {:<12} {:>10}  {:<15} {:>10} {:>6}  {}\n";

Steering steeringFor(const ExplainOptions& options) {
  Environment environment = processEnvironment();
  environment["NCCL_BRAID_TUNER"] = "model";
  // Each is tried alone first, so that an error blames the option and not the variable.
  if (!options.instance.empty()) {
    valueOf(findProfile(options.instance), "--instance");
    environment["NCCL_BRAID_INSTANCE"] = options.instance;
  }
  if (!options.rules.empty()) {
    valueOf(loadRules(options.rules), "--rules");
    environment["NCCL_BRAID_TUNER_FILE"] = options.rules;
  }
  Steering steering = valueOf(loadSteering(environment, "/sys"));
  if (!steering.profile) {
    throw std::runtime_error(
        "this machine has no profile, so NCCL's choices stand; name an instance type with --instance (braid "
        "tuner profiles lists them)");
  }
  return steering;
}

const char* limitText(Limit limit) {
  constexpr std::array kTexts = {
      "latency", "the NICs", "one connection's rate", "the window", "the cost of messages", "the GPUs"};
  return kTexts[static_cast<size_t>(limit)];
}

std::string amountText(double bytes) {
  if (bytes < 1 << 20) return fmt::format("{:.1f} KiB", bytes / (1 << 10));
  return fmt::format("{:.1f} MiB", bytes / (1 << 20));
}

std::string differenceText(const Estimate& ours, const Estimate& theirs) {
  if (ours.hops < theirs.hops && (theirs.limit == Limit::kHops || ours.limit == Limit::kHops))
    return fmt::format("{:.0f} hops, not {:.0f}", ours.hops, theirs.hops);
  if (ours.nodeBytes < 0.99 * theirs.nodeBytes)
    return fmt::format("a node sends {}, not {}", amountText(ours.nodeBytes), amountText(theirs.nodeBytes));
  if (theirs.limit == Limit::kHops) return "each hop is shorter";
  if (theirs.limit == Limit::kNic) return "keeps the NICs busier";
  return fmt::format("less held back by {}", limitText(theirs.limit));
}

std::string rowFor(const Steering& steering, const Policy& policy, const Call& call, bool ll128) {
  const Cluster& cluster = *policy.cluster();
  const CostTable table = stockTable(cluster, call, ll128);
  const Choice stock = cheapestOf(table).value_or(Choice{});
  const Decision decision = policy.decide(call, table);
  Choice chosen = decision.choice.value_or(stock);
  const Estimate theirs = estimate(cluster, call, stock);
  const Estimate ours = estimate(cluster, call, chosen);

  std::string why = wordsFor(decision.reason);
  if (decision.reason == Reason::kRule) {
    why = fmt::format("the rule on line {} of {}", decision.ruleLine, steering.rulesFile);
  } else if (decision.reason != Reason::kDeterministic) {
    why = chosen == stock ? wordsFor(Reason::kNoGain) : differenceText(ours, theirs);
    why += fmt::format("; bound by {}", limitText(ours.limit));
  }
  if (chosen.channels != 0)
    chosen.channels = usedChannels(cluster, call.collective, static_cast<double>(call.bytes), chosen);
  return fmt::format(kExplainRow, formatByteSize(call.bytes), choiceText(stock),
                     fmt::format("{:.1f}", theirs.us), choiceText(chosen), fmt::format("{:.1f}", ours.us),
                     fmt::format("{:.2f}", theirs.us / ours.us), why);
}

}  // namespace

std::string choiceText(const Choice& choice) {
  return fmt::format("{}/{}{}", nameOf(choice.algorithm), nameOf(choice.protocol),
                     choice.channels == 0 ? "" : fmt::format(" x{}", choice.channels));
}

std::string explain(const ExplainOptions& options) {
  const Steering steering = steeringFor(options);
  const Profile& profile = steering.profile.value();
  const int gpus = options.gpus != 0 ? options.gpus : std::max(profile.gpus, 1);
  if (profile.gpus != 0 && gpus > profile.gpus)
    throw std::runtime_error(fmt::format("--gpus is {}, but {} has {}", gpus, profile.name, profile.gpus));

  std::string text = fmt::format("# {}\n", steering.summary());
  for (const std::string& warning : steering.warnings) text += fmt::format("# Warning: {}\n", warning);
  const Policy policy(steering, options.nodes, options.nodes * gpus);
  if (policy.cluster() == nullptr)
    return text + "# One node does not use the network, so NCCL's choices stand unless a rule matches.\n";

  const Cluster& cluster = *policy.cluster();
  const bool ll128 = options.ll128.value_or(likelyHasLl128(profile));
  text +=
      fmt::format("# {} nodes x {} GPUs on {} x {:g} Gb/s, {:g} us one way, about {} channels, LL128 {}\n",
                  options.nodes, gpus, cluster.nics, profile.nicGbps, profile.latencyUs, cluster.channels,
                  ll128 ? "allowed" : "not allowed");
  text +=
      "# Times are the model's estimates. NCCL's choice is 2.28's among Ring, Tree and PAT, also "
      "estimated.\n";
  for (const Collective collective : options.collectives) {
    text += fmt::format("\n{}\n", nameOf(collective));
    text += fmt::format(kExplainRow, "Size", "NCCL", "us", "Braid", "us", "Gain", "Why");
    for (size_t bytes = options.minBytes; bytes <= options.maxBytes; bytes *= options.factor)
      text += rowFor(steering, policy, {collective, bytes}, ll128);
  }
  return text;
}

}  // namespace braid::tools
