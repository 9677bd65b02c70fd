#include "plugin/core/peer/dial_scheduler.h"

#include "plugin/base/config/timing.h"

namespace braid {
namespace {

// More would only fill the peer's backlog, and use up descriptors at both ends.
constexpr uint32_t kMaxDialsOnAPath = 32;
// A receiver's request mostly crosses the sender's own dial.
constexpr uint32_t kMaxRequestsOnAPath = 8;

}  // namespace

Duration backoffFor(Pace pace, uint32_t failures) {
  constexpr uint32_t kQuickRetries = 30;
  if (pace != Pace::kBackground)
    return failures <= kQuickRetries ? timing::kFirstUrgentBackoff : timing::kMaxUrgentBackoff;
  return std::min(timing::kFirstProbeBackoff * (1 << std::clamp(failures, 1U, 5U)) / 2,
                  timing::kMaxProbeBackoff);
}

DialScheduler::Admission DialScheduler::admit(const Path& path, DialRequest::Purpose purpose, Pace pace,
                                              bool first, Task* task, Time now) {
  const std::lock_guard lock(mutex_);
  Record& record = recordOf(path, purpose == DialRequest::Purpose::kReconnect);
  if (pace != Pace::kConnect || !first) {
    if (record.failures > 0 &&
        (record.dials > 0 || now < record.failedAt + backoffFor(pace, record.failures)))
      return {.failure = record.failure};
    if (record.dials >= (record.forRequests ? kMaxRequestsOnAPath : kMaxDialsOnAPath)) {
      if (task != nullptr && !task->waitsToDial_.exchange(true)) waiting_.push_back(task->weak_from_this());
      // Dials that have stopped finishing say nothing good of their path.
      return {.waits = now - record.admittedAt < timing::kLeadOnceTaken};
    }
  }
  record.admittedAt = now;
  Admission admitted{.failure = record.failure};
  admitted.permit = std::make_unique<Permit>(*this, record);
  return admitted;
}

bool DialScheduler::peerIsSlow(Time now) const {
  const std::lock_guard lock(mutex_);
  return now - slowAt_ < timing::kSlowAnswer;
}

std::optional<Time> DialScheduler::refusedAt(std::span<const IpAddress> addresses) const {
  const std::lock_guard lock(mutex_);
  std::optional<Time> latest;
  for (const Record& record : records_) {
    if (record.refused && std::ranges::count(addresses, record.route.destination.address) != 0)
      latest = std::max(latest.value_or(record.failedAt), record.failedAt);
  }
  return latest;
}

DialScheduler::Record& DialScheduler::recordOf(const Path& path, bool forRequests) {
  for (Record& record : records_) {
    if (record.pair == path.pair() && record.forRequests == forRequests && record.route == path.route)
      return record;
  }
  return records_.emplace_back(Record{path.route, path.pair(), forRequests});
}

void DialScheduler::wakeNext() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    if (waiting_.front().expired()) continue;
    work_.addWaiter(waiting_.front());
    waiting_.pop_front();
    return;
  }
}

DialScheduler::Permit::Permit(DialScheduler& scheduler, Record& record)
    : scheduler_(scheduler), record_(record), failuresAtStart_(record.failures) {
  ++record_.dials;
}

DialScheduler::Permit::~Permit() {
  const std::lock_guard lock(scheduler_.mutex_);
  if (slow_) {
    record_.hasSlowDial = false;
  } else {
    --record_.dials;
    scheduler_.wakeNext();
  }
}

void DialScheduler::Permit::succeeded(Duration roundTrip) {
  const std::lock_guard lock(scheduler_.mutex_);
  record_.failures = 0;
  record_.failure = {};
  record_.refused = false;
  record_.roundTrip = roundTrip;
}

void DialScheduler::Permit::failed(const Status& cause, bool refused, Time now) {
  const std::lock_guard lock(scheduler_.mutex_);
  // Dials that were under way together count once.
  if (record_.failures == failuresAtStart_) ++record_.failures;
  if (record_.failures == 0) return;
  record_.failure = cause;
  record_.refused = refused;
  record_.failedAt = now;
}

void DialScheduler::Permit::waitsForProcess(Time now) {
  const std::lock_guard lock(scheduler_.mutex_);
  scheduler_.slowAt_ = now;
}

bool DialScheduler::Permit::keepAsSlow() {
  const std::lock_guard lock(scheduler_.mutex_);
  if (std::exchange(record_.hasSlowDial, true)) return false;
  --record_.dials;
  return slow_ = true;
}

Duration DialScheduler::Permit::roundTrip() const {
  const std::lock_guard lock(scheduler_.mutex_);
  return record_.roundTrip;
}

}  // namespace braid
