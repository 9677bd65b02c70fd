// Two processes on the simulated network. Each runs core's real handshakes, peers and connections.
#pragma once

#include <list>

#include "plugin/core/connect/connect_attempt.h"
#include "plugin/core/connect/server_handshake.h"
#include "tests/plugin/simulation/network.h"

namespace braid::test {

class World {
 public:
  struct Shape {
    bool rdma = false;
    size_t members = 1;
    size_t standbys = 0;
    bool fallback = false;  // TCP on a further NIC
    uint32_t bulkLanes = 0;
    bool fences = true;
    size_t connections = 1;

    size_t nics() const { return members + standbys + (fallback ? 1 : 0); }
  };
  enum class Process : uint8_t { kRunning, kStopped, kEnded };

  // A connection from the sender's process to the receiver's.
  struct Link {
    Token listener{};
    std::unique_ptr<ConnectAttempt> attempt;
    std::shared_ptr<SendConnection> sender;
    std::shared_ptr<RecvConnection> receiver;

    Connection* end(size_t side) const {
      return side == kSender ? static_cast<Connection*>(sender.get()) : receiver.get();
    }
  };

  static constexpr Duration kPeerTimeout = std::chrono::seconds(25);
  static constexpr wire::EagerLimits kLimits{256, 2048};

  World(uint32_t seed, const Shape& shape, Sightings& sightings);
  World(const World&) = delete;
  ~World();

  // NCCL's connect or accept. True once that end exists.
  Result<bool> open(Link& link, size_t side);
  // The network and each running process's background thread do some of what they could.
  void stir();
  // Time passes, and the background threads look at everything.
  void tick();
  void kill(size_t side);

  // The sender's NIC of the newest message lane.
  size_t nicInUse() const { return nicInUse_; }
  size_t openSockets(size_t side) const;

  SimulatedNetwork network;
  std::array<Process, 2> processes{};
  std::vector<Link> links;
  uint64_t messageLanes = 0;  // that the sender has committed

  // For the seam.
  void noteMessageLane(size_t nic, bool rdma);
  std::shared_ptr<Flow> released;  // the socket that a lane is just taking over
  std::vector<std::weak_ptr<Flow>> queuePairs;

 private:
  struct SimulatedHost {
    Host host;
    std::deque<WatchedRail> rails;
    Device device;
    std::unique_ptr<Sockets> sockets;
    std::optional<ControlPlane> plane;
    std::list<ServerHandshake> callers;
  };

  void build(size_t side);
  void serve(size_t side);

  const Shape shape_;
  const TunerDigest tunerDigest_;
  std::array<SimulatedHost, 2> hosts_;
  size_t nicInUse_ = 0;
};

IpAddress addressOf(size_t side, size_t nic);
std::unique_ptr<Sockets> simulatedSockets(World& world, size_t side);
std::unique_ptr<Socket> simulatedSocket(World& world, std::shared_ptr<Flow> flow, size_t side);
std::unique_ptr<Rail> simulatedRail(World& world, size_t side, size_t nic, const Capabilities& can);

}  // namespace braid::test
