#include "plugin/recorder/stats_slot.h"

namespace braid::recorder {
namespace {

constexpr size_t kMaxEvents = 8;
constexpr size_t kMaxEventBytes = 400;

}  // namespace

StatsSlot::StatsSlot(Identity identity) : identity_(std::move(identity)) {
  page_.opened = page_.movedAt = Clock::now();
}

void StatsSlot::update(const ConnectionStats& stats, Time now) {
  const std::lock_guard lock(mutex_);
  const ConnectionStats& before = page_.stats;
  if (before.closed) return;
  if (stats.totals.messages != before.totals.messages || (before.open == 0 && stats.open > 0))
    page_.movedAt = now;
  if (stats.totals.reconnects != before.totals.reconnects)
    add(std::string("resumed on ") + stats.nic + (stats.fault.ok() ? "" : " after: " + stats.fault.message()),
        now);
  if (before.failure.ok() && !stats.failure.ok()) add("failed: " + stats.failure.message(), now);
  if (stats.closed) add("closed", now);
  page_.stats = stats;
}

void StatsSlot::note(std::string text, Time now) {
  const std::lock_guard lock(mutex_);
  add(std::move(text), now);
}

StatsSlot::Page StatsSlot::read() const {
  const std::lock_guard lock(mutex_);
  return page_;
}

void StatsSlot::add(std::string text, Time now) {
  if (page_.events.size() == kMaxEvents) page_.events.erase(page_.events.begin());
  text.resize(std::min(text.size(), kMaxEventBytes));
  page_.events.push_back({now, std::move(text)});
}

}  // namespace braid::recorder
