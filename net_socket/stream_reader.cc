#include "net_socket/stream_reader.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/ordered_copy.h"
#include "plugin/base/util/text.h"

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
    const size_t piece = std::min(missing_, buffered());
    copyInOrder(destination_, buffer_.data() + begin_, piece);
    begin_ += piece;
    destination_ += piece;
    missing_ -= piece;
    if (missing_ > 0) return {};
    BRAID_TRY(endFrame(sink));
  }
}

Status StreamReader::beginFrame(LaneSink& sink) {
  std::memcpy(&header_, buffer_.data() + begin_, sizeof header_);
  begin_ += sizeof header_;
  if (header_.marker == StreamHeader::kPacket) {
    auto place = sink.placePacket(header_.label, header_.size);
    BRAID_TRY(place.status());
    destination_ = *place;
  } else if (header_.marker == StreamHeader::kChunk) {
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
  missing_ = header_.size;
  if (header_.size > 0) expectsLarge_ = header_.size >= kLargeFrameBytes;
  return {};
}

Status StreamReader::endFrame(LaneSink& sink) {
  inFrame_ = false;
  ++frames_;
  if (header_.marker == StreamHeader::kPacket) return sink.packetLanded(header_.label, header_.size);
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
  const ssize_t result = missing_ > 0 ? ::recvmsg(socket.get(), &message, 0)
                                      : ::recv(socket.get(), buffer_.data() + end_, ahead, 0);
  if (result <= 0) {
    BRAID_TRY(tcp::outcomeOf(result));
    return size_t{0};
  }

  const auto bytes = static_cast<size_t>(result);
  const size_t placed = std::min(bytes, missing_);
  drained = bytes < missing_ + ahead;
  destination_ += placed;
  missing_ -= placed;
  end_ += bytes - placed;
  return bytes;
}

void StreamReader::releaseMemory() {
  if (buffered() == 0) buffer_.release();
}

}  // namespace braid::socket
