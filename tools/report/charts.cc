#include "tools/report/charts.h"

#include <algorithm>
#include <cmath>

#include "tools/common/html.h"
#include "tools/common/statistics.h"
#include "tools/report/summary.h"

namespace braid::tools::report {
namespace {

constexpr size_t kMaxBands = 128;
constexpr double kLeft = 76;
constexpr double kTop = 22;
constexpr double kLabelHeight = 14;

// The rows of a figure.
class Bands {
 public:
  explicit Bands(const Job& job)
      : processes_(job.inOrder()), each_((processes_.size() + kMaxBands - 1) / kMaxBands) {
    for (size_t index = 0; index < processes_.size(); ++index) bandOf_[processes_[index]] = index / each_;
  }

  const std::vector<const Job::Process*>& processes() const { return processes_; }
  size_t size() const { return (processes_.size() + each_ - 1) / each_; }
  size_t of(const Job::Process& process) const { return bandOf_.at(&process); }
  bool areShared() const { return each_ > 1; }

  std::string nameOf(size_t band) const {
    const size_t last = std::min((band + 1) * each_, processes_.size()) - 1;
    return rankAt(band * each_) + (last > band * each_ ? "-" + rankAt(last) : "");
  }

  std::string labels(double height) const {
    std::string svg;
    for (size_t band = 0; band < size(); band += static_cast<size_t>(std::ceil(kLabelHeight / height))) {
      svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLeft - 6,
                         kTop + (static_cast<double>(band) + 0.5) * height + 4, nameOf(band));
    }
    return svg;
  }

 private:
  std::string rankAt(size_t index) const {
    const std::optional<int64_t>& rank = processes_[index]->rank;
    return rank ? std::to_string(*rank) : "?";
  }

  std::vector<const Job::Process*> processes_;
  size_t each_;
  std::unordered_map<const Job::Process*, size_t> bandOf_;
};

struct Box {
  double x, y, width, height;
};

std::string cell(const Box& box, const char* tone, double strength, const std::string& tip) {
  return fmt::format(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" class="{}" opacity="{:.2f}"><title>{}</title></rect>)",
      box.x, box.y, box.width, box.height, tone, 0.06 + 0.94 * strength, escapeHtml(tip));
}

std::string figure(const std::string& caption, double width, double height, const std::string& svg) {
  return fmt::format(
      R"(<p class="quiet">{}</p><svg viewBox="0 0 {:.0f} {:.0f}" style="max-width: {:.0f}px" role="img">{}</svg>)",
      caption, width, height, width, svg);
}

class Timeline {
 public:
  static constexpr double kWidth = 960;
  static constexpr int kMaxSeconds = 60;

  explicit Timeline(const Job& job) : bands_(job), end_(job.lastWritten()), start_(end_) {
    for (const Job::Process* process : bands_.processes()) {
      const Record* record = process->latest();
      if (record == nullptr) continue;
      start_ = std::min(start_, record->started);
      showsWaits_ |= waitingShare(*record, 0, 1).has_value();
    }
    seconds_ = static_cast<int>(std::clamp<double>(std::ceil(end_ - start_), 1, kMaxSeconds));
    start_ = end_ - seconds_;
    height_ = std::clamp(640.0 / static_cast<double>(bands_.size()), 5.0, 20.0);
  }

  std::string draw() const {
    const std::string svg = bands_.labels(height_) + axis() + cells() + marks();
    const std::string caption = fmt::format(
        "One row for each {}. {} Red is time in which the process did not run, and orange an event on a "
        "connection. "
        "A row ends with the rank's last record.",
        bands_.areShared() ? "few ranks, showing the least of them" : "rank",
        showsWaits_
            ? "The darker a second, the more of it the rank spent in collectives, so a late rank is pale."
            : "The darker a second, the more the rank sent in it.");
    return figure(caption, kWidth, kTop + height_ * static_cast<double>(bands_.size()) + 2, svg);
  }

 private:
  double across(double time) const {
    return kLeft + std::clamp((time - start_) / seconds_, 0.0, 1.0) * (kWidth - kLeft);
  }

  Box boxOf(size_t band, double from, double to) const {
    return {across(from), kTop + static_cast<double>(band) * height_,
            std::max(across(to) - across(from), 2.0), height_ - 1};
  }

  std::string axis() const {
    std::string svg;
    for (int second = 0; second < seconds_ - seconds_ / 12; second += seconds_ / 8 + 1)
      svg += fmt::format(R"(<text x="{:.1f}" y="14">{}</text>)", across(start_ + second),
                         timeOfDay(start_ + second));
    return svg;
  }

  // A share, or bytes a second.
  std::optional<double> valueIn(const Record& record, double from) const {
    if (from + 1 < record.started || from + 0.5 > record.written) return std::nullopt;
    if (showsWaits_) return waitingShare(record, from, std::min(from + 1, record.written));
    const auto after =
        std::ranges::find_if(record.samples, [&](const auto& sample) { return sample.time > from + 0.5; });
    if (after == record.samples.begin() || after == record.samples.end()) return std::nullopt;
    return std::max(after->sent - (after - 1)->sent, 0.0) / (after->time - (after - 1)->time);
  }

  std::string cells() const {
    std::map<std::pair<size_t, int>, double> least;
    double greatest = 1;
    for (const Job::Process* process : bands_.processes()) {
      for (int second = 0; process->latest() != nullptr && second < seconds_; ++second) {
        const std::optional<double> value = valueIn(*process->latest(), start_ + second);
        if (!value) continue;
        double& kept = least.try_emplace({bands_.of(*process), second}, *value).first->second;
        kept = std::min(kept, *value);
        greatest = std::max(greatest, *value);
      }
    }
    std::string svg;
    for (const auto& [place, value] : least) {
      const double time = start_ + place.second;
      const std::string amount = showsWaits_ ? fmt::format("{:.0f}% in collectives", value * 100)
                                             : fmt::format("{:.1f} MB/s", value / 1e6);
      svg += cell(boxOf(place.first, time, time + 1), "calm", value / greatest,
                  fmt::format("rank {} at {}: {}", bands_.nameOf(place.first), timeOfDay(time), amount));
    }
    return svg;
  }

