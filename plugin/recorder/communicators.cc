#include "plugin/recorder/communicators.h"

namespace braid::recorder {
namespace {

constexpr int kClosedOnesKept = 8;
constexpr size_t kMaxHistories = 64;
constexpr uint64_t kUsualCalls = 64;
// When calls cease, the GPU may be stuck as far back as its queue is long.
constexpr Duration kTimeUntilQuiet = std::chrono::seconds(2);
constexpr uint64_t kQueuedCalls = 1100;
constexpr uint64_t kMaxQueuedCallsOfAll = 2 * kQueuedCalls;

void addTo(Communicators::Totals& totals, const Communicator::Summary& summary) {
  totals.open += summary.closed ? 0 : 1;
  totals.everOpened = true;
  totals.collectives += summary.timed ? summary.finished.number : summary.called;
  totals.seconds += summary.finished.seconds + summary.finished.otherSeconds;
  if (summary.runningSince)
    totals.runningSince = std::min(*summary.runningSince, totals.runningSince.value_or(Time::max()));
}

}  // namespace

Communicator& Communicators::open(const Communicator::Identity& identity, bool timed) {
  const std::lock_guard lock(mutex_);
  const auto isClosed = [](const auto& communicator) { return communicator->summary().closed; };
  if (std::ranges::count_if(all_, isClosed) > kClosedOnesKept) {
    const auto oldest = std::ranges::find_if(all_, isClosed);
    addTo(reused_, (*oldest)->summary());
    std::rotate(oldest, oldest + 1, all_.end());
  } else {
    all_.push_back(std::make_unique<Communicator>());
  }
  all_.back()->open(identity, timed, Clock::now());
  return *all_.back();
}

Communicators::Totals Communicators::totals() const {
  const std::lock_guard lock(mutex_);
  Totals totals = reused_;
  for (const auto& communicator : all_) addTo(totals, communicator->summary());
  return totals;
}

std::vector<Communicator::History> Communicators::histories() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<Time, const Communicator*>> byLastCall;
  byLastCall.reserve(all_.size());
  for (const auto& communicator : all_)
    byLastCall.emplace_back(communicator->summary().lastCalled, communicator.get());
  std::ranges::sort(byLastCall, std::greater());
  std::vector<Communicator::History> histories(std::min(byLastCall.size(), kMaxHistories));
  const bool isQuiet = !byLastCall.empty() && Clock::now() - byLastCall[0].first > kTimeUntilQuiet;
  uint64_t spare = isQuiet ? kMaxQueuedCallsOfAll : 0;
  for (size_t index = 0; index < histories.size(); ++index) {
    histories[index] = byLastCall[index].second->history(std::clamp(spare, kUsualCalls, kQueuedCalls));
    spare -= std::min<uint64_t>(spare, histories[index].calls.size());
  }
  return histories;
}

}  // namespace braid::recorder
