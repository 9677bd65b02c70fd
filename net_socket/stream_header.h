#pragma once

#include "plugin/transport/lane.h"

namespace braid::socket {

// Precedes each frame's payload on a TCP stream. A chunk's label is its slot and offset.
struct StreamHeader {
  static constexpr uint32_t kPacket = 0x6b506242;  // "BbPk"
  static constexpr uint32_t kChunk = 0x68436242;   // "BbCh"

  uint32_t marker;
  uint32_t size;
  Label label;

  static StreamHeader of(const Frame& frame) {
    if (frame.kind == Frame::Kind::kPacket) return {kPacket, frame.size, frame.label};
    return {kChunk, frame.size, {frame.target.slot, frame.target.offset}};
  }
};

}  // namespace braid::socket
