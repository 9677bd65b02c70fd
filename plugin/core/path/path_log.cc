#include "plugin/core/path/path_log.h"

#include <map>

#include "plugin/base/os/process.h"
#include "plugin/base/util/clock.h"
#include "plugin/base/util/log.h"

namespace braid {
namespace {

// Longer than the pause between probes, which connections make each by its own clock.
constexpr Duration kSameEvent = std::chrono::seconds(5);

struct ToldChanges {
  struct Telling {
    Time time;
    const void* teller;
  };

  std::mutex mutex;
  std::map<std::string, Telling> recent;
};

}  // namespace

void warnOfChange(const std::string& change, const std::string& cause, const void* teller, const char* file,
                  int line) {
  auto& told = perProcess<ToldChanges>();
  const Time now = Clock::now();
  std::unique_lock lock(told.mutex);
  std::erase_if(told.recent, [&](const auto& entry) {
    return now - entry.second.time > kSameEvent ||
           (teller != nullptr && teller == entry.second.teller && change == entry.first);
  });
  const bool isNews = told.recent.try_emplace(change, ToldChanges::Telling{now, teller}).second;
  lock.unlock();
  const std::string text = cause.empty() ? change : change + ": " + cause;
  isNews ? log::alert(text, file, line) : log::detail(text, file, line);
}

}  // namespace braid
