#include "plugin/recorder/recorder.h"

#include <cstdlib>

#include "plugin/base/os/process.h"
#include "plugin/base/util/log.h"

namespace braid::recorder {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 500ms;
constexpr Duration kRoutineInterval = 5s;
constexpr Duration kLongStall = 10s;
// A process that sleeps this much longer than it asked to is stopped or throttled.
constexpr Duration kMinPause = 50ms;
constexpr Duration kPauseCheckInterval = 100ms;
constexpr Duration kMaxWait = 250ms;
// The first error says most. Those that follow are its consequences.
constexpr Duration kTimeBetweenErrors = 60s;

}  // namespace

// A stall is on record before the timeout ends it.
Recorder::Recorder(const Settings& settings)
    : self_(Self::ofThisProcess(settings.jobName)),
      longStall_(settings.peerTimeout > 0s
                     ? std::clamp<Duration>(Duration(settings.peerTimeout) / 2, 1s, kLongStall)
                     : kLongStall),
      folder_(settings.metricsFolder, self_) {}

void Recorder::follow(std::shared_ptr<StatsSlot> slot) {
  const std::lock_guard lock(mutex_);
  start();
  if (started_) newSlots_.push_back(std::move(slot));
}

Communicator& Recorder::open(const Communicator::Identity& identity, bool timed) {
  Communicator& opened = statsTable_.communicators.open(identity, timed);
  const std::lock_guard lock(mutex_);
  start();
  return opened;
}

void Recorder::close(Communicator& communicator) {
  communicator.close();
  if (statsTable_.communicators.totals().open == 0) recordEnd();
}

void Recorder::start() {
  if (started_) return;
  started_ = startThread("braid recorder", [this] { runRound(); }).ok();
  if (!started_ || !folder_.wasChosen()) return;
  struct AtExit {
    Recorder* recorder = nullptr;
  };
  perProcess<AtExit>().recorder = this;
  // A forked child inherits the handler, and has no recorder until it makes its own.
  std::atexit([] {
    if (Recorder* own = perProcess<AtExit>().recorder) own->recordExit();
  });
}

void Recorder::recordExit() {
  std::unique_lock lock(mutex_);
  endDue_ = exiting_ = true;
  awaitRound(lock);
}

void Recorder::recordError(const std::string& reason) {
  std::unique_lock lock(mutex_);
  const Time now = Clock::now();
  if (lastError_ && now - *lastError_ < kTimeBetweenErrors) return;
  lastError_ = now;
  error_ = reason;
  awaitRound(lock);
}

void Recorder::recordEnd() {
  if (!folder_.wasChosen()) return;
  std::unique_lock lock(mutex_);
  endDue_ = true;
  awaitRound(lock);
}

void Recorder::awaitRound(std::unique_lock<std::mutex>& lock) {
  const bool stuck = !started_ || served_ != asked_;
  const uint64_t ticket = ++asked_;
  changed_.notify_all();
  if (!stuck) changed_.wait_for(lock, kMaxWait, [&] { return served_ >= ticket; });
}

// Short pauses matter only in routine records.
void Recorder::awaitWork(std::unique_lock<std::mutex>& lock) {
  const Duration nap = folder_.wasChosen() ? kPauseCheckInterval : kRound;
  for (const Time end = Clock::now() + kRound; served_ == asked_ && Clock::now() < end;) {
    const Time due = Clock::now() + nap;
    changed_.wait_until(lock, due, [&] { return served_ != asked_; });
    if (const Duration late = Clock::now() - due; late > kMinPause) statsTable_.notePause(due, late);
  }
}

void Recorder::runRound() {
  std::unique_lock lock(mutex_);
  awaitWork(lock);
  const Time now = Clock::now();
  for (auto& slot : std::exchange(newSlots_, {})) statsTable_.open.push_back({std::move(slot)});
  const std::optional<std::string> error = std::exchange(error_, std::nullopt);
  const bool ending = std::exchange(endDue_, false);
  const bool exiting = exiting_;
  const uint64_t ticket = asked_;
  lock.unlock();

  // A process that was stopped has not been waiting for anyone.
  const bool rested = now - longStall_ > statsTable_.longPause.start + statsTable_.longPause.length;
  statsTable_.read(now, rested ? std::optional(now - longStall_) : std::nullopt);
  const Communicators::Totals& collectives = statsTable_.collectives;
  statsTable_.ended =
      exiting || (collectives.everOpened && collectives.open == 0 && statsTable_.open.empty());
  if (error) {
    hadError_ = true;
    const std::string path = folder_.write(".error.json", flightRecord(self_, statsTable_, "error", *error));
    if (!path.empty())
      log::startUp("wrote " + path + "; `braid report` on all ranks' records looks for the cause");
  }
  recordStalls(now);
  if (folder_.wasChosen() && (ending || error || now >= nextRoutine_)) {
    nextRoutine_ = now + kRoutineInterval;
    recordRoutine();
  }

  lock.lock();
  served_ = ticket;
  changed_.notify_all();
}

// The metrics of a process that has failed stay, for the alerts.
void Recorder::recordRoutine() {
  if (statsTable_.ended && !hadError_) {
    folder_.remove(".prom");
  } else {
    folder_.write(".prom", metricsText(self_, statsTable_));
  }
  folder_.write(".routine.json", flightRecord(self_, statsTable_, "routine", ""));
}

void Recorder::recordStalls(Time now) {
  if (!statsTable_.anyStalled()) {
    // Without a later record, the stall would look as if it had never ended.
    if (stallRecorded_) folder_.write(".routine.json", flightRecord(self_, statsTable_, "routine", ""));
    return stallRecorded_.reset();
  }
  if (stallRecorded_ && now - *stallRecorded_ < longStall_) return;
  const std::string path = folder_.write(".stall.json", flightRecord(self_, statsTable_, "stall", ""));
  if (!stallRecorded_) {
    const int64_t seconds = std::chrono::duration_cast<std::chrono::seconds>(longStall_).count();
    log::alert("a request has waited over " + std::to_string(seconds) +
               " s, so a rank is late or the job has stalled" +
               (path.empty() ? "" : "; wrote " + path + " for `braid report`"));
  }
  stallRecorded_ = now;
}

}  // namespace braid::recorder
