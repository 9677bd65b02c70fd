#include "net_ib/fabric/progress_thread.h"

#include <thread>

#include "net_ib/fabric/exchange.h"
#include "plugin/base/os/process.h"

namespace braid::ofi {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPauseWhileActive = 1ms;
constexpr Duration kPauseWhileQuiet = 10ms;

class ProgressThread {
 public:
  Status add(const std::shared_ptr<Exchange>& exchange) {
    const std::lock_guard lock(mutex_);
    if (!runs_) {
      BRAID_TRY(startThread("braid ofi", [this] { std::this_thread::sleep_for(tickAll()); }));
      runs_ = true;
      // Registered after libfabric was loaded, so it runs before that is torn down.
      std::atexit([] { perProcess<ProgressThread>().freezeAll(); });
    }
    exchanges_.push_back(exchange);
    return {};
  }

 private:
  Duration tickAll() {
    const std::lock_guard lock(mutex_);
    std::erase_if(exchanges_, [](const auto& exchange) { return exchange.use_count() == 1; });
    bool active = false;
    for (const auto& exchange : exchanges_) active |= exchange->onTick();
    return active ? kPauseWhileActive : kPauseWhileQuiet;
  }

  void freezeAll() {
    const std::lock_guard lock(mutex_);
    for (const auto& exchange : exchanges_) {
      const std::lock_guard exchangeLock(exchange->mutex());
      exchange->freeze();
      frozen_.push_back(exchange);
    }
    exchanges_.clear();
  }

  std::mutex mutex_;
  bool runs_ = false;
  std::vector<std::shared_ptr<Exchange>> exchanges_;
  std::vector<std::shared_ptr<Exchange>> frozen_;  // never closed
};

}  // namespace

Status keepMoving(const std::shared_ptr<Exchange>& exchange) {
  return perProcess<ProgressThread>().add(exchange);
}

}  // namespace braid::ofi
