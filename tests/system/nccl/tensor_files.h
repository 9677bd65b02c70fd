// Small files of made-up tensors.
#pragma once

#include <random>

#include "tests/system/nccl/try_command.h"
#include "tools/try/numbers.h"

namespace braid::test {

template <class T>
std::string bytesOfValue(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::string normalValues(size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, 0.02F);
  std::string bytes;
  for (size_t i = 0; i < count; ++i) bytes += bytesOfValue(T(normal(random)));
  return bytes;
}

inline std::string savedIn(const ScratchFolder& folder, const std::string& name, const std::string& bytes) {
  std::ofstream(folder.path() / name, std::ios::binary) << bytes;
  return folder.path() / name;
}

}  // namespace braid::test
