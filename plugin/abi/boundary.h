// What every table does at the edge to NCCL: logging, result codes, and letting no exception out.
#pragma once

#include <exception>

#include "plugin/abi/nccl_types.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/status.h"

namespace braid::abi {

void useLogger(nccl::Logger logger);
nccl::Logger loggerInUse();
// Allocates only for an alert.
void logThroughNccl(log::Level level, const char* file, int line, const char* text);

inline nccl::Result codeOf(const Status& status) {
  if (status.ok()) return nccl::Result::kSuccess;
  if (status.blame() == Blame::kUsage) return nccl::Result::kInvalidUsage;
  return status.blame() == Blame::kPeer ? nccl::Result::kRemoteError : nccl::Result::kSystemError;
}

// NCCL prints no cause of its own.
inline Status logged(const Status& status) {
  if (!status.ok()) log::warn(status.message());
  return status;
}

template <class Call>
nccl::Result guarded(Call call) noexcept {
  try {
    return codeOf(call());
  } catch (const std::exception& error) {
    logThroughNccl(log::Level::kWarning, __FILE__, __LINE__, error.what());
    return nccl::Result::kSystemError;
  }
}

}  // namespace braid::abi
