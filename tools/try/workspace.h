// The files of one run. All but the logs asked for go when it does.
#pragma once

#include <filesystem>

#include "tools/try/options.h"

namespace braid::tools::rig {

class Workspace {
 public:
  explicit Workspace(const Options& options);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // Makes the plugin what NCCL_NET_PLUGIN=braid finds in libraryFolder().
  void linkPlugin(const std::filesystem::path& plugin) const;
  const std::filesystem::path& libraryFolder() const { return folder_; }
  std::filesystem::path topologyFile() const { return folder_ / "topology.xml"; }
  // Of --instance. A file is used as it is, though the type's own network may not be TCP.
  std::filesystem::path profileFile() const { return folder_ / "profile"; }
  // Ranks add the names of files to remove.
  std::filesystem::path leftoverList() const { return folder_ / "leftovers"; }
  std::filesystem::path tensorStem() const { return folder_ / "tensor"; }
  // Of the process whose first rank this is.
  std::filesystem::path logFile(Network network, int rank) const;
  std::filesystem::path reducerLogFile(size_t index) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path logs_;
};

}  // namespace braid::tools::rig
