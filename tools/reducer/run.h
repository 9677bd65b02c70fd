#pragma once

#include "plugin/base/net/address.h"
#include "plugin/base/util/status.h"

namespace braid::tools::reducer {

struct Options {
  Endpoint listen;
  std::string secretFile;
  size_t memoryBytes = size_t{4} << 30;
  bool verbose = false;
};

size_t minMemoryBytes();

// Takes over the process's signals, limits and log, and serves until SIGTERM or SIGINT.
Status run(const Options& options);

}  // namespace braid::tools::reducer
