#pragma once

#include <memory>

#include "plugin/recorder/communicator.h"

namespace braid::recorder {

// The process's open communicators, and the last few that it has closed. Safe from any thread.
class Communicators {
 public:
  struct Totals {
    size_t open = 0;
    bool everOpened = false;
    uint64_t collectives = 0;  // finished ones, or those called where kernels are not timed
    double seconds = 0;
    std::optional<Time> runningSince;  // the oldest
  };

  Communicator& open(const Communicator::Identity& identity, bool timed);
  Totals totals() const;
  // Of those that were called last.
  std::vector<Communicator::History> histories() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Communicator>> all_;
  Totals reused_;
};

}  // namespace braid::recorder
