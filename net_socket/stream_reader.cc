#include "net_socket/stream_reader.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/ordered_copy.h"
#include "plugin/base/util/text.h"
#include "plugin/codec/stage.h"

namespace braid::socket {
namespace {

constexpr size_t kBufferBytes = 64 << 10;
// From this size on, a system call for each frame costs less than a second copy.
constexpr size_t kLargeFrameBytes = 16 << 10;
constexpr size_t kReadAheadAmongLarge = 256;
// Returning now and then lets acknowledgements out, and other connections in.
constexpr size_t kMaxBytesPerRead = 512 << 10;

}  // namespace

StreamReader::StreamReader() : buffer_(kBufferBytes) {}

Result<bool> StreamReader::read(const Fd& socket, LaneSink& sink) {
  bool moved = holdsFrames();
  if (moved) BRAID_TRY(deliverBuffered(sink));
  bool drained = false;
  for (size_t total = 0; !drained && total < kMaxBytesPerRead && (inFrame_ || sink.wantsMore());) {
    auto bytes = fill(socket, drained);
    BRAID_TRY(bytes.status());
    if (*bytes == 0) break;
    total += *bytes;
    moved = true;
    BRAID_TRY(deliverBuffered(sink));
  }
  return moved;
}

Status StreamReader::deliverBuffered(LaneSink& sink) {
  for (;;) {
    if (!inFrame_) {
      if (!holdsFrames() || !sink.wantsMore()) return {};
      BRAID_TRY(beginFrame(sink));
    }
    if (!unfilled_.empty() && !piece_) {
      if (!holdsFrames()) return {};
      BRAID_TRY(beginPiece());
    }
    const size_t part = std::min(missing_, buffered());
    copyInOrder(destination_, buffer_.data() + begin_, part);
    begin_ += part;
    destination_ += part;
    missing_ -= part;
    if (missing_ > 0) return {};
    if (piece_) BRAID_TRY(endPiece());
    if (unfilled_.empty()) BRAID_TRY(endFrame(sink));
  }
}

Status StreamReader::beginFrame(LaneSink& sink) {
  std::memcpy(&header_, buffer_.data() + begin_, sizeof header_);
  begin_ += sizeof header_;
  if (header_.isPacket()) {
    auto place = sink.placePacket(header_.label, header_.size);
    BRAID_TRY(place.status());
    destination_ = *place;
  } else if (header_.isChunk()) {
    const uint32_t slot = header_.label[0];
    const uint32_t offset = header_.label[1];
    destination_ = slot > UINT16_MAX ? nullptr : sink.locateChunk(slot, offset, header_.size);
    if (destination_ == nullptr) {
      return malformed(
          format("no grant covers %u bytes at offset %u of buffer %u", header_.size, offset, slot));
    }
  } else {
    return malformed(format("it starts with 0x%08x", header_.marker));
  }
  inFrame_ = true;
  missing_ = header_.isCoded() ? 0 : header_.size;
  if (header_.isCoded()) unfilled_ = {destination_, header_.size};
  if (header_.size > 0) expectsLarge_ = header_.size >= kLargeFrameBytes;
  return {};
}

Status StreamReader::beginPiece() {
  StreamHeader piece{};
  std::memcpy(&piece, buffer_.data() + begin_, sizeof piece);
  begin_ += sizeof piece;
  const size_t payloadBytes = std::min(unfilled_.size(), codec::kPieceBytes);
  const uint32_t codedBytes = piece.label[0];
  if (piece.marker != StreamHeader::kPiece || codedBytes > payloadBytes ||
      piece.size != (codedBytes == 0 ? payloadBytes : codedBytes)) {
    return malformed("a compressed frame whose pieces do not fit it");
  }
  if (!pieceBuffer_) pieceBuffer_.emplace(codec::kPieceBytes + codec::kSlackBytes);
  destination_ = codedBytes == 0 ? unfilled_.data() : pieceBuffer_->data();
  missing_ = piece.size;
  piece_ = piece;
  return {};
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): beginPiece() has made both
Status StreamReader::endPiece() {
  const codec::Piece piece{piece_->label[0], piece_->label[1]};
  const auto payload = unfilled_.first(std::min(unfilled_.size(), codec::kPieceBytes));
  if (piece.codedBytes > 0) BRAID_TRY(codec::decodePiece(piece, pieceBuffer_->data(), payload, counters_));
  unfilled_ = unfilled_.subspan(payload.size());
  piece_.reset();
  return {};
}
// NOLINTEND(bugprone-unchecked-optional-access)

Status StreamReader::endFrame(LaneSink& sink) {
  inFrame_ = false;
  ++frames_;
  if (header_.isPacket()) return sink.packetLanded(header_.label, header_.size);
  return sink.chunkLanded(header_.label[0], header_.size);
}

// The buffer holds at most part of a header here, and nothing if a payload is missing.
Result<size_t> StreamReader::fill(const Fd& socket, bool& drained) {
  std::memmove(buffer_.data(), buffer_.data() + begin_, buffered());
  end_ = buffered();
  begin_ = 0;

  const size_t ahead = expectsLarge_ ? kReadAheadAmongLarge : kBufferBytes - end_;
  std::array<iovec, 2> vectors{{{destination_, missing_}, {buffer_.data() + end_, ahead}}};
  msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
  const codec::MovingTime moving(missing_ >= kLargeFrameBytes);
  const ssize_t result = missing_ > 0 ? ::recvmsg(socket.get(), &message, 0)
                                      : ::recv(socket.get(), buffer_.data() + end_, ahead, 0);
  moving.end(result > 0);
  if (result <= 0) {
    BRAID_TRY(tcp::outcomeOf(result));
    return size_t{0};
  }

  const auto bytes = static_cast<size_t>(result);
  if (counters_ != nullptr) counters_->bytes.fetch_add(bytes, std::memory_order_relaxed);
  const size_t placed = std::min(bytes, missing_);
  drained = bytes < missing_ + ahead;
  destination_ += placed;
  missing_ -= placed;
  end_ += bytes - placed;
  return bytes;
}

void StreamReader::releaseMemory() {
  if (buffered() == 0) buffer_.release();
  if (pieceBuffer_ && !piece_) pieceBuffer_->release();
}

}  // namespace braid::socket
