// Drives the built `braid report`.
#pragma once

#include <thread>

#include "tests/system/nccl/try_command.h"

namespace braid::test {

inline CommandResult braidReport(const std::filesystem::path& folder,
                                 const std::vector<std::string>& more = {}) {
  std::vector<std::string> arguments{testSetting("BRAID_TEST_COMMAND"), "report", folder};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return runCommand(arguments);
}

inline std::string verdictOn(const ScratchFolder& folder) {
  const CommandResult report = braidReport(folder.path());
  INFO(report.err);
  REQUIRE(report.status == 0);
  return report.out.substr(0, report.out.find("\n\n"));
}

// Waits until `braid report` says these words, as someone watching a job would.
inline std::string awaitVerdict(const ScratchFolder& folder, const std::string& words,
                                const RunningCommand& job) {
  std::string said;
  for (int tries = 0; tries < 160 && said.find(words) == std::string::npos && job.errSoFar().empty();
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    said = braidReport(folder.path()).out;
  }
  INFO(said << job.outSoFar() << job.errSoFar());
  REQUIRE(said.find(words) != std::string::npos);
  return said;
}

}  // namespace braid::test
