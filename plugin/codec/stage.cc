#include "plugin/codec/stage.h"

namespace braid::codec {
namespace {

void countCoding(Time start, WireCounters* counters) {
  const Time now = Clock::now();
  countCodingTime(start, now);
  if (counters != nullptr)
    counters->codingNanoseconds.fetch_add((now - start).count(), std::memory_order_relaxed);
}

}  // namespace

Piece encodePiece(std::span<const std::byte> payload, std::byte* out, WireCounters* counters) {
  const Time start = Clock::now();
  const Kernels& kernels = bestKernels();
  Piece piece{static_cast<uint32_t>(kernels.encode(payload.data(), payload.size(), out))};
  if (piece.codedBytes > 0) piece.checksum = kernels.checksum(out, piece.codedBytes, payload.size());
  countCoding(start, counters);
  return piece;
}

Status decodePiece(const Piece& piece, const std::byte* coded, std::span<std::byte> payload,
                   WireCounters* counters) {
  const Time start = Clock::now();
  const Kernels& kernels = bestKernels();
  if (kernels.checksum(coded, piece.codedBytes, payload.size()) != piece.checksum)
    return {
        Blame::kPeer,
        "a compressed piece was damaged on its way; check the NICs and cables, or set NCCL_BRAID_COMPRESS=0"};
  const bool whole = kernels.decode(coded, piece.codedBytes, payload.data(), payload.size());
  countCoding(start, counters);
  return whole ? Status() : malformed("a compressed piece that does not give its size");
}

}  // namespace braid::codec
