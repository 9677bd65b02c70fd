// Runs a schedule's plans over open channels, many slices at a time. It never waits, and has no lock.
#pragma once

#include <deque>

#include "plugin/base/os/pages.h"
#include "plugin/base/util/clock.h"
#include "plugin/collnet/stream.h"

namespace braid::collnet {

class Engine {
 public:
  // What it maps for scratch space and bundles.
  static size_t memoryFor(const Schedule& schedule);

  // The schedule outlives the engine.
  Engine(const Schedule& schedule, Channels channels);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Comes before all else.
  Status prepare();
  Result<Registration> registerMemory(std::span<std::byte> memory);

  // False if there is no room for now. `*openSlices`, if given, goes down by one when the slice is done.
  bool start(const Slice& slice, const Buffers& buffers, uint32_t* openSlices);
  // After a failure, only `abandon` may follow.
  Status advance();
  void abandon(const Status& cause) { Channel::abandon(channels_, cause); }

  bool idle() const { return started_ == retired_; }
  // Whether a slice still waits for its first stage.
  bool collecting() const { return !idle() && flights_[(started_ - 1) % kMaxFlights].stage == 0; }
  // Grows whenever a slice starts or ends a stage.
  uint64_t steps() const { return steps_; }

  // For a process that learns of slices from its peers: what the first stage's `source` has announced.
  Result<std::optional<Slice>> peek(size_t source) { return inboxes_[0][source].peek(); }
  // Sends kLeave in the first stage. The engine must be idle, and is so again when that has left.
  void leave();

 private:
  Flight& flight(uint64_t number) { return flights_[number % kMaxFlights]; }
  bool planWithin(Range room, Flight& next, const Buffers& buffers);
  void launch(Flight& next, uint32_t* openSlices);
  void queueSends(Flight& sender);
  Status flush();
  bool endStages();
  void retire();

  const Schedule& schedule_;
  Pages memory_;
  Registration registration_;
  Channels channels_;                         // closed before the memory goes
  std::vector<std::deque<Outbox>> outboxes_;  // by stage
  std::vector<std::deque<Inbox>> inboxes_;
  std::array<Flight, kMaxFlights> flights_;
  uint64_t started_ = 0;
  uint64_t retired_ = 0;
  uint64_t steps_ = 0;
  bool outOfScratch_ = false;
  Time nextThoroughPass_{};
};

}  // namespace braid::collnet
