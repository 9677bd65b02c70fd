#include "tools/doctor/settings_list.h"

#include <fmt/core.h>

#include <regex>

#include "plugin/base/config/settings.h"
#include "plugin/base/util/text.h"
#include "tools/common/terminal.h"

namespace braid::doctor {
namespace {

std::string withoutMarkup(const char* markdown) {
  static const std::regex kMarkup(R"(\[([^\]]+)\]\([^)]*\)|`)");
  return std::regex_replace(markdown, kMarkup, "$1");
}

std::string wrapped(const std::string& text) {
  constexpr size_t kWidth = 96;
  std::string lines;
  std::string line;
  for (const std::string& word : split(text, ' ')) {
    if (line.size() + word.size() >= kWidth) lines += "   " + std::exchange(line, "") + "\n";
    line += " " + word;
  }
  return lines + "   " + line + "\n";
}

}  // namespace

std::string listSettings() {
  const Environment environment = processEnvironment();
  std::string text;
  for (const SettingSpec& spec : settingsTable()) {
    const auto value = environment.find(spec.name);
    const std::string byDefault = withoutMarkup(spec.byDefault.text);
    text += fmt::format(
        "{}{}{}\n{}", spec.name, value == environment.end() ? "" : "=" + tools::asText(value->second),
        byDefault.empty() ? "" : "  (default: " + byDefault + ")", wrapped(withoutMarkup(spec.help)));
  }
  return text;
}

}  // namespace braid::doctor
