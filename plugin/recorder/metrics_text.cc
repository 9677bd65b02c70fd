#include "plugin/recorder/formats.h"
#include "plugin/recorder/process_counters.h"

namespace braid::recorder {
namespace {

class Exposition {
 public:
  explicit Exposition(const Self& self)
      : process_("process=" + quoted(self.host + ":" + std::to_string(self.pid)) + ",id=" + quoted(self.id) +
                 ",braid_job=" + quoted(self.job)) {}

  void begin(const char* name, const char* type, const char* help) {
    name_ = std::string("braid_") + name;
    text_ += "# HELP " + name_ + " " + help + "\n# TYPE " + name_ + " " + type + "\n";
  }

  void add(const std::string& labels, const std::string& value, const char* suffix = "") {
    text_ += name_ + suffix + "{" + process_ + (labels.empty() ? "" : ",") + labels + "} " + value + "\n";
  }

  std::string finish() { return std::move(text_); }

 private:
  std::string process_;
  std::string name_;
  std::string text_;
};

std::string labelsOf(const StatsTable::Series& series) {
  return "device=" + quoted(series.device) + ",transport=" + quoted(series.transport) +
         ",direction=" + quoted(series.sends ? "send" : "receive");
}

struct Family {
  const char* name;
  const char* type;
  const char* help;
  uint64_t (*value)(const StatsTable::Figures&);
};

using Sum = const StatsTable::Figures&;
constexpr Family kFamilies[] = {
    {"bytes_total", "counter", "Payload of finished requests.", [](Sum sum) { return sum.totals.bytes; }},
    {"wire_bytes_total", "counter", "Bytes after compression: on TCP with framing, and on RDMA those sent.",
     [](Sum sum) { return sum.totals.wireBytes; }},
    {"messages_total", "counter", "Messages of finished requests.",
     [](Sum sum) { return sum.totals.messages; }},
    {"retransmits_total", "counter", "TCP segments sent again.",
     [](Sum sum) { return sum.totals.retransmits; }},
    {"reconnects_total", "counter", "Times that a connection resumed on new lanes.",
     [](Sum sum) { return sum.totals.reconnects; }},
    {"failovers_total", "counter", "Times that a fault cost a connection one of its NICs.",
     [](Sum sum) { return sum.totals.failovers; }},
    {"stalls_total", "counter", "Times that a connection waited long without progress.",
     [](Sum sum) { return sum.stalls; }},
    {"failures_total", "counter", "Connections that failed or were aborted.",
     [](Sum sum) { return sum.failures; }},
    {"connections", "gauge", "Open connections.", [](Sum sum) -> uint64_t { return sum.connections; }},
    {"stalled_connections", "gauge", "Connections that are stalled now.",
     [](Sum sum) -> uint64_t { return sum.stalled; }},
};

void addHistogram(Exposition& out, const std::string& labels, const Histogram& histogram) {
  uint64_t count = 0;
  for (size_t bucket = 0; bucket < histogram.counts.size(); ++bucket) {
    count += histogram.counts[bucket];
    const std::string bound =
        bucket < Histogram::kBounds.size() ? decimal(Histogram::kBounds[bucket]) : "+Inf";
    out.add(labels + ",le=" + quoted(bound), std::to_string(count), "_bucket");
  }
  out.add(labels, decimal(histogram.sum), "_sum");
  out.add(labels, std::to_string(count), "_count");
}

}  // namespace

std::string metricsText(const Self& self, const StatsTable& table) {
  Exposition out(self);
  out.begin("info", "gauge", "The release, the version of these metrics, and the launcher's rank.");
  out.add("version=\"" BRAID_VERSION "\",format=\"1\",rank=" + quoted(self.rank), "1");
  out.begin("last_write_timestamp_seconds", "gauge", "When this file was written.");
  out.add("", decimal(wallSecondsOf(Clock::now())));

  for (const Family& family : kFamilies) {
    out.begin(family.name, family.type, family.help);
    for (const auto& [series, sum] : table.figures)
      out.add(labelsOf(series), std::to_string(family.value(sum)));
  }
  out.begin("coding_seconds_total", "counter", "Time spent compressing or decompressing.");
  for (const auto& [series, sum] : table.figures)
    out.add(labelsOf(series), decimal(static_cast<double>(sum.totals.codingNanoseconds) / 1e9));
  out.begin("request_duration_seconds", "histogram",
            "From posting a request to seeing it done, for a sample.");
  for (const auto& [series, sum] : table.figures) addHistogram(out, labelsOf(series), sum.totals.latency);

  const Communicators::Totals& collectives = table.collectives;
  out.begin("collectives_total", "counter", "Collectives called, or finished where kernels are timed.");
  out.add("", std::to_string(collectives.collectives));
  out.begin("collective_seconds_total", "counter", "Time in calls whose kernels are timed.");
  out.add("", decimal(collectives.seconds));
  out.begin("collective_open_seconds", "gauge", "How long the oldest unfinished collective has run.");
  out.add("", decimal(collectives.runningSince ? secondsOf(Clock::now() - *collectives.runningSince) : 0));

  out.begin("rejected_strangers_total", "counter", "Callers that brought no valid token.");
  out.add("", std::to_string(processCounters.unknownCallers.load()));
  out.begin("tuner_choices_total", "counter", "Times that NCCL asked the tuner, by outcome.");
  const auto labelsOfChoice = processCounters.labelsOfChoice.load();
  for (size_t choice = 0; labelsOfChoice != nullptr && choice < processCounters.tunerChoices.size();
       ++choice) {
    if (const uint64_t count = processCounters.tunerChoices[choice].load(); count > 0)
      out.add(labelsOfChoice(choice), std::to_string(count));
  }
  return out.finish();
}

}  // namespace braid::recorder
