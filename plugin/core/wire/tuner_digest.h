#pragma once

#include <cstdint>
#include <string>

namespace braid {

// The tuner settings that the user must give all ranks alike. Ranks that differ in them may not connect.
struct TunerDigest {
  uint64_t digest = 0;  // 0 agrees with any other: a process that is no rank
  std::string summary;  // for the error

  bool agreesWith(const TunerDigest& other) const {
    return digest == 0 || other.digest == 0 || digest == other.digest;
  }
};

}  // namespace braid
