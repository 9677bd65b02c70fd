// Real values for the ranks' inputs, from a safetensors file or a raw one.
#pragma once

#include <string>

#include "tools/try/numbers.h"

namespace braid::tools::rig {

struct TensorFile {
  std::string path;
  Type type;
  std::string values;  // Little-endian, as both kinds of file hold them.

  size_t count() const { return values.size() / traitsOf(type).bytes; }
};

// The name's ending tells the kind. Of a safetensors file, this takes the tensors of the floating type that
// fills most of it. Throws with the cause and the cure.
TensorFile readTensorFile(const std::string& path);

}  // namespace braid::tools::rig
