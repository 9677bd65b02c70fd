#include <cinttypes>

#include "plugin/base/util/text.h"
#include "plugin/recorder/formats.h"

namespace braid::recorder {
namespace {

constexpr size_t kMostConnections = 1024;

std::string objectOf(std::initializer_list<std::pair<const char*, std::string>> members) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : members) texts.push_back(quoted(name) + ": " + value);
  return "{" + join(texts, ", ") + "}";
}

std::string timeText(Time time) { return decimal(wallSecondsOf(time)); }

const char* stateOf(const Ledger::Entry& entry) {
  const Vitals& vitals = entry.page.vitals;
  if (!vitals.failure.ok()) return "failed";
  if (vitals.closed) return "closed";
  if (entry.stalled) return "stalled";
  return vitals.open > 0 ? "waiting" : "idle";
}

std::string connectionText(const Ledger::Entry& entry) {
  const Chart::Identity& identity = entry.chart->identity();
  const Vitals& vitals = entry.page.vitals;
  std::vector<std::string> events;
  events.reserve(entry.page.events.size());
  for (const Event& event : entry.page.events)
    events.push_back(objectOf({{"time", timeText(event.time)}, {"text", quoted(event.text)}}));
  return objectOf({{"id", quoted(format("%012" PRIx64, identity.id))},
                   {"direction", quoted(identity.sends ? "send" : "receive")},
                   {"peer", quoted(identity.peer)},
                   {"sender_rank", std::to_string(vitals.tag)},
                   {"device", quoted(identity.device)},
                   {"nic", quoted(vitals.nic)},
                   {"transport", quoted(vitals.transport)},
                   {"state", quoted(stateOf(entry))},
                   {"waiting_for", quoted(vitals.open > 0 ? vitals.waitingFor : "")},
                   {"failure", quoted(vitals.failure.ok() ? "" : vitals.failure.message())},
                   {"opened", timeText(entry.page.opened)},
                   {"moved", timeText(entry.page.movedAt)},
                   {"open_requests", std::to_string(vitals.open)},
                   {"messages", std::to_string(vitals.totals.messages)},
                   {"bytes", std::to_string(vitals.totals.bytes)},
                   {"transfer_bytes", std::to_string(static_cast<uint64_t>(vitals.transferBytes))},
                   {"transfer_seconds", decimal(vitals.transferSeconds)},
                   {"retransmits", std::to_string(vitals.totals.retransmits)},
                   {"reconnects", std::to_string(vitals.totals.reconnects)},
                   {"events", "[" + join(events, ", ") + "]"}});
}

}  // namespace

std::string flightRecord(const Self& self, const Ledger& ledger, const char* kind,
                         const std::string& reason) {
  std::vector<const Ledger::Entry*> entries;
  entries.reserve(ledger.open.size() + ledger.closed.size());
  for (const Ledger::Entry& entry : ledger.open) entries.push_back(&entry);
  for (const Ledger::Entry& entry : ledger.closed) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](const Ledger::Entry* entry) {
    const Vitals& vitals = entry->page.vitals;
    return std::tuple(!vitals.failure.ok(), entry->stalled, !vitals.closed, vitals.totals.bytes);
  });
  std::vector<std::string> connections;
  for (size_t index = 0; index < std::min(entries.size(), kMostConnections); ++index)
    connections.push_back(connectionText(*entries[index]));
  std::vector<std::string> samples;
  samples.reserve(ledger.samples.size());
  for (const Ledger::Sample& sample : ledger.samples)
    samples.push_back(format("[%s, %" PRIu64 ", %" PRIu64 "]", timeText(sample.time).c_str(), sample.sent,
                             sample.received));

  return objectOf({{"braid_flight_record", std::to_string(kRecordVersion)},
                   {"release", quoted(BRAID_VERSION)},
                   {"kind", quoted(kind)},
                   {"reason", quoted(reason)},
                   {"host", quoted(self.host)},
                   {"pid", std::to_string(self.pid)},
                   {"id", quoted(self.id)},
                   {"node", quoted(self.node)},
                   {"rank", quoted(self.rank)},
                   {"gpu", quoted(self.gpu)},
                   {"started", timeText(ledger.started)},
                   {"written", timeText(Clock::now())},
                   {"paused", ledger.pausedFor == Duration::zero() ? "0" : timeText(ledger.pausedAt)},
                   {"paused_seconds", decimal(secondsOf(ledger.pausedFor))},
                   {"samples", "[" + join(samples, ", ") + "]"},
                   {"omitted_connections", std::to_string(entries.size() - connections.size())},
                   {"connections", "[\n" + join(connections, ",\n") + "\n]"}}) +
         "\n";
}

}  // namespace braid::recorder
