#include <cinttypes>

#include "plugin/base/util/text.h"
#include "plugin/recorder/formats.h"

namespace braid::recorder {
namespace {

constexpr size_t kMaxConnections = 1024;

std::string objectOf(std::initializer_list<std::pair<const char*, std::string>> members) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : members) texts.push_back(quoted(name) + ": " + value);
  return "{" + join(texts, ", ") + "}";
}

std::string timeText(Time time) { return time == Time() ? "0" : decimal(wallSecondsOf(time)); }

template <class Items, class TextOf>
std::string listOf(const Items& items, TextOf textOf, const char* separator = ", ") {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(textOf(item));
  return "[" + join(texts, separator) + "]";
}

std::string rowOf(const std::vector<std::string>& cells) { return "[" + join(cells, ", ") + "]"; }

const char* stateOf(const StatsTable::Entry& entry) {
  const ConnectionStats& stats = entry.page.stats;
  if (!stats.failure.ok()) return "failed";
  if (stats.closed) return "closed";
  if (entry.stalled) return "stalled";
  return stats.open > 0 ? "waiting" : "idle";
}

std::string connectionText(const StatsTable::Entry& entry) {
  const StatsSlot::Identity& identity = entry.slot->identity();
  const ConnectionStats& stats = entry.page.stats;
  const auto eventText = [](const Event& event) {
    return objectOf({{"time", timeText(event.time)}, {"text", quoted(event.text)}});
  };
  std::vector<std::string> transitions;
  for (const Transition& transition : stats.transitions) {
    if (transition.state != nullptr)
      transitions.push_back(
          objectOf({{"time", timeText(transition.time)}, {"to", quoted(transition.state)}}));
  }
  return objectOf({{"id", quoted(format("%012" PRIx64, identity.id))},
                   {"direction", quoted(identity.sends ? "send" : "receive")},
                   {"peer", quoted(identity.peer)},
                   {"peer_rank", quoted(identity.peerRank)},
                   {"sender_rank", std::to_string(stats.tag)},
                   {"device", quoted(identity.device)},
                   {"nic", quoted(stats.nic)},
                   {"transport", quoted(stats.transport)},
                   {"state", quoted(stateOf(entry))},
                   {"waiting_for", quoted(stats.open > 0 ? stats.waitingFor : "")},
                   {"failure", quoted(stats.failure.ok() ? "" : stats.failure.message())},
                   {"failure_code", quoted(stats.failure.ok() ? "" : nameOf(stats.failure.code()))},
                   {"cut_off", stats.cutOff ? "true" : "false"},
                   {"opened", timeText(entry.page.opened)},
                   {"moved", timeText(entry.page.movedAt)},
                   {"open_requests", std::to_string(stats.open)},
                   {"messages", std::to_string(stats.totals.messages)},
                   {"bytes", std::to_string(stats.totals.bytes)},
                   {"wire_bytes", std::to_string(stats.totals.wireBytes)},
                   {"transfer_bytes", std::to_string(static_cast<uint64_t>(stats.transferBytes))},
                   {"transfer_seconds", decimal(stats.transferSeconds)},
                   {"retransmits", std::to_string(stats.totals.retransmits)},
                   {"reconnects", std::to_string(stats.totals.reconnects)},
                   {"transitions", rowOf(transitions)},
                   {"events", listOf(entry.page.events, eventText)}});
}

std::string callText(const Communicator::Call& call) {
  const Communicator::Operation& operation = call.operation;
  return rowOf(
      {std::to_string(call.number), quoted(operation.kind.view()), std::to_string(operation.sequence),
       quoted(operation.type.view()), std::to_string(operation.count * bytesOfType(operation.type.view())),
       std::to_string(operation.root), quoted(operation.algorithm.view()), quoted(operation.protocol.view()),
       timeText(call.called), timeText(call.entered), timeText(call.left)});
}

std::string communicatorText(const Communicator::History& history) {
  const auto sampleText = [](const Communicator::Sample& sample) {
    return rowOf({timeText(sample.time), std::to_string(sample.number), decimal(sample.seconds),
                  decimal(sample.otherSeconds)});
  };
  return objectOf({{"id", quoted(format("%016" PRIx64, history.identity.id))},
                   {"name", quoted(history.identity.name.view())},
                   {"rank", std::to_string(history.identity.rank)},
                   {"ranks", std::to_string(history.identity.ranks)},
                   {"opened", timeText(history.opened)},
                   {"closed", history.closed ? "true" : "false"},
                   {"timed", history.timed ? "true" : "false"},
                   {"called", std::to_string(history.called)},
                   {"finished", std::to_string(history.finished.number)},
                   {"samples", listOf(history.samples, sampleText)},
                   {"calls", listOf(history.calls, callText)}});
}

}  // namespace

std::string flightRecord(const Self& self, const StatsTable& table, const char* kind,
                         const std::string& reason) {
  std::vector<const StatsTable::Entry*> entries;
  entries.reserve(table.open.size() + table.closed.size());
  for (const StatsTable::Entry& entry : table.open) entries.push_back(&entry);
  for (const StatsTable::Entry& entry : table.closed) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](const StatsTable::Entry* entry) {
    const ConnectionStats& stats = entry->page.stats;
    return std::tuple(!stats.failure.ok(), entry->stalled, !stats.closed, stats.totals.bytes);
  });
  std::vector<std::string> connections;
  for (size_t index = 0; index < std::min(entries.size(), kMaxConnections); ++index)
    connections.push_back(connectionText(*entries[index]));
  const auto sampleText = [](const StatsTable::Sample& sample) {
    return rowOf({timeText(sample.time), std::to_string(sample.sent), std::to_string(sample.received)});
  };
  const auto pauseText = [](const StatsTable::Pause& pause) {
    return rowOf({timeText(pause.start), decimal(secondsOf(pause.length))});
  };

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
                   {"job", quoted(self.job)},
                   {"ended", table.ended ? "true" : "false"},
                   {"started", timeText(table.started)},
                   {"written", timeText(Clock::now())},
                   {"paused", timeText(table.longPause.start)},
                   {"paused_seconds", decimal(secondsOf(table.longPause.length))},
                   {"pauses", listOf(table.pauses, pauseText)},
                   {"samples", listOf(table.samples, sampleText)},
                   {"communicators", listOf(table.communicators.histories(), communicatorText, ",\n")},
                   {"omitted_connections", std::to_string(entries.size() - connections.size())},
                   {"connections", "[\n" + join(connections, ",\n") + "\n]"}}) +
         "\n";
}

}  // namespace braid::recorder
