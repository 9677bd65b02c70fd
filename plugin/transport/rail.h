// A rail is one NIC port as one transport drives it. Its calls are safe from any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plugin/base/config/settings.h"
#include "plugin/base/net/interfaces.h"
#include "plugin/base/os/fd.h"
#include "plugin/transport/lane.h"

namespace braid {

// Rails can connect if this short name, such as "RoCE", is equal. It travels on the wire, as do roles.
using Fabric = std::array<char, 6>;
constexpr Fabric fabricNamed(std::string_view name) {
  Fabric fabric{};
  name.copy(fabric.data(), fabric.size());
  return fabric;
}

enum class LaneRole : uint8_t {
  kMessages = 1,  // every packet of the sender, and chunks while there is no bulk lane
  kBulk = 2,      // chunks only
};
enum class Side : uint8_t { kSender, kReceiver };

inline constexpr uint32_t kMaxBulkLanes = 64;

struct Capabilities {
  bool needsReturnLane = false;  // its lanes are one-way, so core carries the receiver's packets
  bool ridesHandshake = false;   // the handshake's socket is the lane, so its route chooses the NICs
  // Once a lane is destroyed, nothing that its peer has sent can land. Without that there is no replay.
  bool fences = true;
  // The peer's NIC has placed a frame that is settled. A message then needs no acknowledgement, and sending
  // costs no system call.
  bool confirms = false;
  // How many a busy connection should have. On a rail that confirms, the message lane counts as one.
  uint32_t bulkLanes = 0;
  // Messages smaller than two chunks are not spread.
  uint32_t minChunkBytes = 64 << 10;
  bool splitsMessages = true;  // otherwise each goes whole to one bulk lane
  uint32_t maxEagerBytes = UINT32_MAX;
  uint32_t minKeptBytes = UINT32_MAX;  // from this size on, a batch of packets is cheaper to send if kept
  bool gpuMemory = false;
  bool dmaBuf = false;
};

struct RailInfo {
  Fabric fabric;
  std::string transportName;
  std::string name;
  std::string pciPath;
  uint64_t guid = 0;
  int port = 0;
  int speedMbps = 0;
  size_t interface = 0;  // which of Host::interfaces carries its handshakes
  bool staysOnHost = false;
  bool reachesGpuForOthers = false;  // stock NCCL may use it for GPU memory, whatever its capabilities say
  // If stock NCCL knows an RDMA adapter by this name: its number in stock's list, or -1 if that is unknown.
  std::optional<int> stockNumber;
  RailAndPlane place;
  std::optional<Subnet> subnet;  // of a RoCE port
  std::string summary;           // for the start-up line
  Capabilities capabilities;
};

struct LaneSpec {
  Side side;
  LaneRole role;
  int trafficClass = -1;  // the communicator's, which only the sender knows
  uint32_t turn = 0;      // of a sender: neighbouring numbers should take different links of a bonded port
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
  // The receiver polls this until true before it offers.
  virtual Result<bool> canOffer() { return true; }
  // Polled until true.
  virtual Result<bool> ready() = 0;
  // What may be wrong if that takes long.
  virtual Status likelyFault() const { return {}; }
  // The lane gets the handshake's socket, with nothing left in it, to use as it likes.
  virtual std::unique_ptr<Lane> finish(Fd socket) = 0;
};

class Rail {
 public:
  explicit Rail(RailInfo info) : info_(std::move(info)) {}
  virtual ~Rail() = default;

  const RailInfo& info() const { return info_; }

  // Asks the kernel or the NIC. In doubt it is up.
  virtual bool linkIsUp() const { return true; }

  virtual Result<std::unique_ptr<LaneSetup>> openLane(const LaneSpec& spec) = 0;
  virtual Result<std::unique_ptr<Region>> registerMemory(const Memory& memory) = 0;
  // Polled with what a region's startFlush() gave, until true.
  virtual Result<bool> hasFlushed(uint64_t /*ticket*/) { return true; }

 private:
  RailInfo info_;
};

// What is known of this machine before any transport looks at it.
struct Host {
  Settings settings = defaultSettings();
  std::vector<Interface> interfaces;  // the chosen ones
  std::vector<Interface> allInterfaces;
  bool multiHomed = false;
  int cores = 1;
};

using Rails = std::vector<std::unique_ptr<Rail>>;

// Not having a transport's library or hardware is normal, unlike having it in a state that cannot work.
inline Status absent(std::string why) { return {Blame::kUsage, std::move(why), Code::kAbsent}; }
inline bool isAbsent(const Status& status) { return status.code() == Code::kAbsent; }

inline Status outclassed(std::string why) { return {Blame::kUsage, std::move(why), Code::kOutclassed}; }
inline bool isOutclassed(const Status& status) { return status.code() == Code::kOutclassed; }

struct Transport {
  const char* name;                             // as in NCCL_BRAID_TRANSPORT
  Result<Rails> (*discover)(const Host& host);  // gives at least one rail; `host` outlives them
};

}  // namespace braid
