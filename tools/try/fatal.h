// Ends a rank's process from code that NCCL called, where an exception cannot travel.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

namespace braid::tools::rig {

// Marks the lines of a rank's log that the command shows to the user.
inline constexpr const char* kFatalPrefix = "stand-in GPU: ";

[[noreturn]] inline void fatal(const std::string& why) {
  std::fprintf(stderr, "%s%s\n", kFatalPrefix, why.c_str());
  _exit(1);
}

}  // namespace braid::tools::rig
