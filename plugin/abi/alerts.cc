#include "plugin/abi/alerts.h"

#include <cstdio>
#include <cstdlib>
#include <map>

#include "plugin/base/util/clock.h"
#include "plugin/base/util/text.h"
#include "plugin/core/wire/hello.h"

namespace braid::abi {
namespace {

// One fault is told for many peers, and must not use up the lines of the next.
constexpr int kMaxLinesInBurst = 3;
constexpr Duration kQuietBetweenBursts = std::chrono::seconds(30);
constexpr int kMaxLinesOfKind = 24;

class AlertLimiter {
 public:
  bool admits(const char* file, int line) {
    const std::lock_guard lock(mutex_);
    Kind& kind = kinds_[{file, line}];
    const Time now = Clock::now();
    if (now - std::exchange(kind.last, now) > kQuietBetweenBursts) kind.inBurst = 0;
    if (kind.inBurst == kMaxLinesInBurst || kind.shown == kMaxLinesOfKind) return false;
    ++kind.inBurst;
    ++kind.shown;
    return true;
  }

 private:
  struct Kind {
    Time last;
    int inBurst = 0;
    int shown = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, Kind> kinds_;
};

bool ncclShowsWarnings() {
  const char* value = std::getenv("NCCL_DEBUG");
  const std::string level = lowerCase(value == nullptr ? "" : value);
  return level == "warn" || level == "info" || level == "abort" || level == "trace";
}

}  // namespace

void showIfHidden(const char* file, int line, const char* text) {
  if (!ncclShowsWarnings() && perProcess<AlertLimiter>().admits(file, line))
    std::fprintf(stderr, "Braid on %s: %s\n", processName().c_str(), text);
}

}  // namespace braid::abi