  // One of each kind for a row and a pixel.
  std::string marks() const {
    std::string svg;
    std::set<std::tuple<size_t, int64_t, bool>> drawn;
    for (const Job::Process* process : bands_.processes()) {
      if (process->latest() == nullptr) continue;
      const size_t band = bands_.of(*process);
      const auto mark = [&](double time, double seconds, const std::string& text) {
        if (time + seconds < start_ || time > end_) return;
        if (!drawn.emplace(band, std::llround(across(time)), seconds > 0).second) return;
        svg += cell(boxOf(band, time, time + seconds), seconds > 0 ? "bad" : "note", 1,
                    fmt::format("{} at {}: {}", process->label, timeOfDay(time), text));
      };
      for (const Record::Pause& pause : process->latest()->pauses)
        mark(pause.start, pause.seconds, fmt::format("did not run for {:.1f} s", pause.seconds));
      for (const RecordedConnection& connection : process->latest()->connections) {
        for (const RecordedEvent& event : connection.events) mark(event.time, 0, event.text);
      }
    }
    return svg;
  }

  Bands bands_;
  double end_;
  double start_;
  int seconds_ = 1;
  double height_ = 0;
  bool showsWaits_ = false;
};

struct Traffic {
  double bytes = 0;
  double transferBytes = 0;
  double transferSeconds = 0;
  std::optional<double> rate;  // of large messages, on the slowest link
};

std::map<std::pair<size_t, size_t>, Traffic> trafficOf(const Job& job, const Bands& bands) {
  std::map<std::pair<size_t, size_t>, Traffic> cells;
  for (const Job::Process* sender : bands.processes()) {
    if (sender->latest() == nullptr) continue;
    std::map<const Job::Process*, Traffic> links;
    for (const RecordedConnection& connection : sender->latest()->connections) {
      if (!connection.sends) continue;
      Traffic& link = links[&job.process(connection.peer)];
      link.bytes += static_cast<double>(connection.bytes);
      link.transferBytes += connection.transferBytes;
      link.transferSeconds += connection.transferSeconds;
    }
    for (const auto& [receiver, link] : links) {
      Traffic& sum = cells[{bands.of(*sender), bands.of(*receiver)}];
      sum.bytes += link.bytes;
      if (link.transferBytes < kMinBytesForARate) continue;
      const double rate = rateOf(link.transferBytes, link.transferSeconds);
      sum.transferSeconds = std::max(sum.transferSeconds, link.transferSeconds);
      sum.rate = std::min(sum.rate.value_or(rate), rate);
    }
  }
  return cells;
}

}  // namespace

std::string timelineOf(const Job& job) { return Timeline(job).draw(); }

std::string heatMapOf(const Job& job) {
  const Bands bands(job);
  const auto cells = trafficOf(job, bands);
  if (cells.empty()) return R"(<p class="quiet">The records show no traffic between nodes.</p>)";
  std::vector<double> rates;
  for (const auto& [place, traffic] : cells) {
    if (traffic.rate) rates.push_back(*traffic.rate);
  }
  const double usual = rates.empty() ? 0 : median(rates);
  const double fastest = rates.empty() ? 0 : std::ranges::max(rates);
  const double side = std::clamp(640.0 / static_cast<double>(bands.size()), 5.0, 36.0);
  const double extent = side * static_cast<double>(bands.size());

  std::string svg = bands.labels(side) +
                    fmt::format(R"(<rect x="{0}" y="{1}" width="{2:.1f}" height="{2:.1f}" class="frame"/>)",
                                kLeft, kTop, extent);
  for (size_t band = 0; band < bands.size();
       band += static_cast<size_t>(std::ceil((bands.areShared() ? 72 : 28) / side))) {
    svg += fmt::format(R"(<text x="{:.1f}" y="14" text-anchor="middle">{}</text>)",
                       kLeft + (static_cast<double>(band) + 0.5) * side, bands.nameOf(band));
  }
  for (const auto& [place, traffic] : cells) {
    const Box box{kLeft + static_cast<double>(place.second) * side,
                  kTop + static_cast<double>(place.first) * side, side - 1, side - 1};
    const std::string tip = fmt::format("rank {} to rank {}: {:.1f} MB sent", bands.nameOf(place.first),
                                        bands.nameOf(place.second), traffic.bytes / 1e6);
    if (!traffic.rate) {
      svg += cell(box, "small", 0.3, tip);
      continue;
    }
    const bool isSlow = *traffic.rate * kTimesSlowerThatStandsOut <= usual &&
                        traffic.transferSeconds >= kMinSecondsOfASlowLink;
    svg += cell(box, isSlow ? "bad" : "calm", isSlow ? 1 : *traffic.rate / fastest,
                fmt::format("{}, large messages at {:.1f} MB/s", tip, *traffic.rate / 1e6));
  }
  return figure(
      fmt::format(
          "Senders are rows, and receivers columns. The darker a link, the faster its large messages{}. "
          "Red is under a third of the median, and grey has carried too few. Links within a node do not "
          "show.",
          rates.empty() ? "" : fmt::format(", up to {:.1f} MB/s", fastest / 1e6)),
      kLeft + extent + 30, kTop + extent + 2, svg);
}

}  // namespace braid::tools::report
