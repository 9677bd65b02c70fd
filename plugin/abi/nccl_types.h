// NCCL's constants and callbacks. Current NCCL packages ship no plugin headers, so they are declared here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::nccl {

enum class Result : int {
  kSuccess = 0,
  kUnhandledCudaError = 1,
  kSystemError = 2,
  kInternalError = 3,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
  kInProgress = 7,
};

enum class LogLevel : int { kNone = 0, kVersion = 1, kWarn = 2, kInfo = 3, kAbort = 4, kTrace = 5 };

inline constexpr unsigned long kLogInit = 0x1;
inline constexpr unsigned long kLogNet = 0x10;
inline constexpr unsigned long kLogAll = ~0UL;

inline constexpr int kPtrHost = 1;
inline constexpr int kPtrCuda = 2;
inline constexpr int kPtrDmaBuf = 4;

inline constexpr int kNetDeviceHost = 0;
inline constexpr size_t kHandleBytes = 128;

using Logger = void (*)(LogLevel level, unsigned long flags, const char* file, int line, const char* format,
                        ...);
using ProfilerCallback = Result (*)(void** event, int type, void* parent, int64_t pluginId, void* data);

}  // namespace braid::nccl
