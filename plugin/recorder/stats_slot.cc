#include "plugin/recorder/stats_slot.h"

namespace braid::recorder {
namespace {

constexpr size_t kMostEvents = 8;
constexpr size_t kMostEventBytes = 400;

}  // namespace

Chart::Chart(Identity identity) : identity_(std::move(identity)) {
  page_.opened = page_.movedAt = Clock::now();
}

void Chart::update(const Vitals& vitals, Time now) {
  const std::lock_guard lock(mutex_);
  const Vitals& before = page_.vitals;
  if (before.closed) return;
  if (vitals.totals.messages != before.totals.messages || (before.open == 0 && vitals.open > 0))
    page_.movedAt = now;
  if (vitals.totals.reconnects != before.totals.reconnects)
    add(std::string("resumed on ") + vitals.nic +
            (vitals.fault.ok() ? "" : " after: " + vitals.fault.message()),
        now);
  if (before.failure.ok() && !vitals.failure.ok()) add("failed: " + vitals.failure.message(), now);
  if (vitals.closed) add("closed", now);
  page_.vitals = vitals;
}

void Chart::note(std::string text, Time now) {
  const std::lock_guard lock(mutex_);
  add(std::move(text), now);
}

Chart::Page Chart::read() const {
  const std::lock_guard lock(mutex_);
  return page_;
}

void Chart::add(std::string text, Time now) {
  if (page_.events.size() == kMostEvents) page_.events.erase(page_.events.begin());
  text.resize(std::min(text.size(), kMostEventBytes));
  page_.events.push_back({now, std::move(text)});
}

}  // namespace braid::recorder
