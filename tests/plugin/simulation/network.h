// The NICs of two hosts, the network between them and their kernels' transports, on a clock of their own.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>

#include "plugin/transport/lane.h"

namespace braid::test {

inline constexpr size_t kSender = 0;
inline constexpr size_t kReceiver = 1;

// What schedules have gone through, so that a test can tell that the hard cases were among it.
using Sightings = std::map<std::string, uint64_t>;

// What a window of this NIC holds as its key.
constexpr uint64_t keyOf(size_t nic) { return 1000 + nic; }

// NIC n of one host and NIC n of the other.
struct Nic {
  std::array<bool, 2> up{true, true};
  bool dropping = false;
  bool refusing = false;    // new connections
  bool swallowing = false;  // handshakes and control sockets pass, and lanes' frames do not
  Time queueEmptyAt{};      // a neighbour's burst holds up everything until then
};

// What makes the network bad, on all NICs alike.
struct Weather {
  Duration delay{};
  Duration timeForByte{};  // in one queue that all flows share
  uint32_t lossOneIn = 0;
};

// A TCP connection or a queue pair, with both its ends.
struct Flow {
  struct Packet {
    enum class Kind : uint8_t { kSyn, kSynAck, kBytes, kFrame, kFin };

    Kind kind{};
    Frame frame;
    std::vector<std::byte> payload;
    Time sentAt{};
    Time due{};
  };
  struct End {
    size_t nic = 0;
    std::deque<Packet> flying;   // from this end
    std::deque<Packet> arrived;  // at this end
    uint64_t framesDelivered = 0;
    bool open = true;
    bool established = true;
    bool resetsOnClose = false;
    // These come after what has arrived.
    Status error;
    bool closedByPeer = false;

    Time acknowledgedAt{};
    Time retryAt{};
    uint32_t retries = 0;
    Duration roundTrip{};
    Time heardAt{};
    std::optional<Time> probedAt;  // of the keepalive that is unanswered
    Time probeDue{};
    bool probing = false;
    Duration keepaliveIdle = std::chrono::seconds(60);
  };

  bool rdma = false;     // it writes chunks by itself, and settles only what has arrived
  bool severed = false;  // nothing crosses any more, whether an end knows it or not
  bool carriesMessages = false;
  std::array<End, 2> ends;
};

class SimulatedNetwork {
 public:
  SimulatedNetwork(uint32_t seed, size_t nicCount, Sightings& sightings);
  SimulatedNetwork(const SimulatedNetwork&) = delete;
  ~SimulatedNetwork();

  static Time now();
  static void pass(Duration time);
  uint32_t below(uint32_t limit) { return random_() % limit; }
  void see(const char* what) { ++sightings_[what]; }
  // Called whenever a packet leaves or lands.
  void step();

  // The network and the kernels do some of what they could.
  void stir();
  void setWeather(const Weather& weather) { weather_ = weather; }

  std::shared_ptr<Flow> newFlow();
  std::shared_ptr<Flow> connect(size_t side, size_t ownNic, size_t peerNic);
  void send(Flow& flow, size_t side, Flow::Packet packet);
  void close(Flow& flow, size_t side);
  static Health health(Flow& flow, size_t side, bool probing);
  bool passes(const Flow& flow) const;
  // Either end may be left unaware.
  void reset(Flow& flow, bool senderSees, bool receiverSees);

  std::vector<Nic> nics;
  std::vector<std::shared_ptr<Flow>> flows;
  std::array<bool, 2> listens{true, true};
  std::array<std::deque<std::shared_ptr<Flow>>, 2> backlogs;
  std::function<void()> onStep;
  bool lostConfirmedData = false;
  std::string problem;
  uint64_t trace = 0;  // a digest of all that has happened

 private:
  void carry(const std::shared_ptr<Flow>& flow, size_t from);
  bool isLost(Flow& flow, size_t from);
  void land(const std::shared_ptr<Flow>& flow, size_t from, Flow::Packet packet);
  void keepAlive(Flow& flow, size_t side);
  Time dueOf(const Flow::End& source) const;

  std::mt19937 random_;
  Sightings& sightings_;
  Weather weather_;
  Time queueEmptyAt_{};
};

}  // namespace braid::test
