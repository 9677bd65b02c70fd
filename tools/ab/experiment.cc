#include "tools/ab/experiment.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "plugin/base/util/text.h"
#include "tools/results/lines.h"

namespace braid::ab {
namespace {

// The length of the "NAME=" that starts the text, or 0.
size_t assignmentLength(std::string_view text) {
  const auto inName = [](char c) { return results::isLetter(c) || results::isDigit(c) || c == '_'; };
  const size_t end = std::ranges::find_if_not(text, inName) - text.begin();
  return end > 0 && !results::isDigit(text[0]) && text.substr(end).starts_with('=') ? end + 1 : 0;
}

// Values hold spaces, commas and semicolons too, so only the next assignment ends one.
size_t valueLength(std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = trim(text.substr(at + 1));
    const bool separates = trim(text.substr(at, 1)).empty() ||
                           ((text[at] == ',' || text[at] == ';') && rest.starts_with("NCCL_"));
    if (separates && assignmentLength(rest) > 0) return at;
  }
  return text.size();
}

std::string_view unquoted(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::string shellWord(const std::string& word) {
  const auto plain = [](char c) {
    return results::isLetter(c) || results::isDigit(c) ||
           std::string_view("_-+=/.,:@%").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

void Experiment::note(const std::string& text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
}

void applyMetric(const MetricOptions& options, Measure& measure) {
  if (options.pattern) {
    measure.metric.emplace(*options.pattern, options.skip.value_or(0));
    measure.higherIsBetter = false;
  } else if (options.skip && measure.metric) {
    measure.metric = results::Metric(measure.metric->pattern(), *options.skip);
  } else if (!measure.metric && (options.skip || options.higherIsBetter)) {
    throw std::invalid_argument("--skip and --higher-is-better need --metric");
  }
  measure.higherIsBetter |= options.higherIsBetter;
}

Arm parseArm(std::string_view text) {
  const auto wrong = [whole = text](const std::string& why) {
    return std::invalid_argument(
        fmt::format("'{}' {}; write an arm as 'tree: NCCL_ALGO=Tree NCCL_PROTO=LL'", whole, why));
  };
  Arm arm;
  text = trim(text);
  if (assignmentLength(text) == 0) {
    const size_t colon = std::min(text.find(':'), text.size());
    arm.name = trim(text.substr(0, colon));
    if (arm.name.find('=') != std::string::npos) throw wrong("does not start with a name or a variable");
    if (arm.name.starts_with("NCCL_")) throw wrong("gives the variable no value");
    text = trim(text.substr(std::min(colon + 1, text.size())));
  }
  while (!text.empty()) {
    const size_t start = assignmentLength(text);
    if (start == 0) throw wrong("has something other than VARIABLE=VALUE after its name");
    const std::string name(text.substr(0, start - 1));
    text.remove_prefix(start);
    const size_t length = valueLength(text);
    const std::string_view value = unquoted(trim(text.substr(0, length)));
    if (value.starts_with("NCCL_") && assignmentLength(value) > 0)
      throw wrong("needs a colon after its name");
    if (!arm.variables.emplace(name, value).second) throw wrong("sets " + name + " twice");
    text = trim(text.substr(std::min(length + 1, text.size())));
  }
  return arm;
}

void addStockArms(std::vector<Arm>& arms, const Variables& inherited) {
  Arm stock{"stock", {{"NCCL_NET_PLUGIN", "none"}, {"NCCL_NET", ""}}};
  // With NCCL_NET, a plugin that does not load fails the run.
  const Arm braid{"braid", {{"NCCL_NET_PLUGIN", "braid"}, {"NCCL_NET", "Braid"}}};
  for (const char* name : {"NCCL_ENV_PLUGIN", "NCCL_TUNER_PLUGIN"}) {
    // Another maker's plugin stays in both.
    if (!inherited.contains(name) || inherited.at(name).find("braid") != std::string::npos)
      stock.variables[name] = "";
  }
  nameArms(arms);
  for (Arm& arm : arms) arm.variables.insert(braid.variables.begin(), braid.variables.end());
  arms.insert(arms.begin(), {stock, braid});
}

void nameArms(std::vector<Arm>& arms) {
  std::set<std::string> taken;
  for (Arm& arm : arms) {
    if (arm.name.empty()) {
      std::vector<std::string> words;
      for (const auto& [name, value] : arm.variables) {
        words.push_back(fmt::format("{}={}", name.substr(name.starts_with("NCCL_") ? 5 : 0), value));
      }
      arm.name = join(words, " ");
    }
    const std::string wanted = arm.name.empty() ? "default" : arm.name;
    arm.name = wanted;
    for (int copy = 2; !taken.insert(arm.name).second; ++copy)
      arm.name = fmt::format("{} ({})", wanted, copy);
  }
}

std::string variablesText(const Variables& variables) {
  std::vector<std::string> words;
  for (const auto& [name, value] : variables) {
    if (!value.empty()) words.push_back(name + "=" + shellWord(value));
  }
  return join(words, " ");
}

std::string commandText(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shellWord);
  return join(quoted, " ");
}

}  // namespace braid::ab
