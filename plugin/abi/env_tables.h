// NCCL's env plugin, which answers in place of getenv. v1 came with NCCL 2.28.7, and v2 with 2.30.7.
#pragma once

#include "plugin/abi/nccl_types.h"

namespace braid::nccl {

struct EnvV1 {
  const char* name;
  Result (*init)(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix);
  Result (*finalize)();
  const char* (*getEnv)(const char* name);
};

struct EnvV2 {
  const char* name;
  Result (*init)(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix, Logger logger);
  Result (*finalize)();
  const char* (*getEnv)(const char* name);
};

}  // namespace braid::nccl
