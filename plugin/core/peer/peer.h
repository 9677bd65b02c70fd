#pragma once

#include <map>
#include <set>

#include "plugin/base/config/timing.h"
#include "plugin/core/events.h"
#include "plugin/core/peer/control_socket.h"
#include "plugin/core/peer/dial_scheduler.h"

namespace braid {

class ControlDial;

// What is known of whether a peer's process lives.
struct PeerEvidence {
  Time heardAt{};                 // its last hello or answer
  std::optional<Time> closedAt;   // the last orderly close of a control socket
  std::optional<Time> refusedAt;  // at an address where it has been seen, and so by its host
  bool socketLives = false;
  bool isSlow = false;  // its host takes dials, and the process does not answer
};

// Another process, and all that the connections to and from it share: control sockets, the health of the
// paths, evidence of life, and the warnings given. Its calls are safe from any thread.
class Peer {
 public:
  explicit Peer(WorkQueue& work) : work_(work), dials_(work) {}

  WorkQueue& work() const { return work_; }
  DialScheduler& dials() { return dials_; }

  // The control socket that this process has dialed on a route, or else the dial of one. A dial is shared
  // only while it is fresh; `startDial` makes a new one.
  struct Control {
    std::shared_ptr<ControlSocket> socket;
    std::shared_ptr<ControlDial> dial;
  };
  Control controlOn(const Route& route, const std::function<std::shared_ptr<ControlDial>()>& startDial,
                    Time now);
  void addDialed(const Route& route, std::shared_ptr<ControlSocket> socket);
  void addAccepted(std::shared_ptr<ControlSocket> socket);
  // Null if it has ended.
  std::shared_ptr<ControlSocket> accepted(uint32_t number) const;

  // Its process has spoken from or at this address.
  void noteHeard(const IpAddress& address, Time now);
  PeerEvidence evidence(Time now) const;

  // A connection has found no path that answers. Others may come to suspect theirs only as that ends.
  void noteAllSilent(Time now);
  bool wasAllSilent(Time now) const;

  // One fault hits many connections, and is news only once. The numbers are those of Path::pair().
  void tell(const Event& event, uint32_t pair = 0, uint32_t otherPair = 0);
  bool isMissing(uint32_t pair) const;
  void noteInUse(uint32_t pair);

  // A first connect found that these rails do not work, which later ones need not find again.
  void noteLaneFailure(uint32_t pair, const Status& cause);
  Status laneFailure(uint32_t pair) const;

  // For the background thread. False once nothing is left of it.
  bool onTick(bool inUse, Time now);

 private:
  struct Dialed {
    Route route;
    std::shared_ptr<ControlSocket> socket;
  };
  struct Dialing {
    Route route;
    std::weak_ptr<ControlDial> dial;
    Time since;
  };

  bool isNews(Event::Kind kind, uint32_t pair, uint32_t otherPair);
  bool forgetMissing(uint32_t pair);

  WorkQueue& work_;
  DialScheduler dials_;
  mutable std::mutex mutex_;
  std::vector<Dialed> dialed_;
  std::vector<Dialing> dialing_;
  std::vector<std::shared_ptr<ControlSocket>> accepted_;
  std::vector<IpAddress> seenAt_;
  Time heardAt_{};
  std::optional<Time> closedAt_;
  Time allSilentAt_ = Time::min();
  Time usedAt_ = timing::now();
  std::set<std::pair<uint32_t, uint32_t>> missing_;  // each with the pair that stands in
  std::map<uint32_t, std::pair<Status, Time>> laneFailures_;
  std::map<std::pair<Event::Kind, uint32_t>, Time> told_;
};

// The peers of a process. One that nothing holds is forgotten. Its calls are safe from any thread.
class Peers {
 public:
  explicit Peers(WorkQueue& work) : work_(work) {}

  std::shared_ptr<Peer> of(ProcessId process);
  void onTick(Time now);

 private:
  WorkQueue& work_;
  std::mutex mutex_;
  std::map<ProcessId, std::shared_ptr<Peer>> peers_;
};

}  // namespace braid
