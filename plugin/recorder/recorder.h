#pragma once

#include <condition_variable>

#include "plugin/base/config/settings.h"
#include "plugin/recorder/folder.h"
#include "plugin/recorder/formats.h"

namespace braid::recorder {

// Writes the metrics and the flight records of the process. It has a thread of its own, so that a file system
// that hangs holds up nothing else. It is never destroyed, and its calls are safe from any thread.
class Recorder {
 public:
  explicit Recorder(const Settings& settings);

  void follow(std::shared_ptr<StatsSlot> slot);
  Communicator& open(const Communicator::Identity& identity, bool timed);

  // The process may be about to end, so these wait a moment for the files.
  void close(Communicator& communicator);
  void recordError(const std::string& reason);
  void recordEnd();

 private:
  void start();
  void recordExit();
  void awaitRound(std::unique_lock<std::mutex>& lock);
  void runRound();
  void awaitWork(std::unique_lock<std::mutex>& lock);
  void recordRoutine();
  void recordStalls(Time now);

  const Self self_;
  const Duration longStall_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  std::vector<std::shared_ptr<StatsSlot>> newSlots_;
  std::optional<std::string> error_;
  std::optional<Time> lastError_;
  bool endDue_ = false;
  bool exiting_ = false;
  uint64_t asked_ = 0;
  uint64_t served_ = 0;

  // Only the thread's.
  Folder folder_;
  StatsTable statsTable_;
  Time nextRoutine_{};
  bool hadError_ = false;
  std::optional<Time> stallRecorded_;
};

}  // namespace braid::recorder
