// What travels between two endpoints. A cell is an untagged message: a header, acknowledgements, and records
// of one lane. A chunk travels in pieces, each a tagged message that its receiver has asked for.
#pragma once

#include "plugin/base/util/bytes.h"
#include "plugin/transport/lane.h"

namespace braid::ofi {

inline constexpr uint32_t kCellBytes = 16 << 10;  // the most that ofi_rxm sends without a rendezvous
inline constexpr uint32_t kPieceBytes = 512 << 10;
inline constexpr uint32_t kMaxAcksInCell = 8;

// For each lane and direction.
inline constexpr uint32_t kMaxOpenCells = 64;
inline constexpr uint32_t kMaxOpenChunks = 32;
inline constexpr uint32_t kMaxOpenPieces = 64;

// Random, and told only to a peer that has shown the token.
using LaneKey = uint64_t;

struct CellHeader {
  LaneKey lane;  // 0 if only acknowledgements follow
  uint32_t sequence;
  uint16_t acks;
  uint16_t urgent;  // its sender waits for the acknowledgement
};

// Of any lane between the two endpoints, so that it can ride on traffic that goes the other way.
struct Ack {
  LaneKey lane;
  uint32_t cells;  // how many have arrived in all
  uint32_t unused;
};

// Followed by a body of `size` bytes.
struct Record {
  enum class Kind : uint16_t {
    kPacket = 1,  // a Label and the payload
    kChunk = 2,   // a ChunkNotice
    kWanted = 3,  // a PieceWanted
    kLanded = 4,  // a PieceLanded, which never travels
  };

  Kind kind;
  uint16_t size;
};

struct ChunkNotice {
  uint64_t memory;  // the key in the grant's window
  uint32_t offset;
  uint32_t size;
  uint16_t slot;
  std::array<uint16_t, 3> unused;
};

// A receive is posted for the next `size` bytes of the lane's chunks.
struct PieceWanted {
  uint64_t tag;
  uint32_t size;
  uint32_t unused;
};

struct PieceLanded {
  uint32_t size;
  uint32_t slot;
};

inline constexpr uint32_t kMaxCellOverhead =
    sizeof(CellHeader) + kMaxAcksInCell * sizeof(Ack) + sizeof(Record) + sizeof(Label);

}  // namespace braid::ofi
