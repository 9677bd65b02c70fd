#include "net_socket/stream_writer.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "net_socket/stream_header.h"
#include "plugin/base/tcp.h"

namespace braid::socket {
namespace {

constexpr size_t kMostFrames = 64;
// Copying this much is cheaper than one more vector for the kernel to walk.
constexpr size_t kCopiedPayloadBytes = 256;
// Keeps one stream from holding the thread, and what the peer reads next in the cache.
constexpr size_t kMostBytesPerCall = 512 << 10;

// The vectors of one system call, with headers and tiny payloads packed together.
class Batch {
 public:
  explicit Batch(size_t skip) : skip_(skip) {}

  bool full() const { return bytes_ >= kMostBytesPerCall; }

  void add(const Frame& frame) {
    const StreamHeader header = StreamHeader::of(frame);
    addCopy(&header, sizeof header);
    if (frame.size > kCopiedPayloadBytes) {
      addVector(frame.data, frame.size);
    } else if (frame.size > 0) {
      addCopy(frame.data, frame.size);
    }
  }

  ssize_t sendTo(const Fd& socket) {
    if (count_ == 1) return ::send(socket.get(), vectors_[0].iov_base, vectors_[0].iov_len, MSG_NOSIGNAL);
    const msghdr message{.msg_iov = vectors_.data(), .msg_iovlen = count_};
    return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL);
  }

 private:
  void addCopy(const void* data, size_t size) {
    std::memcpy(&packed_[packedBytes_], data, size);
    addVector(&packed_[packedBytes_], size);
    packedBytes_ += size;
  }

  void addVector(const std::byte* data, size_t size) {
    const size_t skipped = std::min(skip_, size);
    skip_ -= skipped;
    data += skipped;
    size = std::min(size - skipped, 2 * kMostBytesPerCall - std::min(bytes_, 2 * kMostBytesPerCall));
    if (size == 0) return;
    bytes_ += size;
    iovec* last = count_ == 0 ? nullptr : &vectors_[count_ - 1];
    if (last != nullptr && static_cast<std::byte*>(last->iov_base) + last->iov_len == data) {
      last->iov_len += size;
    } else {
      vectors_[count_++] = {const_cast<std::byte*>(data), size};
    }
  }

  size_t skip_;
  size_t bytes_ = 0;
  size_t count_ = 0;
  size_t packedBytes_ = 0;
  std::array<iovec, 2 * kMostFrames> vectors_;
  std::array<std::byte, (sizeof(StreamHeader) + kCopiedPayloadBytes) * kMostFrames> packed_;
};

}  // namespace

Result<StreamWriter::Progress> StreamWriter::write(const Fd& socket, std::span<const Frame> frames) {
  Batch batch(firstFrameWritten_);
  for (size_t i = 0; i < std::min(frames.size(), kMostFrames) && !batch.full(); ++i) batch.add(frames[i]);

  const ssize_t written = batch.sendTo(socket);
  if (written <= 0) {
    BRAID_TRY(tcp::outcomeOf(written));
    return Progress{};
  }

  Progress progress{.bytes = static_cast<size_t>(written)};
  firstFrameWritten_ += progress.bytes;
  for (const Frame& frame : frames) {
    if (firstFrameWritten_ < sizeof(StreamHeader) + frame.size) break;
    firstFrameWritten_ -= sizeof(StreamHeader) + frame.size;
    ++progress.frames;
  }
  return progress;
}

}  // namespace braid::socket
