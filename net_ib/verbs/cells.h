// What travels from sender to receiver in a lane's SENDs. Each fills one posted receive, a cell, with a
// header and some records.
#pragma once

#include "plugin/codec/codec.h"
#include "plugin/transport/rail.h"

namespace braid::verbs {

inline constexpr uint32_t kCells = 32;  // receives that the receiver keeps posted
inline constexpr uint32_t kMaxEagerBytes = 4096;

// Compressed pieces are written to a buffer of the receiver's, which has one place for each cell.
inline constexpr size_t kPlaceBytes = codec::kPieceBytes + codec::kSlackBytes;
inline constexpr size_t kPieceBufferBytes = kCells * kPlaceBytes;

struct CellHeader {
  uint32_t ringCredits;  // quarters of the return ring that have been read since the last word of it
  uint32_t unused;
};

// Packets and staged parts follow their record, padded to 8.
struct Record {
  enum class Kind : uint16_t {
    kPacket = 1,
    // Parts of a chunk, whose label is a Part:
    kStaged = 2,      // for the CPU to place
    kWritten = 3,     // the RDMA write just before it has placed it
    kCompressed = 4,  // the RDMA write just before it has put it in the next place of the piece buffer
    // The label of these is one of the sender's Windows:
    kScratch = 5,
    kRing = 6,
    kWantsPieceBuffer = 7,
  };

  bool hasPayload() const { return kind == Kind::kPacket || kind == Kind::kStaged; }

  Kind kind;
  uint16_t slot;
  uint32_t size;
  Label label;
};

struct Part {
  uint32_t offset;
  uint32_t claimedBytes;  // the message's size, in the first part of a chunk that claims
  uint32_t codedBytes = 0;
  uint32_t checksum = 0;
};

constexpr uint32_t padded(uint32_t bytes) { return (bytes + 7) / 8 * 8; }
inline constexpr uint32_t kCellOverhead = sizeof(CellHeader) + sizeof(Record);

// In place of a kWritten record, where the device has immediates. A size of 0 means nothing.
struct Immediate {
  static constexpr uint32_t kMaxBytes = kMaxClaimingBytes;

  uint32_t size : 22;
  uint32_t claims : 1;
  uint32_t ringCredits : 1;
  uint32_t slot : 8;
};
static_assert(kMaxSlots <= 1 << 8 && Immediate::kMaxBytes < 1 << 22);

// The room that the sender needs to build a cell on such a lane.
constexpr uint32_t builtCellBytes(LaneRole role) {
  return 2 * kCellOverhead + (role == LaneRole::kBulk ? 0 : kMaxEagerBytes);
}

// Staged payloads are gathered, and not built.
inline constexpr uint32_t kStagedBytes = 32 << 10;
constexpr uint32_t postedCellBytes(LaneRole role, bool staged) {
  return staged ? kCellOverhead + kStagedBytes : builtCellBytes(role);
}

}  // namespace braid::verbs
