#include "tools/try/workspace.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "tools/try/topology.h"

namespace braid::tools::rig {
namespace {

namespace fs = std::filesystem;

fs::path makeLogFolder(const std::string& given) {
  if (given.empty()) return {};
  std::error_code error;
  fs::create_directories(given, error);
  if (error) throw std::system_error(error, "cannot make the folder for --logs, " + given);
  return given;
}

fs::path makeTemporaryFolder() {
  const char* parent = std::getenv("TMPDIR");
  std::string name = fs::absolute(parent && *parent ? parent : "/tmp") / "braid-try-XXXXXX";
  if (!mkdtemp(name.data())) {
    throw std::system_error(errno, std::generic_category(), "cannot make " + name + "; set TMPDIR");
  }
  return name;
}

}  // namespace

Workspace::Workspace(const Options& options) : logs_(makeLogFolder(options.logs)) {
  folder_ = makeTemporaryFolder();
  if (logs_.empty()) logs_ = folder_;
  std::ofstream(topologyFile()) << topologyText(options);
  if (options.instance) std::ofstream(profileFile()) << profileText(*options.instance);
}

Workspace::~Workspace() {
  std::error_code ignored;
  std::ifstream leftovers(leftoverList());
  for (std::string name; std::getline(leftovers, name);) fs::remove(name, ignored);
  fs::remove_all(folder_, ignored);
}

void Workspace::linkPlugin(const fs::path& plugin) const {
  fs::create_symlink(plugin, folder_ / "libnccl-net-braid.so");
}

fs::path Workspace::logFile(Network network, int rank) const {
  return logs_ / fmt::format("{}-rank{}.log", optionName(network), rank);
}

fs::path Workspace::reducerLogFile(size_t index) const { return logs_ / fmt::format("reducer{}.log", index); }

}  // namespace braid::tools::rig
