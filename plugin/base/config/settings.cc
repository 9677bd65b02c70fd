#include "plugin/base/config/settings.h"

#include <algorithm>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

constexpr std::string_view kOwnPrefix = "NCCL_BRAID_";

}  // namespace

Settings defaultSettings() {
  Settings settings;
  for (const SettingSpec& spec : settingsTable()) {
    if (spec.byDefault.isValue)
      (void)spec.parse(spec.byDefault.text, settings);  // a test sees that it is valid
  }
  return settings;
}

Result<Settings> parseSettings(const Environment& environment) {
  Settings settings = defaultSettings();
  for (const SettingSpec& spec : settingsTable()) {
    const auto found = environment.find(spec.name);
    const std::string value(found == environment.end() ? "" : trim(found->second));
    if (value.empty()) continue;
    const Status status =
        spec.parse(value, settings).within(format("%s=%s is not valid", spec.name, value.c_str()));
    if (status.ok()) continue;
    if (std::string_view(spec.name).starts_with(kOwnPrefix)) return status;
    settings.oddValues.push_back(status.message());
  }
  return settings;
}

std::vector<std::string> unknownSettings(const Environment& environment) {
  std::vector<std::string> known;
  for (const SettingSpec& spec : settingsTable()) {
    if (std::string_view(spec.name).starts_with(kOwnPrefix))
      known.emplace_back(spec.name + kOwnPrefix.size());
  }
  std::vector<std::string> warnings;
  for (const auto& [name, value] : environment) {
    if (!name.starts_with(kOwnPrefix)) continue;
    const std::string ending = name.substr(kOwnPrefix.size());
    if (std::ranges::count(known, ending) != 0) continue;
    const auto nearest = nearestWord(ending, known);
    warnings.push_back(name + " is not a setting of this version and has no effect" +
                       (nearest ? format("; did you mean NCCL_BRAID_%s?", nearest->c_str()) : ""));
  }
  return warnings;
}

}  // namespace braid
