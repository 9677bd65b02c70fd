// Finds ranks that slow a job which still moves. The last rank to enter a collective waits least in it, and
// each rank measures its own waits, so no two clocks are compared.
#include <fmt/core.h>

#include <algorithm>

#include "tools/report/diagnosis.h"

namespace braid::tools::report {
namespace {

using Sample = RecordedCommunicator::Sample;

constexpr double kRecentSeconds = 10;
constexpr double kMinSeconds = 3;
constexpr double kMinCollectives = 8;
constexpr double kStaleSeconds = 60;
// Of the job's time.
constexpr double kShareThatStandsOut = 0.2;

Sample sampleAt(const Member& member, double number) {
  return member.communicator->sampleAt(&Sample::number, number);
}

// How much of its time each rank of a communicator spent in the same recent collectives.
struct Waits {
  Group members;
  std::vector<double> shares;
  double collectives = 0;
  double seconds = 0;
  double end = 0;
};

std::optional<Waits> waitsIn(const Group& group) {
  Waits waits;
  std::ranges::copy_if(group, std::back_inserter(waits.members), [](const Member& member) {
    return member.communicator->timed && member.communicator->samples.size() > 1;
  });
  if (waits.members.size() < 2) return std::nullopt;
  double from = 0;
  double to = std::numeric_limits<double>::max();
  for (const Member& member : waits.members) {
    from = std::max(from, member.communicator->samples.front().number);
    to = std::min(to, member.communicator->samples.back().number);
  }
  const Member& pace = waits.members[0];
  waits.end = sampleAt(pace, to).time;
  for (const Sample& sample : pace.communicator->samples) {
    if (sample.time <= waits.end - kRecentSeconds && sample.number <= to - kMinCollectives)
      from = std::max(from, sample.number);
  }
  waits.collectives = to - from;
  waits.seconds = waits.end - sampleAt(pace, from).time;
  if (waits.collectives < kMinCollectives || waits.seconds < kMinSeconds) return std::nullopt;
  for (const Member& member : waits.members) {
    waits.shares.push_back((sampleAt(member, to).seconds - sampleAt(member, from).seconds) / waits.seconds);
  }
  return waits;
}

// The upper median, so that up to half of the ranks may be late.
double usualOf(std::vector<double> shares) {
  std::ranges::sort(shares);
  return shares[shares.size() / 2];
}

struct Durations {
  const RecordedCall* example = nullptr;
  double seconds = 0;
  double calls = 0;
};
using DurationsByShape = std::map<std::pair<std::string_view, uint64_t>, Durations>;

void addDurations(DurationsByShape& durations, const Member& member) {
  for (const RecordedCall& call : member.communicator->calls) {
    if (call.left == 0 || call.number == 0) continue;
    Durations& sum = durations[{call.kind, call.bytes}];
    sum = {&call, sum.seconds + call.left - call.entered, sum.calls + 1};
  }
}

// The one in which the ranks wait longest for this one.
std::string collectiveDelayedBy(const Member& late, const DurationsByShape& ofAll) {
  DurationsByShape own;
  addDurations(own, late);
  if (own.empty()) return textOf(*late.communicator);
  const auto worst = std::ranges::max_element(own, {}, [&](const auto& entry) {
    const Durations& all = ofAll.at(entry.first);
    return all.seconds / all.calls * entry.second.calls - entry.second.seconds;
  });
  return textOf(*worst->second.example) + " in " + textOf(*late.communicator);
}

// A rank that is held up in one call arrives late for the next, so what counts is all its waiting.
std::vector<double> allWaitsIn(const Waits& waits) {
  std::vector<double> totals = waits.shares;
  for (size_t index = 0; index < totals.size(); ++index) {
    const Member& member = waits.members[index];
    for (const RecordedCommunicator& other : member.record->communicators) {
      const bool isThis = &other == member.communicator;
      // A process may drive several GPUs.
      if (other.samples.empty() || (!isThis && other.id == member.communicator->id)) continue;
      const Sample first = other.sampleAt(&Sample::time, waits.end - waits.seconds);
      const Sample last = other.sampleAt(&Sample::time, waits.end);
      totals[index] +=
          (last.otherSeconds - first.otherSeconds + (isThis ? 0 : last.seconds - first.seconds)) /
          waits.seconds;
    }
  }
  return totals;
}

std::vector<Finding> worstFirst(std::vector<std::pair<double, Finding>> rated) {
  std::ranges::stable_sort(rated, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<Finding> findings;
  std::set<std::string> named;
  for (auto& [share, finding] : rated) {
    if (named.insert(finding.culprit).second) findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace

std::vector<Finding> findLateRanks(const std::vector<Group>& groups) {
  std::vector<Waits> recent;
  double newest = 0;
  for (const Group& group : groups) {
    auto waits = waitsIn(group);
    if (!waits) continue;
    newest = std::max(newest, waits->end);
    recent.push_back(std::move(*waits));
  }
  std::erase_if(recent, [&](const Waits& waits) { return waits.end < newest - kStaleSeconds; });

  std::vector<std::pair<double, Finding>> rated;
  for (const Waits& waits : recent) {
    const std::vector<double> totals = allWaitsIn(waits);
    const double usual = usualOf(waits.shares);
    const double usualTotal = usualOf(totals);
    DurationsByShape durations;
    for (const Member& member : waits.members) addDurations(durations, member);
    for (size_t index = 0; index < totals.size(); ++index) {
      const double lost = usual - waits.shares[index];
      if (std::min(lost, usualTotal - totals[index]) < kShareThatStandsOut) continue;
      const Member& member = waits.members[index];
      rated.emplace_back(
          lost,
          Finding{"rank", "late", member.process->label,
                  fmt::format("It arrives late, by {:.3g} ms for each collective. Over the last {:.0f} "
                              "collectives the others waited for it {:.0f}% of the time, so look at its GPU, "
                              "CPU and input",
                              lost * waits.seconds / waits.collectives * 1e3, waits.collectives,
                              std::min(lost, 1.0) * 100),
                  collectiveDelayedBy(member, durations)});
    }
  }
  return worstFirst(std::move(rated));
}

// Such a rank is held up inside collectives as much as between them.
std::vector<Finding> findPausedRanks(const Job& job) {
  std::vector<const Job::Process*> processes;
  std::vector<double> shares;
  for (const auto& [name, process] : job.processes()) {
    const Record* latest = process.latest();
    if (latest == nullptr) continue;
    double seconds = 0;
    for (const Record::Pause& pause : latest->pauses)
      seconds += std::max(
          std::min(pause.seconds, pause.start + pause.seconds - latest->written + kRecentSeconds), 0.0);
    processes.push_back(&process);
    shares.push_back(seconds / kRecentSeconds);
  }
  if (shares.size() < 2) return {};
  std::vector<double> sorted = shares;
  std::ranges::sort(sorted);
  const double usual = sorted[(sorted.size() - 1) / 2];

  std::vector<std::pair<double, Finding>> rated;
  for (size_t index = 0; index < shares.size(); ++index) {
    if (shares[index] - usual < kShareThatStandsOut) continue;
    rated.emplace_back(
        shares[index],
        Finding{"rank", "paused", processes[index]->label,
                fmt::format("Its process did not run for {:.1f} s of the last {:.0f} s, so look for a CPU "
                            "limit, swapping or a debugger",
                            shares[index] * kRecentSeconds, kRecentSeconds)});
  }
  return worstFirst(std::move(rated));
}

}  // namespace braid::tools::report
