// The reduction servers of one job: processes of `braid reducer` that never outlive it or the command.
#pragma once

#include "tools/common/subprocess.h"
#include "tools/try/workspace.h"

namespace braid::tools::rig {

class Reducers {
 public:
  explicit Reducers(const Workspace& workspace) : workspace_(workspace) {}

  // Returns once it listens, on loopback.
  void add(const std::vector<std::string>& environment);
  // Makes a rank use all of them, if there are any.
  void announceIn(std::vector<std::string>& environment) const;

 private:
  std::string secretFile() const { return workspace_.libraryFolder() / "secret"; }

  const Workspace& workspace_;
  std::vector<Subprocess> processes_;
  std::string addresses_;
};

}  // namespace braid::tools::rig
