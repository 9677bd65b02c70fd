// The header of a safetensors file: a length in 8 bytes, then JSON that says where each tensor lies.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace braid::tools::rig {

struct StoredTensor {
  std::string dtype;
  std::string_view bytes;
};

bool looksLikeSafetensors(std::string_view file);

// In the order in which they are stored. Throws std::invalid_argument with words that follow the file's name.
std::vector<StoredTensor> tensorsIn(std::string_view file);

}  // namespace braid::tools::rig
