#include "net_socket/coded_writer.h"

#include <algorithm>

#include "net_socket/stream_header.h"
#include "plugin/base/net/tcp.h"

namespace braid::socket {
namespace {

// Another piece is added below this. More would leave the cache before the kernel copies it.
constexpr size_t kCodedBytesPerCall = 80 << 10;
constexpr size_t kCodedBufferBytes =
    kCodedBytesPerCall + 2 * sizeof(StreamHeader) + codec::kPieceBytes + codec::kSlackBytes;

}  // namespace

bool CodedWriter::begin(const Frame& frame, WireCounters* counters) {
  if (!buffer_) buffer_.emplace(kCodedBufferBytes);
  begin_ = taken_ = 0;
  end_ = StreamHeader::put(buffer_->data(), frame, true) - buffer_->data();
  return inFrame_ = addPiece(frame, true, counters);
}

// True if it is coded. A first piece that is not is left out.
bool CodedWriter::addPiece(const Frame& frame, bool codes, WireCounters* counters) {
  const std::span payload(frame.data + taken_, std::min<size_t>(frame.size - taken_, codec::kPieceBytes));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): begin() made it
  std::byte* const place = buffer_->data() + end_;
  std::byte* const body = place + sizeof(StreamHeader);
  const codec::Piece piece = codes ? codec::encodePiece(payload, body, counters) : codec::Piece();
  const bool isCoded = piece.codedBytes > 0;
  if (!isCoded && taken_ == 0) return false;
  if (!isCoded) std::ranges::copy(payload, body);
  if (isCoded && counters != nullptr)
    counters->codedPayloadBytes.fetch_add(payload.size(), std::memory_order_relaxed);
  const auto size = static_cast<uint32_t>(isCoded ? piece.codedBytes : payload.size());
  put(place, StreamHeader{StreamHeader::kPiece, size, {piece.codedBytes, piece.checksum}});
  end_ += sizeof(StreamHeader) + size;
  taken_ += payload.size();
  return isCoded;
}

Result<size_t> CodedWriter::write(const Fd& socket, const Frame& frame, bool codes, WireCounters* counters) {
  if (begin_ == end_) begin_ = end_ = 0;
  while (taken_ < frame.size && end_ < kCodedBytesPerCall) addPiece(frame, codes, counters);
  const codec::MovingTime moving(true);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): begin() made it
  auto sent = tcp::sendSome(socket, {buffer_->data() + begin_, end_ - begin_});
  moving.end(sent.ok() && *sent > 0);
  if (sent.ok()) begin_ += *sent;
  inFrame_ = begin_ < end_ || taken_ < frame.size;
  return sent;
}

void CodedWriter::releaseMemory() {
  if (buffer_ && !inFrame_) buffer_->release();
}

}  // namespace braid::socket
