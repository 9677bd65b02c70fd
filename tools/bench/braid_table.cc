#include "tools/bench/braid_table.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdarg>
#include <mutex>
#include <stdexcept>

#include "tools/common/plugin_log.h"
#include "tools/common/terminal.h"

namespace braid::bench {
namespace {

constexpr size_t kMaxWarnings = 16;

// NCCL's logger takes no context, and the plugin's threads call it too.
struct KeptLog {
  std::mutex mutex;
  tools::PluginLog facts;
  std::vector<std::string> warnings;
} kept;

}  // namespace

NetTable loadBraidTable(const std::string& pluginPath) {
  const auto unusable = [&](std::string_view why) {
    return std::runtime_error(fmt::format("{} {}; give --plugin Braid's libnccl-net.so", pluginPath, why));
  };
  void* library = dlopen(pluginPath.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw unusable(fmt::format("cannot be loaded ({})", dlerror()));
  for (int version = kNewestNetVersion; version >= kOldestNetVersion; --version) {
    const NetTable table{dlsym(library, fmt::format("ncclNetPlugin_v{}", version).c_str()), version};
    if (!table.address) continue;
    if (table.name() != "Braid") throw unusable(fmt::format("is the plugin '{}'", table.name()));
    return table;
  }
  throw unusable("is not an NCCL net plugin");
}

void keepLogLine(nccl::LogLevel level, unsigned long, const char*, int, const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);

  const std::lock_guard lock(kept.mutex);
  if (level != nccl::LogLevel::kWarn) return kept.facts.read(text);
  tools::printMessage(std::string("WARN ") + text);
  if (kept.warnings.size() < kMaxWarnings) kept.warnings.emplace_back(text);
}

void confirmBraidCarried(uint64_t bytesSent, RankResult& result) {
  const std::lock_guard lock(kept.mutex);
  if (kept.facts.version.empty() || kept.facts.sentBytes() != bytesSent) {
    throw std::runtime_error(
        fmt::format("the plugin's log does not show that Braid started and carried the data ({} of {} "
                    "bytes); use the plugin that was built with this command",
                    kept.facts.sentBytes(), bytesSent));
  }
  result.carrier.version = kept.facts.version;
  for (const auto& [transport, traffic] : kept.facts.sent) {
    result.carrier.transport += (result.carrier.transport.empty() ? "" : "+") + transport;
  }
  result.warnings = kept.warnings;
}

}  // namespace braid::bench
