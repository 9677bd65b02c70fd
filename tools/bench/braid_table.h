// Braid, loaded as NCCL loads it, and the proof from its log that it carried the data.
#pragma once

#include "tools/bench/net.h"
#include "tools/bench/trial.h"

namespace braid::bench {

// The newest table that the library exports. Throws unless it is Braid's.
NetTable loadBraidTable(const std::string& pluginPath);

// Keeps the lines for confirmBraidCarried, and prints warnings at once so that they outlive a crash.
[[gnu::format(printf, 5, 6)]] void keepLogLine(nccl::LogLevel level, unsigned long flags, const char* file,
                                               int line, const char* format, ...);

// Call after the last close. Throws unless the log accounts for exactly `bytesSent`.
void confirmBraidCarried(uint64_t bytesSent, RankResult& result);

}  // namespace braid::bench
