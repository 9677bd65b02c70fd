#include "tools/doctor/shell_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "plugin/base/util/text.h"
#include "tools/common/terminal.h"
#include "tools/doctor/env_plugin.h"
#include "tools/doctor/environment.h"
#include "tools/doctor/loading.h"

namespace braid::doctor {
namespace {

std::string shellQuoted(const std::string& text) {
  // The shell must get every byte, and a terminal only text. $() would drop a line feed.
  const bool isText = tools::asText(text) == text;
  std::string quoted = "'";
  for (const unsigned char letter : text) {
    if (!isText && letter != '\n' && (letter < ' ' || letter > '~')) {
      quoted += fmt::format(R"x('"$(printf '\{:03o}')"')x", letter);
    } else {
      quoted += letter == '\'' ? "'\\''" : std::string(1, static_cast<char>(letter));
    }
  }
  return quoted + "'";
}

// A system folder at the head of the library path would change which copy of other libraries a job gets.
bool isFoundUnaided(const std::filesystem::path& library) {
  std::error_code ignored;
  const auto leadsThere = [&](const std::string& folder) {
    return equivalent(library.parent_path(), folder, ignored);
  };
  if (std::ranges::any_of(split(valueOf("LD_LIBRARY_PATH"), ':'), leadsThere)) return false;
  auto found = pathOfLibrary(kInstalledName);
  return found.ok() && equivalent(library, *found, ignored);
}

}  // namespace

std::string shellLines(const std::string& plugin, int release) {
  // Of the ways to name a plugin, only the bare suffix works in every release.
  const std::filesystem::path home = std::filesystem::canonical(std::filesystem::path(plugin).parent_path());
  const std::string folder = home;
  if (!isSameLibrary(plugin, home / kInstalledName)) {
    throw std::runtime_error(
        fmt::format("NCCL looks for {}, and {} has no such copy of {}; install Braid, or make that copy",
                    kInstalledName, folder, plugin));
  }
  std::string lines = "export NCCL_NET_PLUGIN=braid\nexport NCCL_NET=Braid\n";
  if (needsTunerNamed(release)) lines += fmt::format("export NCCL_TUNER_PLUGIN={}\n", kTunerName);
  for (const env::Default& each : defaultsOfThisHost(release))
    lines += fmt::format("export {}={}\n", each.name, shellQuoted(each.value));
  if (isFoundUnaided(home / kInstalledName)) return lines;

  for (const char* special : {":", ";", "$ORIGIN", "$LIB", "$PLATFORM", "${"}) {
    if (folder.find(special) == std::string::npos) continue;
    throw std::runtime_error(fmt::format(
        "LD_LIBRARY_PATH cannot hold {}, because of its '{}'; install Braid elsewhere", folder, special));
  }
  return lines + "export LD_LIBRARY_PATH=" + shellQuoted(folder) +
         "\"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"\n";
}

}  // namespace braid::doctor
