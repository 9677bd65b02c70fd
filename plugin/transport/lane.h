// A lane is one connection on a rail. It moves bytes and reports events, and knows nothing of tags,
// requests or other lanes. No call blocks, and calls on one lane never overlap.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "plugin/base/net/health.h"
#include "plugin/base/util/status.h"
#include "plugin/transport/region.h"

namespace braid {

// Core's header for a packet, which lanes carry without reading it.
using Label = std::array<uint32_t, 4>;

// Apart from eager messages, which the rail's capabilities limit, no packet's payload is larger.
inline constexpr uint32_t kMaxControlBytes = 1280;

// LL128's line, which no cut may split.
inline constexpr uint32_t kLineBytes = 128;

// How many buffers a receiver can have granted at once.
inline constexpr uint32_t kMaxSlots = 256;

// The largest message that can travel as one chunk which is its own claim.
inline constexpr uint32_t kMaxClaimingBytes = 2 << 20;

// Where a chunk belongs: `offset` bytes into the buffer that the receiver granted as `slot`.
struct Target {
  Window window;
  uint32_t offset = 0;
  uint16_t slot = 0;
  bool onGpu = false;
};

// Packets are small, arrive in order, and go wherever the receiver then says. Chunks go to their target.
struct Frame {
  enum class Kind : uint8_t { kPacket, kChunk };

  static constexpr uint32_t kHeadroomBytes = 64;

  Kind kind = Kind::kPacket;
  // Of a packet: the payload stays unchanged until the peer has it, and the headroom before it is the lane's.
  bool kept = false;
  // Of a chunk on a message lane that confirms: it is a whole message, and no packet has claimed its buffer.
  bool claims = false;
  uint32_t size = 0;
  const std::byte* data = nullptr;  // of a packet: always host memory
  const Region* region = nullptr;   // of a chunk
  Label label{};                    // of a packet
  Target target{};                  // of a chunk
};

inline Status malformed(const std::string& what) {
  return {Blame::kPeer, "malformed frame: " + what, Code::kMalformed};
}

// Takes what arrives on a lane. Lanes write to the addresses it gives in address order only.
class LaneSink {
 public:
  // False lets a lane leave further frames where they are, which saves a copy. It is only a hint.
  virtual bool wantsMore() const = 0;

  // Where the payload goes. Each packet has landed before the next is placed.
  virtual Result<std::byte*> placePacket(const Label& label, uint32_t size) = 0;
  virtual Status packetLanded(const Label& label, uint32_t size) = 0;

  // For lanes whose chunks the CPU places; null if no grant covers the range. Safe from any thread.
  virtual std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size) = 0;
  // Chunks may be reported in pieces.
  virtual Status chunkLanded(uint16_t slot, uint32_t size) = 0;
  // Comes before any piece of a chunk that claims, and in order with the packets.
  virtual Status claimed(uint16_t /*slot*/, uint32_t /*size*/) { return malformed("a stray claim"); }

 protected:
  ~LaneSink() = default;
};

// Running totals of a connection's lanes, which their threads add to.
struct WireCounters {
  std::atomic<uint64_t> bytes{0};  // with the framing
  std::atomic<uint64_t> codedPayloadBytes{0};
  std::atomic<uint64_t> codingNanoseconds{0};
};

// How closely a connection watches a lane.
enum class Attention : uint8_t {
  kIdle,
  kWaiting,  // it is asked a few times a second
  kProbing,  // and should provoke an answer if none is owed
};

class Lane {
 public:
  // Fences the lane: afterwards it reads and writes no buffer. Settled packets still arrive.
  virtual ~Lane() = default;

  // Takes the first frames and says how many. The caller offers the others again, in the same order.
  // A taken packet's payload is free again; a chunk's stays in use until it is settled.
  virtual Result<size_t> send(std::span<const Frame> frames) = 0;

  // How many of the frames ever taken will arrive even if this process ends now. Unless the rail confirms,
  // for chunks it only has to mean that their memory is free once they have landed.
  virtual uint64_t settled() = 0;

  // Delivers what has arrived, always to the same sink. A failure comes after all that preceded it.
  virtual Status poll(LaneSink& sink) = 0;

  // For a receiver on a rail that confirms, before the fence: stops the lane, and delivers all that the
  // sender may have seen settled. It fails if the lane cannot be stopped.
  virtual Status drain(LaneSink& /*sink*/) { return {}; }

  // The lane has been idle for a while: it should give back memory and make polling cheap.
  virtual void rest() {}

  virtual Health health(Attention /*attention*/, Time /*now*/) { return {}; }

  // Before any other call, for a transport that can compress. The counters outlive the lane.
  virtual void countIn(WireCounters& /*counters*/) {}
  // A running count, for the metrics, where the transport knows it.
  virtual uint32_t retransmits() { return 0; }
  // Likewise the bytes that it has taken, and the peer's host does not yet have.
  virtual size_t backlog() { return 0; }

  // The fence comes next, and need not wait for anything to arrive. The peer must not see an orderly close.
  virtual void abandon() {}
};

// Core answers a lane's failure with new lanes, unless those would only fail again.
inline bool isFinal(const Status& failure) {
  return failure.blame() == Blame::kUsage ||
         (failure.code() >= Code::kMalformed && failure.code() <= Code::kPeerFailed);
}

}  // namespace braid
