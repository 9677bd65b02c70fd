#include "plugin/abi/boundary.h"

#include <atomic>

#include "plugin/abi/alerts.h"

namespace braid::abi {
namespace {

std::atomic<nccl::Logger> ncclLogger{nullptr};

}  // namespace

void useLogger(nccl::Logger logger) {
  ncclLogger.store(logger);
  log::setSink(logThroughNccl);
}

nccl::Logger loggerInUse() { return ncclLogger.load(); }

void logThroughNccl(log::Level level, const char* file, int line, const char* text) {
  const nccl::Logger logger = ncclLogger.load();
  if (logger == nullptr) return;
  const bool warning = level <= log::Level::kWarning;
  const unsigned long flags =
      warning ? nccl::kLogAll : nccl::kLogNet | (level == log::Level::kStartUp ? nccl::kLogInit : 0);
  logger(warning ? nccl::LogLevel::kWarn : nccl::LogLevel::kInfo, flags, file, line, "NET/Braid : %s", text);
  if (level == log::Level::kAlert) showIfHidden(file, line, text);
}

}  // namespace braid::abi
