// Follows who waits for whom, to a process that waits for nobody or a link that carries nothing.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "tools/report/diagnosis.h"

namespace braid::tools::report {
namespace {

// A stall record is written again within this time while the stall lasts.
constexpr double kSecondsOfOneStall = 15;
constexpr size_t kMaxLinks = 1000;

struct Wait {
  const Record* record;
  const RecordedConnection* connection;
};

class Stall {
 public:
  explicit Stall(const Job& job) : job_(job) {
    std::vector<const Record*> records;
    for (const auto& [name, process] : job.processes()) {
      if (const Record* record = process.ofKind("stall")) records.push_back(record);
    }
    if (records.empty()) return;
    const Record& newest = **std::ranges::max_element(records, {}, &Record::written);
    began_ = newest.written;
    for (const RecordedConnection& connection : newest.connections) {
      if (connection.state == "stalled") began_ = std::min(began_, connection.moved);
    }
    recent_ = newest.written - kSecondsOfOneStall;
    const double earliest = std::max(began_, recent_);
    for (const Record* record : records) {
      if (record->written < began_) continue;
      const bool moved = movedOn(*record);
      if (record->written >= earliest || !moved) add(*record, moved);
    }
  }

  bool exists() const { return !waits_.empty(); }
  bool ended() const { return ended_; }

  std::vector<Finding> findings() const {
    for (const auto find : {&Stall::cutLinks, &Stall::absentees, &Stall::frozenWaiters, &Stall::stuckLinks}) {
      if (std::vector<Finding> found = (this->*find)(); !found.empty()) return found;
    }
    const Wait& oldest =
        *std::ranges::min_element(waits_, {}, [](const Wait& wait) { return wait.connection->moved; });
    return {
        {"deadlock", "deadlock", job_.process(oldest.connection->peer).label,
         "Every rank waits for another, so they have probably made different NCCL calls. The oldest wait: " +
             textOf(oldest)}};
  }

 private:
  static std::string hostOf(const std::string& name) { return name.substr(0, name.find(" (pid ")); }

  // A rank that waits only within its node has a stall record too, with no connection that waits.
  void add(const Record& record, bool moved) {
    waiting_.insert(record.process);
    waitingHosts_.insert(hostOf(record.process));
    const size_t before = waits_.size();
    for (const RecordedConnection& connection : record.connections) {
      if (connection.state == "stalled" || connection.state == "waiting")
        waits_.push_back({&record, &connection});
    }
    ended_ &=
        moved || std::ranges::none_of(waits_.begin() + static_cast<ptrdiff_t>(before), waits_.end(),
                                      [](const Wait& wait) { return wait.connection->state == "stalled"; });
  }

  bool movedOn(const Record& stalled) const {
    std::map<std::pair<std::string_view, bool>, uint64_t> later;
    for (const RecordedConnection& connection : job_.process(stalled.process).latest()->connections)
      later[{connection.id, connection.sends}] = connection.messages;
    return std::ranges::any_of(stalled.connections, [&](const RecordedConnection& connection) {
      return connection.state == "stalled" && later[{connection.id, connection.sends}] > connection.messages;
    });
  }

  std::string textOf(const Wait& wait) const {
    return fmt::format("{} had waited {:.0f} s on {} for {}", job_.process(wait.record->process).label,
                       wait.record->written - wait.connection->moved, wait.connection->nic,
                       wait.connection->waitingFor);
  }

  std::vector<Finding> cutLinks() const {
    std::vector<Finding> links;
    std::map<std::string, std::set<std::string>> cutOffFrom;
    for (const Wait& wait : waits_) {
      if (!wait.connection->cutOff) continue;
      cutOffFrom[wait.connection->peer].insert(wait.record->process);
      if (cutOffFrom[wait.record->process].insert(wait.connection->peer).second)
        links.push_back(
            {"link", "cut", linkText(job_, wait.record->process, *wait.connection), textOf(wait)});
    }
    for (const auto& [name, peers] : cutOffFrom) {
      if (links.size() > 1 && peers.size() == links.size())
        return {{"rank", "cut", job_.process(name).label,
                 fmt::format("No rail leads between it and {} peers", peers.size())}};
    }
    return links;
  }

  // Within a node ranks wait for each other unseen. So one that runs counts only if none has fallen silent,
  // and one beside a rank that waits only if there is no other.
  enum class Absence : uint8_t { kSilent, kUnrecorded, kIdle, kIdleBesideAWaiter };

