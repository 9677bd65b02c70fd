#pragma once

#include "plugin/base/util/bytes.h"
#include "plugin/transport/lane.h"

namespace braid::socket {

// Precedes each frame's payload on a TCP stream. A chunk's label is its slot and offset. The payload of a
// coded frame comes as pieces, each with a header whose label is its codec::Piece.
struct StreamHeader {
  static constexpr uint32_t kPacket = 0x6b506242;       // "BbPk"
  static constexpr uint32_t kChunk = 0x68436242;        // "BbCh"
  static constexpr uint32_t kCodedPacket = 0x6b507a42;  // "BzPk"
  static constexpr uint32_t kCodedChunk = 0x68437a42;   // "BzCh"
  static constexpr uint32_t kPiece = 0x63507a42;        // "BzPc"

  uint32_t marker;
  uint32_t size;
  Label label;

  bool isPacket() const { return marker == kPacket || marker == kCodedPacket; }
  bool isChunk() const { return marker == kChunk || marker == kCodedChunk; }
  bool isCoded() const { return marker == kCodedPacket || marker == kCodedChunk; }

  // Field by field, since a wide load of what was just stored in parts would stall.
  static std::byte* put(std::byte* to, const Frame& frame, bool coded = false) {
    const bool isPacket = frame.kind == Frame::Kind::kPacket;
    const uint32_t marker = isPacket ? (coded ? kCodedPacket : kPacket) : (coded ? kCodedChunk : kChunk);
    to = braid::put(braid::put(to, marker), frame.size);
    return isPacket ? braid::put(to, frame.label)
                    : braid::put(to, Label{frame.target.slot, frame.target.offset});
  }
};

}  // namespace braid::socket
