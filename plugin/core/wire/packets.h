// The packets of an open connection. docs/architecture.md explains the protocol.
#pragma once

#include <algorithm>
#include <bit>
#include <climits>

#include "plugin/base/util/clock.h"
#include "plugin/transport/rail.h"

namespace braid::wire {

static_assert(std::endian::native == std::endian::little, "the wire is little-endian");

// Covers the handle, the handshake, these packets and their limits, and every transport's framing.
inline constexpr uint16_t kVersion = 6;

inline constexpr size_t kMaxMessageBytes = INT_MAX;  // NCCL reads sizes back as int

inline constexpr uint32_t kMaxUnacknowledged = 512;
inline constexpr uint32_t kMaxFaultBytes = 512;
inline constexpr uint32_t kMaxGrantBytesInReport = 992;

// The largest message that is sent without a grant, and how much of such may be ahead of the receiver.
struct EagerLimits {
  uint32_t messageBytes;
  uint32_t creditBytes;
};
// Nearby, copying more would cost more than it saves. Far away, waiting for grants and acknowledgements would
// cap NCCL's small send/recv chunks at 1 MiB a round trip. The sender chooses; receivers allow the larger.
inline constexpr EagerLimits kNearLimits{64 << 10, 1 << 20};
inline constexpr EagerLimits kFarLimits{256 << 10, 4 << 20};
// Between regions NCCL's window of 4 MiB is too small for collectives too. Each message says if this applies.
inline constexpr EagerLimits kLongLimits{2 << 20, 32 << 20};

constexpr EagerLimits eagerLimitsFor(Duration roundTrip) {
  return roundTrip < std::chrono::microseconds(500)  ? kNearLimits
         : roundTrip < std::chrono::milliseconds(10) ? kFarLimits
                                                     : kLongLimits;
}

// What an eager message costs in credit. It includes the sender's headroom, or the receiver's bookkeeping.
constexpr uint32_t chargeFor(uint32_t size) { return (size + 63) / 64 * 64 + Frame::kHeadroomBytes; }

enum class Kind : uint8_t {
  kEager = 1,
  kClaim = 2,
  kGrantMode = 3,
  kReport = 4,
  kFault = 5,
  // The first report on new lanes. It says that the old ones are fenced, and voids all earlier grants.
  kResume = 6,
  kResumeTorn = 7,  // the last matched message is eager, and must come again
  kLaneLost = 8,
};

// kEager: the message follows as payload. kClaim: it comes as chunks for the granted `slot`.
struct Message {
  static constexpr uint8_t kWantsReport = 1;  // the sender is short of room for copies
  static constexpr uint8_t kOnLongPath = 2;

  Kind kind;
  uint8_t flags = 0;
  uint16_t slot = 0;
  uint32_t sequence;
  int32_t tag;
  uint32_t size;
};

// Which buffers the receiver should grant as they are posted.
struct GrantMode {
  Kind kind = Kind::kGrantMode;
  std::array<uint8_t, 3> unused{};
  uint32_t fromBytes = 0;  // those of this size or more
  std::array<uint8_t, 8> alsoUnused{};
};

// The receiver's state. All counts are running totals that wrap around. The payload is the grants, each
// followed by its further windows; then, if this epoch has bulk lanes, their set and the bytes that have
// landed from each.
struct Report {
  Kind kind = Kind::kReport;
  uint8_t bulkLanes;
  uint8_t grants;
  uint8_t furtherWindows;  // of each grant: one for each member of a bond but the first
  uint32_t landed;         // messages that have wholly arrived, with all before them
  uint32_t matched;        // messages that had been matched or spilled when these grants were still unfilled
  uint32_t released;       // credit
};

struct Grant {
  Window window;
  uint32_t capacity;
  int32_t tag;
  uint16_t slot;
  uint8_t onGpu;
  std::array<uint8_t, 5> unused{};
};

// Comes before a return lane is abandoned. That lane shares a socket, which says nothing of the NIC at fault.
struct LaneLost {
  Kind kind = Kind::kLaneLost;
  uint8_t rail;  // the receiver's
  std::array<uint8_t, 14> unused{};
};

// The peer has given up. The payload says why.
struct Fault {
  Kind kind = Kind::kFault;
  Blame blame;
  Code code{};
  std::array<uint8_t, 13> unused{};
};

// The sender may use a bulk lane only once the receiver's connection has it, or a fence could miss it.
using BulkLaneSet = uint64_t;
constexpr size_t bulkBytesFor(size_t lanes) {
  return lanes == 0 ? 0 : sizeof(BulkLaneSet) + lanes * sizeof(uint32_t);
}

inline constexpr size_t kMaxReportBytes = kMaxGrantBytesInReport + bulkBytesFor(kMaxBulkLanes);

constexpr size_t grantBytesIn(const Report& report) {
  return sizeof(Grant) + report.furtherWindows * sizeof(Window);
}

static_assert(std::max<size_t>(kMaxReportBytes, kMaxFaultBytes) <= kMaxControlBytes);

inline Kind kindOf(const Label& label) { return static_cast<Kind>(label[0] & 0xff); }

template <class Packet>
Frame packet(const Packet& header, const std::byte* payload = nullptr, uint32_t size = 0) {
  return {.size = size, .data = payload, .label = std::bit_cast<Label>(header)};
}

inline Frame eager(uint32_t sequence, int tag, const std::byte* data, uint32_t size, uint8_t flags = 0) {
  return packet(Message{.kind = Kind::kEager, .flags = flags, .sequence = sequence, .tag = tag, .size = size},
                data, size);
}

// Precedes each frame on a control socket, which carries the return lanes of many connections.
struct ControlHeader {
  enum class Kind : uint16_t { kPacket = 1, kJoined = 2, kClosed = 3, kAbandoned = 4 };

  uint32_t lane;
  Kind kind;
  uint16_t size = 0;
  Label label{};
};

inline Blame checkedBlame(Blame fromPeer) { return fromPeer == Blame::kUsage ? fromPeer : Blame::kPeer; }

}  // namespace braid::wire