  std::vector<Finding> absentees() const {
    std::map<Absence, std::vector<Finding>> found;
    std::set<std::string> seen;
    for (const Wait& wait : waits_) {
      const std::string& name = wait.connection->peer;
      if (!waiting_.contains(name) && seen.insert(name).second) addAbsentee(found, name, textOf(wait));
    }
    if (found.contains(Absence::kSilent) || found.empty()) return found[Absence::kSilent];
    // A silent rank may be one that only ranks of its own node wait for.
    for (const auto& [name, process] : job_.processes()) {
      std::map<Absence, std::vector<Finding>> other;
      if (!waiting_.contains(name) && !seen.contains(name)) addAbsentee(other, name, textOf(waits_[0]));
      if (other.contains(Absence::kSilent)) found[Absence::kSilent].push_back(other[Absence::kSilent][0]);
    }
    return found.begin()->second;
  }

  void addAbsentee(std::map<Absence, std::vector<Finding>>& found, const std::string& name,
                   const std::string& wait) const {
    const Job::Process& process = job_.process(name);
    const auto add = [&](Absence absence, const std::string& why) {
      found[absence].push_back({"rank", absence == Absence::kSilent ? "stopped" : "absent", process.label,
                                fmt::format("{}. {}; {} in all are waiting", why, wait, waiting_.size())});
    };
    const Record* latest = process.latest();
    if (latest == nullptr) {
      return add(besideAWaiter(name) ? Absence::kIdleBesideAWaiter : Absence::kUnrecorded,
                 "It left no record: it is stopped, dead or not calling NCCL, or its records are not here");
    }
    if (latest->pausedSeconds > 0 && latest->paused + latest->pausedSeconds > began_ + kSecondsToNoticeAStop)
      return add(Absence::kSilent,
                 fmt::format("Its process did not run for {:.0f} s", latest->pausedSeconds));
    // Without NCCL_BRAID_METRICS_DIR a process writes only around stalls, so its silence says little.
    if (latest->written < began_ - kSecondsOfOneStall)
      return add(besideAWaiter(name) ? Absence::kIdleBesideAWaiter : Absence::kUnrecorded,
                 "It has left no recent record");
    if (latest->written < began_ + kSecondsToNoticeAStop)
      return add(Absence::kSilent,
                 "It has written nothing since the stall began: its process is stopped, frozen or dead");
    // It may be waiting too, and have yet to call that a stall.
    if (std::ranges::none_of(latest->connections, [&](const RecordedConnection& connection) {
          return connection.state == "waiting" && connection.moved < began_ + kSecondsToNoticeAStop;
        })) {
      add(besideAWaiter(name) ? Absence::kIdleBesideAWaiter : Absence::kIdle,
          "Its process runs, but asks nothing of the network: it, or a rank on its node, has not reached the "
          "collective");
    }
  }

  // One that died would have ended the others' waits with an error.
  std::vector<Finding> frozenWaiters() const {
    std::vector<Finding> frozen;
    std::set<std::string> seen;
    for (const Wait& wait : waits_) {
      const std::string& name = wait.connection->peer;
      if (wait.record->written < recent_ || !waiting_.contains(name)) continue;
      const Job::Process& process = job_.process(name);
      const double silence = wait.record->written - process.latest()->written;
      if (silence > kSecondsOfOneStall && seen.insert(name).second) {
        frozen.push_back(
            {"rank", "stopped", process.label,
             fmt::format("It was waiting too, but then wrote nothing for {:.0f} s: its process is "
                         "stopped or frozen. {}",
                         silence, textOf(wait))});
      }
    }
    return frozen;
  }

  bool besideAWaiter(const std::string& name) const { return waitingHosts_.contains(hostOf(name)); }

  // Both ends want the same message to pass.
  std::vector<Finding> stuckLinks() const {
    std::unordered_set<std::string_view> received;
    for (const Wait& wait : waits_) {
      if (!wait.connection->sends && wait.connection->state == "stalled")
        received.insert(wait.connection->id);
    }
    std::vector<Finding> links;
    for (const Wait& wait : waits_) {
      if (links.size() == kMaxLinks) break;
      if (wait.connection->sends && wait.connection->state == "stalled" &&
          received.contains(wait.connection->id)) {
        links.push_back({"link", "cut", linkText(job_, wait.record->process, *wait.connection),
                         "Both ends have requests open, and none finishes. " + textOf(wait)});
      }
    }
    return links;
  }

  const Job& job_;
  double began_ = 0;
  double recent_ = 0;  // a process that still waits has written since
  bool ended_ = true;
  std::unordered_set<std::string> waiting_;
  std::unordered_set<std::string> waitingHosts_;
  std::vector<Wait> waits_;
};

}  // namespace

std::vector<Finding> findNetworkStall(const Job& job, bool& ended) {
  const Stall stall(job);
  if (!stall.exists()) return {};
  ended = stall.ended();
  std::vector<Finding> findings = stall.findings();
  for (Finding& finding : findings) finding.evidence += ended ? ". That stall has ended" : "";
  return findings;
}

}  // namespace braid::tools::report
