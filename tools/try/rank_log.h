// What one process's NCCL log says.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace braid::tools::rig {

struct RankLog {
  static RankLog read(const std::filesystem::path& file);

  std::vector<std::string> networks;  // One for each rank of each communicator.
  // Warnings, why a plugin was not loaded, and whatever else was printed. Each only once.
  std::vector<std::string> problems;
  std::string text;
};

}  // namespace braid::tools::rig
