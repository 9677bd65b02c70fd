#include "tools/tuner/forcing.h"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/base/util/text.h"

namespace braid::tools {
namespace {

constexpr std::array kForcingVariables = {"NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS",
                                          "NCCL_MIN_NCHANNELS"};
// A forced choice overrules the tuner, so these may differ.
constexpr std::array kOverruledVariables = {"NCCL_BRAID_TUNER", "NCCL_BRAID_TUNER_FILE"};
constexpr int kMaxChannels = 64;

std::string valueIn(const ab::Variables& variables, const std::string& name) {
  return variables.contains(name) ? variables.at(name) : "";
}

// So that all_reduce, all-reduce and AllReduce are one word.
template <class T, size_t kCount>
std::optional<T> named(const std::array<const char*, kCount>& names, std::string_view word) {
  const auto bare = [](std::string_view text) {
    std::string letters = lowerCase(trim(text));
    std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
    return letters;
  };
  const auto found = std::ranges::find(names, bare(word), bare);
  if (found == names.end()) return std::nullopt;
  return static_cast<T>(found - names.begin());
}

// The part of a value such as "Ring;allreduce:Tree" that applies.
std::string partFor(const std::string& value, tuner::Collective collective) {
  std::string applies;
  for (const std::string& part : split(value, ';')) {
    const size_t colon = part.find(':');
    if (colon == std::string::npos || collectiveNamed(part.substr(0, colon)) == collective) {
      applies = part.substr(colon + 1);
    }
  }
  return applies;
}

std::string otherDifference(const ab::Variables& arm, const ab::Variables& baseline) {
  for (const ab::Variables* variables : {&arm, &baseline}) {
    for (const auto& [name, value] : *variables) {
      const bool expected =
          std::ranges::count(kForcingVariables, name) + std::ranges::count(kOverruledVariables, name) > 0;
      if (!expected && valueIn(arm, name) != valueIn(baseline, name)) return name;
    }
  }
  return {};
}

}  // namespace

std::optional<tuner::Collective> collectiveNamed(std::string_view name) {
  return named<tuner::Collective>(tuner::kCollectiveNames, name.substr(0, name.find("_perf")));
}

ab::Variables forcingIn(const results::Evidence& evidence) {
  ab::Variables variables;
  for (const char* name : kForcingVariables) {
    if (const std::string value = evidence.textOf(name); !value.empty()) variables[name] = value;
  }
  return variables;
}

ab::Variables variablesOf(const ab::Arm& arm) {
  ab::Variables variables = arm.variables;
  if (!arm.logs.empty()) variables.merge(forcingIn(arm.logs.front().evidence));
  return variables;
}

bool forcesNothing(const ab::Variables& variables) {
  // Excluding some, as NCCL_PROTO=^LL128 does, still leaves the choice to NCCL.
  return std::ranges::all_of(std::array{"NCCL_ALGO", "NCCL_PROTO"}, [&](const char* name) {
    const std::string value = valueIn(variables, name);
    return value.empty() || value.find_first_of("^,") != std::string::npos;
  });
}

Forcing forcingOf(const ab::Variables& arm, const ab::Variables& baseline, tuner::Collective collective) {
  using namespace tuner;
  const auto algorithm = named<Algorithm>(kAlgorithmNames, partFor(valueIn(arm, "NCCL_ALGO"), collective));
  const auto protocol = named<Protocol>(kProtocolNames, partFor(valueIn(arm, "NCCL_PROTO"), collective));
  const auto isLeft = [&](const char* name) {
    return partFor(valueIn(arm, name), collective) == partFor(valueIn(baseline, name), collective);
  };
  if ((!algorithm && !protocol) || (!algorithm && !isLeft("NCCL_ALGO")) ||
      (!protocol && !isLeft("NCCL_PROTO")))
    return {.whyNot = "does not force one NCCL_ALGO, one NCCL_PROTO or both, as a rule must"};
  Rule rule{.choice = {algorithm.value_or(Algorithm::kRing), protocol.value_or(Protocol::kSimple)},
            .anyAlgorithm = !algorithm,
            .anyProtocol = !protocol};
  if (!implements(rule.choice.algorithm, collective) ||
      !implements(rule.choice.algorithm, rule.choice.protocol)) {
    return {.whyNot = fmt::format("forces what NCCL does not have for {}", nameOf(collective))};
  }
  if (const std::string other = otherDifference(arm, baseline); !other.empty()) {
    return {.whyNot = fmt::format("also changes {}, which a rule cannot", other)};
  }

  const auto changes = [&](const char* name) { return valueIn(arm, name) != valueIn(baseline, name); };
  const std::string maximum = valueIn(arm, "NCCL_MAX_NCHANNELS");
  const auto channels = changes("NCCL_MAX_NCHANNELS") ? parseInteger(maximum, 0).value_or(-1) : 0;
  // A least count can add channels, and a rule cannot.
  if (changes("NCCL_MIN_NCHANNELS") || channels < 0 || channels > kMaxChannels ||
      (channels > 0 && !takesChannels(rule.choice.algorithm))) {
    return {.whyNot =
                "sets channels as a rule cannot: a rule only caps those of Ring and Tree, like "
                "NCCL_MAX_NCHANNELS"};
  }
  rule.choice.channels = static_cast<int>(channels);
  return {rule};
}

}  // namespace braid::tools
