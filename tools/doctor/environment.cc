#include "tools/doctor/environment.h"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "plugin/base/config/settings.h"
#include "plugin/base/util/text.h"
#include "tools/common/whole_file.h"
#include "tools/doctor/nccl_release.h"

namespace braid::doctor {
namespace {

constexpr size_t kMaxConfBytes = 64 << 10;
constexpr size_t kLongestField = 1023;  // NCCL cuts names and values here
constexpr int kMaxMistakesInFile = 10;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

using Origins = std::map<std::string, std::string>;

// How NCCL takes a line otherwise than its writer meant; empty if it does not.
std::string misreadingOf(const std::string& line) {
  const size_t equals = line.find('=');
  const std::string name = line.substr(0, equals);
  if (name.find("NCCL_") == std::string::npos || name.find('#') != std::string::npos) return {};
  if (equals == std::string::npos) return "skips a line without '='";
  if (name.starts_with(kByteOrderMark)) return "takes the byte-order mark for a part of the name";
  if (!name.starts_with("NCCL_") || trim(name) != name) return "takes '" + name + "' for the name";
  const std::string value = line.substr(equals + 1, line.size() - equals - (line.ends_with('\r') ? 2 : 1));
  if (value.size() > kLongestField) return fmt::format("cuts the value at {} characters", kLongestField);
  if (value.starts_with('"') || value.starts_with('\'')) return "takes the quotes for a part of the value";
  if (value.find(" #") != std::string::npos || value.find("\t#") != std::string::npos)
    return "takes the comment for a part of the value";
  if (value.starts_with('$') || value.starts_with("~/")) return "does not expand the value as a shell would";
  return trim(value) == value ? "" : "takes the spaces for a part of the value";
}

class ConfReader {
 public:
  ConfReader(int release, Checkup& checkup) : release_(release), checkup_(checkup) {}

  void read(const std::string& path, bool isNamed) {
    const std::string text = contentsOf(path, isNamed);
    const bool keepsReturns = release_ < releaseCode(30);
    if (text.find('\0') != std::string::npos) {
      checkup_.warn("conf-misread", path + " is UTF-16 or not text, which NCCL cannot read",
                    "save it as UTF-8");
    } else if (const size_t at = text.find('\r');
               at != std::string::npos && (keepsReturns || (at + 1 < text.size() && text[at + 1] != '\n'))) {
      checkup_.warn("conf-misread",
                    path + " has carriage returns, which this NCCL takes for a part of the values",
                    "save it with Unix line ends");
    }
    int mistakes = 0;
    for (size_t start = 0, number = 1; start < text.size(); ++number) {
      const size_t end = std::min(text.find('\n', start), text.size());
      std::string line = text.substr(start, std::min(end, text.find('\0', start)) - start);
      start = end + 1;
      if (!keepsReturns && line.ends_with('\r')) line.pop_back();
      const std::string place = fmt::format("{}:{}", path, number);
      if (const std::string how = misreadingOf(line); !how.empty() && ++mistakes <= kMaxMistakesInFile) {
        checkup_.warn("conf-misread", fmt::format("{}: NCCL {}", place, how),
                      "write NAME=value and nothing else on the line, in a file without a byte-order mark");
      }
      const size_t equals = line.find('=');
      if (equals != std::string::npos && !line.starts_with('#'))
        apply(line.substr(0, std::min(equals, kLongestField)), line.substr(equals + 1, kLongestField), place);
    }
  }

  std::string originOf(const std::string& name) const {
    return origins_.contains(name) ? origins_.at(name) : kFromEnvironment;
  }

 private:
  std::string contentsOf(const std::string& path, bool isNamed) {
    struct stat about {};
    const int error = stat(path.c_str(), &about) == 0 ? 0 : errno;
    if (error != 0 && !isNamed) return {};
    try {
      if (error != 0) throw std::runtime_error("NCCL_CONF_FILE names " + path + ": " + std::strerror(error));
      if (S_ISREG(about.st_mode)) return tools::readWholeFile(path == "-" ? "./-" : path, kMaxConfBytes);
      if (path != "/dev/null") throw std::runtime_error(path + " is not a regular file");
    } catch (const std::exception& failure) {
      checkup_.warn("conf-unread", fmt::format("{}, so this report leaves it out", failure.what()),
                    fmt::format("make it a readable file of at most {} KiB", kMaxConfBytes >> 10));
    }
    return {};
  }

  void apply(const std::string& name, const std::string& value, const std::string& place) {
    if (name == "LD_LIBRARY_PATH") {
      checkup_.warn("conf-misread", place + ": LD_LIBRARY_PATH comes too late for the loader",
                    "set it in the job's environment");
    } else if (const auto earlier = variable(name.c_str()); !earlier) {
      if (setenv(name.c_str(), value.c_str(), 0) == 0) origins_[name] = place;
    } else if (*earlier != value && name.starts_with("NCCL_")) {
      checkup_.note(
          "conf-overridden",
          fmt::format("{}: {} has no effect, as the first setting wins ({})", place, name, originOf(name)),
          "keep one of the two");
    }
  }

  int release_;
  Checkup& checkup_;
  Origins origins_;
};

std::string homeFolder(int release) {
  if (release >= releaseCode(30)) return valueOf("HOME");
  const passwd* account = getpwuid(getuid());
  return account != nullptr ? account->pw_dir : "";
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void applyConfFiles(int release, Checkup& checkup) {
  ConfReader reader(release, checkup);
  const std::string named = valueOf("NCCL_CONF_FILE");
  if (!named.empty() && release >= releaseCode(23)) {
    reader.read(named, true);
  } else {
    if (!named.empty())
      checkup.warn("conf-unread", "NCCL before 2.23 does not read NCCL_CONF_FILE",
                   "use ~/.nccl.conf or /etc/nccl.conf");
    if (const std::string home = homeFolder(release); !home.empty()) reader.read(home + "/.nccl.conf", false);
  }
  reader.read("/etc/nccl.conf", false);

  for (const auto& [name, value] : processEnvironment()) {
    // People paste this report, and some put the secret itself where its file belongs.
    const bool isSecret = name.find("SECRET") != std::string::npos && access(value.c_str(), F_OK) != 0;
    checkup.variables.push_back({name, isSecret ? "(hidden)" : value, reader.originOf(name)});
  }
}

}  // namespace braid::doctor
