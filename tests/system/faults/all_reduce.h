#pragma once

#include <sstream>

#include "tests/fixtures/support/command.h"
#include "tests/system/faults/testbed.h"

namespace braid::test {

// `braid try` with one node on each of the testbed's hosts. Every iteration's result is checked.
inline std::vector<std::string> allReduceOn(const Testbed& bed, const std::string& size, int iterations,
                                            std::vector<std::string> more) {
  const char* command = std::getenv("BRAID_TEST_COMMAND");
  more.insert(more.begin(), {command != nullptr ? command : "build/braid", "try", "--no-in-place", "-w0",
                             "-n1", "-b" + size, "-e" + size, "--rounds=" + std::to_string(iterations),
                             "--launcher=" + bed.launcher(kNear), "--launcher=" + bed.launcher(kFar)});
  return more;
}

inline std::string linesWith(const std::string& log, std::string_view text) {
  std::istringstream lines(log);
  std::string found;
  for (std::string line; std::getline(lines, line);) {
    if (line.find(text) != std::string::npos) found += line + "\n";
  }
  return found;
}

}  // namespace braid::test
