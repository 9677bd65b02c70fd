// Two hosts, their NICs and the network between them, all in memory and on a clock of their own.
#pragma once

#include <deque>
#include <map>
#include <random>

#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"

namespace braid::test {

inline constexpr size_t kSender = 0;
inline constexpr size_t kReceiver = 1;

// What schedules have gone through, so that a test can tell that the hard cases were among it.
using Sightings = std::map<std::string, uint64_t>;

// One lane, with both its ends. NIC n of one host is cabled to NIC n of the other.
struct Cable {
  struct Carried {
    Frame frame;
    std::vector<std::byte> payload;
  };
  struct End {
    std::deque<Carried> flying;   // from this end
    std::deque<Carried> arrived;  // at this end
    uint64_t taken = 0;
    uint64_t delivered = 0;
    bool open = true;
    bool broken = false;
  };

  size_t nic = 0;
  LaneRole role{};
  uint8_t bulkIndex = 0;
  uint32_t epoch = 0;
  bool severed = false;  // nothing crosses any more, whether an end knows it or not
  std::optional<Time> silentSince;
  std::array<End, 2> ends;
};

struct Nic {
  bool rdma = false;  // it writes chunks by itself, and settles only what has arrived
  std::array<bool, 2> up{true, true};
  bool dropping = false;
  bool refusing = false;
  bool swallowing = false;  // calls pass, and frames do not

  bool passes() const { return up[kSender] && up[kReceiver] && !dropping; }
};

// A call on its way, which the peer's process answers when it gets to it.
struct PendingDial {
  size_t side;
  size_t nic;
  DialRequest dialRequest;
  Dial::Stage stage = Dial::Stage::kConnecting;
  CloseRecord failure;
};

class World {
 public:
  struct Shape {
    bool rdma = false;
    size_t members = 1;
    size_t standbys = 0;
    bool fallback = false;
    uint32_t bulkLanes = 0;
    bool fences = true;
  };
  enum class Process : uint8_t { kRunning, kStopped, kEnded };

  static constexpr Duration kTick = std::chrono::milliseconds(50);
  static constexpr Duration kPeerTimeout = std::chrono::seconds(15);
  static constexpr wire::EagerLimits kLimits{256, 2048};

  World(uint32_t seed, const Shape& shape, Sightings& sightings);
  World(const World&) = delete;
  ~World();

  static Time now();
  uint32_t below(uint32_t limit) { return random_() % limit; }
  void see(const char* what) { ++sightings_[what]; }

  // The network and the hosts' kernels do some of what they could.
  void stir();
  // Time passes, and each running process's background thread has its turn.
  void tick();
  // Called whenever a frame leaves or lands.
  void step();

  void close(size_t side);
  void kill(size_t side);
  // Either end may be left unaware.
  void reset(Cable& cable, bool senderSees, bool receiverSees);
  // The NIC of the newest message lane.
  size_t nicInUse() const;

  std::vector<Nic> nics;
  std::vector<std::shared_ptr<Cable>> cables;
  std::array<Process, 2> processes{};
  std::unique_ptr<SendConnection> sender;
  std::unique_ptr<RecvConnection> receiver;
  std::function<void()> onStep;
  std::string problem;
  uint64_t trace = 0;  // a digest of all that has happened

  // For lanes and calls.
  std::shared_ptr<PendingDial> ring(size_t side, size_t nic, const DialRequest& dialRequest);
  std::vector<OpenedLane> lay(size_t nic, const DialRequest& dialRequest);
  bool passes(const Cable& cable) const {
    return !cable.severed && nics[cable.nic].passes() && !nics[cable.nic].swallowing;
  }

 private:
  Connection* connectionOf(size_t side) const;
  PeerPaths peerPathsOf(size_t side, const Shape& shape);
  void carry(Cable& cable, size_t from);
  void answer(PendingDial& dial);
  bool attach(const std::shared_ptr<Cable>& cable);

  std::mt19937 random_;
  Sightings& sightings_;
  std::array<std::vector<std::unique_ptr<WatchedRail>>, 2> rails_;
  std::vector<std::weak_ptr<PendingDial>> dials_;
  std::vector<std::shared_ptr<Cable>> committed_;  // the receiver has yet to hear of them
};

std::unique_ptr<Rail> simulatedRail(World& world, size_t side, size_t nic, const Capabilities& can);
std::unique_ptr<Lane> simulatedLane(World& world, std::shared_ptr<Cable> cable, size_t side);
std::unique_ptr<DialFactory> simulatedDialFactory(World& world, size_t side);

// What a window of this NIC holds as its key.
constexpr uint64_t keyOf(size_t nic) { return 1000 + nic; }

}  // namespace braid::test
