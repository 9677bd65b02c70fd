#include "tools/tuner/check.h"

#include <fmt/core.h>

#include "tools/common/file_kind.h"
#include "tools/common/terminal.h"
#include "tools/tuner/value_of.h"
#include "tuner/profile.h"
#include "tuner/rule_shadows.h"
#include "tuner/rules.h"
#include "tuner/user_text.h"

namespace braid::tools {
namespace {

std::string checkProfile(const std::string& text, const std::string& path, bool withContents) {
  const tuner::Profile profile = valueOf(tuner::parseProfile(text, path));
  return fmt::format("{}{}: profile {}, {} x {} Gb/s {}, latency {} us\n",
                     withContents ? profileText(profile) : "", path, profile.name, profile.nics,
                     profile.nicGbps, nameOf(profile.nic), profile.latencyUs);
}

std::string checkRules(const std::string& text, const std::string& path, bool withContents) {
  const tuner::RuleFile file = valueOf(tuner::parseRules(text, path));
  std::string report;
  if (withContents) {
    report = tuner::ruleHeader() + "\n";
    for (const tuner::Rule& rule : file.rules) report += ruleText(rule) + "\n";
  }
  for (const std::string& warning : file.warnings) report += fmt::format("warning: {}\n", warning);
  const std::vector<tuner::Shadow> shadows = findShadows(file.rules);
  for (const tuner::Shadow& shadow : shadows) {
    report +=
        fmt::format("note: {}:{}: shadowed by earlier rules, from line {}; it {}\n", path, shadow.line,
                    shadow.earlierLine,
                    shadow.isFallback ? "applies only where NCCL excludes their choice" : "never applies");
  }
  return report + fmt::format("{}: {} {} loaded, {} skipped, {} shadowed\n", path, file.rules.size(),
                              file.rules.size() == 1 ? "rule" : "rules", file.skipped, shadows.size());
}

}  // namespace

std::string checkTunerFile(const std::string& path, bool withContents) {
  const std::string text = valueOf(tuner::readUserFile(path));
  try {
    return (tuner::looksLikeProfile(text) ? checkProfile : checkRules)(text, asText(path), withContents);
  } catch (const std::runtime_error&) {
    const std::string kind = kindOfFile(text);
    if (kind.empty() || kind == kRuleFile || kind == kProfileFile) throw;
    throw std::runtime_error(
        fmt::format("{} is {}; give rules as `braid tuner fit` prints them, or a profile as `braid tuner "
                    "profiles NAME` does",
                    path, kind));
  }
}

}  // namespace braid::tools
