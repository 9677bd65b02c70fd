// What travels in a lane's SENDs. Each fills one posted receive, a cell, with a header and some records.
#pragma once

#include "plugin/transport/rail.h"

namespace braid::verbs {

inline constexpr uint32_t kCells = 32;  // receives that each end keeps posted
inline constexpr uint32_t kSendDepth = 128;
inline constexpr uint32_t kMaxEagerBytes = 4096;

struct CellHeader {
  uint32_t credits;  // receives posted again since the last header
  uint32_t unused;
};

// Followed by `size` bytes unless it is kWritten, and padded to 8.
struct Record {
  enum class Kind : uint16_t {
    kPacket = 1,
    kStaged = 2,   // part of a chunk, for the CPU to place; the label is its offset
    kWritten = 3,  // the RDMA write just before it has placed this much
    kScratch = 4,  // the label is the Window of the sender's scratch bytes
  };

  Kind kind;
  uint16_t slot;
  uint32_t size;
  Label label;
};

constexpr uint32_t padded(uint32_t bytes) { return (bytes + 7) / 8 * 8; }
inline constexpr uint32_t kCellOverhead = sizeof(CellHeader) + sizeof(Record);

// In place of a kWritten record, where the device has immediates. A size of 0 means nothing.
struct Immediate {
  static constexpr uint32_t kMaxBytes = 8 << 20;  // also Soft-RoCE's largest message

  static uint32_t pack(uint16_t slot, uint32_t size) { return uint32_t{slot} << 24 | size; }
  static uint16_t slotOf(uint32_t packed) { return packed >> 24; }
  static uint32_t sizeOf(uint32_t packed) { return packed & 0xffffff; }
};
static_assert(kMaxSlots <= 256);

// The room that `writer` needs to build a cell on such a lane.
constexpr uint32_t builtCellBytes(LaneRole role, Side writer) {
  if (role == LaneRole::kBulk) return 2 * kCellOverhead;
  return 2 * kCellOverhead + (writer == Side::kSender ? kMaxEagerBytes : kMaxControlBytes);
}

// The size of the receives that `writer`'s cells go to. Staged payloads are gathered, and not built.
constexpr uint32_t postedCellBytes(LaneRole role, Side writer, bool staged) {
  constexpr uint32_t kStagedBytes = 32 << 10;
  return builtCellBytes(role, writer) +
         (staged && role == LaneRole::kBulk && writer == Side::kSender ? kStagedBytes : 0);
}

}  // namespace braid::verbs
