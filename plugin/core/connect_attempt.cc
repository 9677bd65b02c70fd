#include "plugin/core/connect_attempt.h"

#include <list>

#include "plugin/base/log.h"

namespace braid {
namespace {

// All-to-all among thousands of ranks would otherwise spend every descriptor on bulk lanes.
struct BulkLaneBudget {
  bool take() {
    constexpr size_t kMost = 4096;
    if (++used <= std::min(kMost, descriptorLimit() / 8)) return true;
    --used;
    return false;
  }

  std::atomic<size_t> used{0};
};

// Bulk lanes are a gain and no need, so one that cannot be opened costs only a warning.
class DialledBulkLanes final : public BulkLaneSource {
 public:
  DialledBulkLanes(std::shared_ptr<const DialPlan> plan, uint32_t count)
      : plan_(std::move(plan)), count_(count) {}

  ~DialledBulkLanes() override { budget_.used -= started_; }

  bool poll(std::vector<OpenedLane>& ready) override {
    for (; started_ < count_ && budget_.take(); ++started_)
      dialers_.emplace_back(plan_, LaneRole::kBulk, started_);
    count_ = started_;
    dialers_.remove_if([&](Dialer& dialer) {
      auto done = dialer.advance();
      if (done.ok() && !*done) return false;
      auto opened = done.ok() ? dialer.commit() : done.status();
      if (opened.ok()) {
        ready.push_back(std::move(*opened));
      } else if (opened.status().errorNumber() != ECONNREFUSED) {
        warnOnce(opened.status());
      }
      return true;
    });
    return !dialers_.empty();
  }

 private:
  static void warnOnce(const Status& cause) {
    static std::atomic_flag warned;
    if (!warned.test_and_set()) log::warn("going on with fewer bulk lanes: " + cause.message());
  }

  std::shared_ptr<const DialPlan> plan_;
  BulkLaneBudget& budget_ = perProcess<BulkLaneBudget>();
  uint32_t count_;
  uint32_t started_ = 0;
  std::list<Dialer> dialers_;
};

}  // namespace

ConnectAttempt::ConnectAttempt(std::shared_ptr<const DialPlan> plan, uint32_t bulkLanes)
    : plan_(std::move(plan)), bulkLanes_(bulkLanes) {
  dialers_.emplace_back(plan_, LaneRole::kMessages);
  if (plan_->rail.info().capabilities.needsReturnLane) dialers_.emplace_back(plan_, LaneRole::kReturn);
}

Result<std::shared_ptr<SendConnection>> ConnectAttempt::poll() {
  const std::lock_guard lock(mutex_);
  const bool ready = advance();
  BRAID_TRY(failure_);
  if (!ready) return std::shared_ptr<SendConnection>();

  auto connection = std::make_shared<SendConnection>(
      plan_->rail, dialers_[0].peer(), wire::eagerLimitsFor(dialers_[0].roundTrip()),
      bulkLanes_ == 0 ? nullptr : std::make_unique<DialledBulkLanes>(plan_, bulkLanes_));
  for (Dialer& dialer : std::exchange(dialers_, {})) {
    auto opened = dialer.commit();
    BRAID_TRY(opened.status());
    connection->attach(std::move(*opened));
  }
  return connection;
}

void ConnectAttempt::tend() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) advance();
}

void ConnectAttempt::cancel() {
  const std::lock_guard lock(mutex_);
  dialers_.clear();
}

bool ConnectAttempt::advance() {
  bool ready = !dialers_.empty();
  for (Dialer& dialer : dialers_) {
    auto done = dialer.advance();
    if (!done.ok()) {
      failure_ = done.status();
      dialers_.clear();
      return false;
    }
    ready &= *done;
  }
  return ready;
}

}  // namespace braid
