#include "plugin/recorder/stats_table.h"

namespace braid::recorder {
namespace {

constexpr size_t kMaxClosed = 256;
constexpr size_t kMaxSamples = 120;
constexpr size_t kMaxPauses = 256;
constexpr Duration kLongPause = std::chrono::milliseconds(1500);
constexpr Duration kSampleInterval = std::chrono::seconds(1);

void addChange(Totals& sum, const Totals& before, const Totals& after) {
  for (const auto member : {&Totals::messages, &Totals::bytes, &Totals::wireBytes, &Totals::codingNanoseconds,
                            &Totals::retransmits, &Totals::reconnects, &Totals::failovers}) {
    sum.*member += after.*member - before.*member;
  }
  for (size_t bucket = 0; bucket < sum.latency.counts.size(); ++bucket)
    sum.latency.counts[bucket] += after.latency.counts[bucket] - before.latency.counts[bucket];
  sum.latency.sum += after.latency.sum - before.latency.sum;
}

}  // namespace

void StatsTable::read(Time now, std::optional<Time> stallsBegan) {
  collectives = communicators.totals();
  collectiveStalled = collectives.runningSince && collectives.runningSince < stallsBegan;
  for (auto& [series, sum] : figures) sum.connections = sum.stalled = 0;
  for (Entry& entry : open) {
    const StatsSlot::Page before = std::exchange(entry.page, entry.slot->read());
    const ConnectionStats& stats = entry.page.stats;
    const StatsSlot::Identity& identity = entry.slot->identity();
    Figures& sum = figures[{identity.device, stats.transport, identity.sends}];
    addChange(sum.totals, before.stats.totals, stats.totals);
    sum.failures += before.stats.failure.ok() && !stats.failure.ok() ? 1 : 0;

    const bool waits = stats.open > 0 && stats.failure.ok() && !stats.closed;
    const bool stalled = waits && stallsBegan && entry.page.movedAt < *stallsBegan;
    if (stalled && !entry.stalled) {
      ++sum.stalls;
      entry.slot->note(std::string("stalled, waiting for ") + stats.waitingFor, now);
    } else if (entry.stalled && entry.page.movedAt != before.movedAt) {
      entry.slot->note("moving again", entry.page.movedAt);
    }
    entry.stalled = stalled;
    sum.stalled += stalled ? 1 : 0;
    sum.connections += stats.closed ? 0 : 1;
  }

  const auto isClosed = [](const Entry& entry) { return entry.page.stats.closed; };
  std::ranges::copy_if(open, std::back_inserter(closed), isClosed);
  std::erase_if(open, isClosed);
  while (closed.size() > kMaxClosed) closed.pop_front();

  if (!samples.empty() && now - samples.back().time < kSampleInterval) return;
  Sample& sample = samples.emplace_back(Sample{now, 0, 0});
  for (const auto& [series, sum] : figures)
    (series.sends ? sample.sent : sample.received) += sum.totals.bytes;
  if (samples.size() > kMaxSamples) samples.pop_front();
}

bool StatsTable::anyStalled() const {
  return collectiveStalled || std::ranges::any_of(open, &Entry::stalled);
}

void StatsTable::notePause(Time start, Duration length) {
  if (pauses.size() == kMaxPauses) pauses.pop_front();
  pauses.push_back({start, length});
  if (length > kLongPause) longPause = pauses.back();
}

}  // namespace braid::recorder
