// One group on a reducer: first its workers assemble, and then it has a thread and memory of its own, so that
// no group waits for another.
#pragma once

#include <thread>

#include "plugin/base/util/clock.h"
#include "plugin/collnet/bootstrap/admission.h"
#include "plugin/collnet/schedule/server_schedules.h"

namespace braid::tools::reducer {

class Session {
 public:
  struct Seat {
    collnet::Address address;
    Fd* controlSocket;  // takes the admission's socket, whose end means that the worker has given up
  };

  // The most that such a group can hold.
  static size_t memoryFor(const collnet::Application& application);

  Session(Network& network, int device, uint64_t number, const collnet::Application& first);
  ~Session();

  size_t memoryBytes() const { return memoryBytes_; }
  Result<Seat> seat(const collnet::Application& application, const Endpoint& from);
  // True while workers or their connections are missing.
  bool assemble();
  bool ended() const { return ended_; }
  void requestStop() { stopping_ = true; }

 private:
  Result<bool> openChannels();
  void serve();
  void end(const Status& outcome);

  const std::string name_;
  const collnet::Application terms_;
  const size_t memoryBytes_;
  const Time deadline_;
  const collnet::Site site_;
  const collnet::ReducerSchedule schedule_;
  collnet::Channels channels_;  // by rank; null until the worker has applied
  std::vector<Fd> controlSockets_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> ended_{false};
  std::thread thread_;
};

}  // namespace braid::tools::reducer
