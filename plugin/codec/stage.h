// Compression between core and a lane that carries host memory. A frame's payload is coded piece by piece.
// The lane adds only its framing, and says how its link keeps up.
#pragma once

#include "plugin/codec/codec.h"
#include "plugin/codec/gate.h"

namespace braid::codec {

// Smaller frames wait for the path and not for the link.
inline constexpr uint32_t kMinFrameBytes = 16 << 10;

// What travels with a piece.
struct Piece {
  uint32_t codedBytes = 0;  // 0 if it goes as it is
  uint32_t checksum = 0;
};

// As Kernels::encode. `counters` may be null.
Piece encodePiece(std::span<const std::byte> payload, std::byte* out, WireCounters* counters);
// A damaged piece places no byte. Its lane then fails, and on TCP the replay brings the message again.
Status decodePiece(const Piece& piece, const std::byte* coded, std::span<std::byte> payload,
                   WireCounters* counters);

}  // namespace braid::codec
