// A child process that serves some ranks. It never outlives this object, or the command.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/descriptor.h"
#include "tools/common/subprocess.h"

namespace braid::tools::rig {

class RankProcess {
 public:
  // Starts this executable afresh, since the loader reads LD_LIBRARY_PATH only then. `launcher` is empty,
  // or a command that ends by executing its further arguments.
  RankProcess(int ranks, const std::string& launcher, const std::vector<std::string>& environment,
              const std::filesystem::path& log);

  pid_t pid() const { return process_.pid(); }
  int socket(int localRank) const { return sockets_.at(localRank).get(); }

  // Tells the ranks that no more orders will come.
  void dismiss() const;
  // The wait status, once the process has ended. Never blocks.
  std::optional<int> status() { return process_.poll(); }

 private:
  std::vector<Descriptor> sockets_;
  Subprocess process_;
};

}  // namespace braid::tools::rig
