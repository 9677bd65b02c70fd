#include "tools/common/locate.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <link.h>

#include <cstdlib>
#include <optional>
#include <vector>

#include "tools/common/elf_file.h"

namespace braid::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNccl = "libnccl.so.2";
constexpr const char* kNcclInWheel = "nvidia/nccl/lib/libnccl.so.2";
constexpr const char* kBuiltPlugin = "libnccl-net.so";
constexpr const char* kInstalledPlugin = "libnccl-net-braid.so";
#ifdef __aarch64__
constexpr const char* kDebianLibraries = "lib/aarch64-linux-gnu";
#else
constexpr const char* kDebianLibraries = "lib/x86_64-linux-gnu";
#endif

bool isFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path executableFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::optional<fs::path> fileOrInFolder(const fs::path& given, std::initializer_list<const char*> names) {
  if (isFile(given)) return fs::absolute(given);
  for (const char* name : names) {
    if (isFile(given / name)) return fs::absolute(given / name);
  }
  return std::nullopt;
}

std::optional<fs::path> loadersChoice(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (!library) return std::nullopt;
  std::optional<fs::path> path;
  link_map* map = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) path = fs::absolute(map->l_name);
  dlclose(library);
  return path;
}

void appendWheels(const fs::path& prefix, std::vector<fs::path>& found) {
  glob_t matches{};
  if (glob((prefix / "lib*/python3*/*-packages" / kNcclInWheel).c_str(), 0, nullptr, &matches) == 0) {
    found.insert(found.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
}

void appendActiveEnvironments(std::vector<fs::path>& found) {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const fs::path prefix = environment(variable);
    if (prefix.empty()) continue;
    appendWheels(fs::absolute(prefix), found);
    if (isFile(prefix / "lib" / kNccl))
      found.push_back(fs::absolute(prefix) / "lib" / kNccl);  // conda's package
  }
}

// Throws if there is none.
std::vector<fs::path> ncclsOnThisMachine() {
  std::vector<fs::path> found;
  if (const auto path = loadersChoice(kNccl)) found.push_back(*path);
  appendActiveEnvironments(found);
  appendWheels(executableFolder().parent_path(), found);  // An environment that is not activated.
  if (const fs::path home = environment("HOME"); !home.empty()) appendWheels(home / ".local", found);
  for (const char* prefix : {"/usr/local", "/usr"}) appendWheels(prefix, found);
  if (const fs::path own = executableFolder() / "nccl" / kNcclInWheel; isFile(own)) found.push_back(own);
  if (found.empty()) throw std::runtime_error(fmt::format("cannot find {}; {}", kNccl, kHowToGetNccl));
  return found;
}

bool hasDebugInformation(const fs::path& path) {
  try {
    return ElfFile(path).hasSection(".debug_info");
  } catch (const std::runtime_error&) {
    return false;
  }
}

// Where a build, a wheel, the packages and `meson install` leave the plugin, seen from the command's folder.
std::vector<fs::path> placesOfPlugin(const fs::path& folder) {
  std::vector<fs::path> places{folder / kBuiltPlugin};
  for (const char* libraries : {"libexec/braid", kDebianLibraries, "lib64", "lib"})
    places.push_back(folder.parent_path() / libraries / kInstalledPlugin);
  places.push_back(fs::path(BRAID_LIBDIR) / kInstalledPlugin);
  return places;
}

}  // namespace

fs::path namedNccl(const std::string& given, const char* source) {
  if (const auto path = fileOrInFolder(given, {kNccl, "lib/libnccl.so.2", kNcclInWheel})) return *path;
  throw std::runtime_error(fmt::format("{} names '{}', which is neither a file nor a folder with {}; {}",
                                       source, given, kNccl, kHowToGetNccl));
}

fs::path findNccl(const std::string& given) {
  if (!given.empty()) return namedNccl(given, "--nccl");
  if (const std::string named = environment("BRAID_NCCL"); !named.empty()) {
    return namedNccl(named, "BRAID_NCCL");
  }
  const std::vector<fs::path> found = ncclsOnThisMachine();
  for (const fs::path& path : found) {
    if (hasDebugInformation(path)) return path;
  }
  return found.front();
}

fs::path findNcclOfJob(const std::string& given) {
  if (!given.empty() || !environment("BRAID_NCCL").empty()) return findNccl(given);
  std::vector<fs::path> found;
  appendActiveEnvironments(found);
  return found.empty() ? ncclsOnThisMachine().front() : found.front();
}

fs::path findPlugin(const std::string& given) {
  if (!given.empty()) {
    if (const auto path = fileOrInFolder(given, {kBuiltPlugin, kInstalledPlugin})) return *path;
    throw std::runtime_error(
        fmt::format("--plugin names '{}', which is neither a file nor a folder with {} or {}", given,
                    kBuiltPlugin, kInstalledPlugin));
  }
  const fs::path folder = executableFolder();
  for (const fs::path& path : placesOfPlugin(folder)) {
    if (isFile(path)) return path;
  }
  if (const auto path = loadersChoice(kInstalledPlugin)) return *path;
  throw std::runtime_error(fmt::format(
      "cannot find {} in {} or an installed {}; build it with `meson compile`, or pass `--plugin PATH`",
      kBuiltPlugin, folder.string(), kInstalledPlugin));
}

}  // namespace braid::tools
