// A rail is one NIC port as one transport drives it. Its calls are safe from any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plugin/base/fd.h"
#include "plugin/base/interfaces.h"
#include "plugin/base/settings.h"
#include "plugin/transport/lane.h"

namespace braid {

// The values of these enums travel on the wire.
enum class TransportId : uint8_t { kSocket = 1 };
enum class LaneRole : uint8_t {
  kMessages = 1,  // every packet of the sender, and chunks while there is no bulk lane
  kReturn = 2,    // every packet of the receiver, where the message lane is one-way
  kBulk = 3,      // chunks only
};
enum class Side : uint8_t { kSender, kReceiver };

inline constexpr uint32_t kMostBulkLanes = 64;

struct Capabilities {
  bool needsReturnLane = false;
  uint32_t bulkLanes = 0;  // how many a busy connection should have
  // Messages smaller than two chunks are not spread.
  uint32_t leastChunkBytes = 64 << 10;
};

struct RailInfo {
  TransportId transport;
  std::string transportName;
  std::string name;
  std::string pciPath;
  int port = 0;
  int speedMbps = 0;
  size_t interface = 0;  // which of Host::interfaces carries its handshakes
  std::string summary;   // for the start-up line
  Capabilities capabilities;
};

// What one side tells the other about its end of a lane.
using Offer = std::array<std::byte, 96>;

// One side's part in opening a lane. Core carries the offers over a TCP socket, after checking the token.
class LaneSetup {
 public:
  virtual ~LaneSetup() = default;

  // The sender offers and then meets; the receiver meets and then offers.
  virtual Offer offer() const = 0;
  virtual Status meet(const Offer& peers) = 0;
  // Polled until true.
  virtual Result<bool> ready() = 0;
  // The lane gets the handshake's socket, with nothing left in it, to use as it likes.
  virtual std::unique_ptr<Lane> finish(Fd socket) = 0;
};

class Rail {
 public:
  explicit Rail(RailInfo info) : info_(std::move(info)) {}
  virtual ~Rail() = default;

  const RailInfo& info() const { return info_; }

  virtual Result<std::unique_ptr<LaneSetup>> openLane(Side side, LaneRole role) = 0;
  virtual Result<std::unique_ptr<Region>> registerMemory(const Memory& memory) = 0;

 private:
  RailInfo info_;
};

// What is known of this machine before any transport looks at it.
struct Host {
  Settings settings;
  std::vector<Interface> interfaces;  // the chosen ones
  std::vector<IpAddress> addresses;   // of every interface
  bool multiHomed = false;
  int cores = 1;
};

using Rails = std::vector<std::unique_ptr<Rail>>;

struct Transport {
  const char* name;  // as in NCCL_BRAID_TRANSPORT
  Result<Rails> (*discover)(const Host& host);
};

}  // namespace braid
