#pragma once

#include "plugin/base/util/bytes.h"
#include "plugin/transport/lane.h"

namespace braid::socket {

// Precedes each frame's payload on a TCP stream. A chunk's label is its slot and offset.
struct StreamHeader {
  static constexpr uint32_t kPacket = 0x6b506242;  // "BbPk"
  static constexpr uint32_t kChunk = 0x68436242;   // "BbCh"

  uint32_t marker;
  uint32_t size;
  Label label;

  // Field by field, since a wide load of what was just stored in parts would stall.
  static std::byte* put(std::byte* to, const Frame& frame) {
    const bool isPacket = frame.kind == Frame::Kind::kPacket;
    to = braid::put(braid::put(to, isPacket ? kPacket : kChunk), frame.size);
    return isPacket ? braid::put(to, frame.label)
                    : braid::put(to, Label{frame.target.slot, frame.target.offset});
  }
};

}  // namespace braid::socket
