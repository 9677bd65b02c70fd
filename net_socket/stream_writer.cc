#include "net_socket/stream_writer.h"

#include <sys/socket.h>

#include <algorithm>

#include "net_socket/stream_header.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/net/tcp_health.h"

namespace braid::socket {
namespace {

constexpr size_t kMaxFrames = 64;
// Copying this much is cheaper than one more vector for the kernel to walk.
constexpr size_t kCopiedPayloadBytes = 256;
// Keeps one stream from holding the thread, and what the peer reads next in the cache.
constexpr size_t kMaxBytesPerCall = 512 << 10;

// NICs merge packets up to this size, unless a write ends.
constexpr size_t kMergedBytes = 64 << 10;

// Its tail would otherwise wait for much of the next frame. That shows where NCCL sends a chunk's two slices
// and then waits; behind a longer queue the system calls count for more.
bool endsItsWrite(const Frame& frame, size_t frames) {
  return frame.size >= (frames == 2 ? kMergedBytes / 2 : kMergedBytes);
}

bool isLargeFrame(const Frame& frame) { return frame.size >= codec::kMinFrameBytes; }

// The vectors of one system call, with headers and tiny payloads packed together.
class Batch {
 public:
  explicit Batch(size_t skip) : skip_(skip) {}

  bool full() const { return bytes_ >= kMaxBytesPerCall; }

  void add(const Frame& frame) {
    std::byte* const start = packedEnd_;
    const bool copied = frame.size <= kCopiedPayloadBytes;
    packedEnd_ = StreamHeader::put(start, frame);
    if (copied) packedEnd_ = std::copy_n(frame.data, frame.size, packedEnd_);
    addVector(start, packedEnd_ - start);
    if (!copied) addVector(frame.data, frame.size);
  }

  ssize_t sendTo(const Fd& socket) {
    if (count_ == 1) return ::send(socket.get(), vectors_[0].iov_base, vectors_[0].iov_len, MSG_NOSIGNAL);
    const msghdr message{.msg_iov = vectors_.data(), .msg_iovlen = count_};
    return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL);
  }

 private:
  void addVector(const std::byte* data, size_t size) {
    const size_t skipped = std::min(skip_, size);
    skip_ -= skipped;
    data += skipped;
    size = std::min(size - skipped, 2 * kMaxBytesPerCall - std::min(bytes_, 2 * kMaxBytesPerCall));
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
  std::array<iovec, 2 * kMaxFrames> vectors_;
  std::array<std::byte, (sizeof(StreamHeader) + kCopiedPayloadBytes) * kMaxFrames> packed_;
  std::byte* packedEnd_ = packed_.data();
};

}  // namespace

Result<StreamWriter::Progress> StreamWriter::write(const Fd& socket, std::span<const Frame> frames) {
  Progress progress;
  const bool hasLarge = std::ranges::any_of(frames, isLargeFrame);
  if (hasLarge) watchLink(socket);
  const Status status = hasLarge ? writeSome(socket, frames, progress) : writePlain(socket, frames, progress);
  written_ += progress.bytes;
  if (counters_ != nullptr) counters_->bytes.fetch_add(progress.bytes, std::memory_order_relaxed);
  if (hasLarge && progress.bytes > 0) gate_.noteSent(written_);
  BRAID_TRY(status);
  return progress;
}

Status StreamWriter::writeSome(const Fd& socket, std::span<const Frame> frames, Progress& progress) {
  while (progress.frames < frames.size() && progress.bytes < kMaxBytesPerCall) {
    const auto rest = frames.subspan(progress.frames);
    const bool codes = gate_.isOpen();
    if (codes && !coded_.isInFrame() && firstFrameWritten_ == 0 && !firstFrameIsPlain_ &&
        isLargeFrame(rest[0]))
      firstFrameIsPlain_ = !coded_.begin(rest[0], counters_);
    if (coded_.isInFrame()) {
      auto sent = coded_.write(socket, rest[0], codes, counters_);
      if (!sent.ok() || *sent == 0) return sent.status();
      progress.bytes += *sent;
      progress.frames += coded_.isInFrame() ? 0 : 1;
      continue;
    }
    // The next large frame gets its own chance to shrink.
    auto end = codes ? std::find_if(rest.begin() + 1, rest.end(), isLargeFrame) : rest.end();
    end = std::find_if(rest.begin(), end - 1,
                       [&](const Frame& frame) { return endsItsWrite(frame, frames.size()); }) +
          1;
    const size_t count = end - frames.begin();
    const codec::MovingTime moving(true);
    const size_t before = progress.bytes;
    BRAID_TRY(writePlain(socket, frames.first(count), progress));
    moving.end(progress.bytes > before);
    if (progress.frames < count) break;
  }
  return {};
}

Status StreamWriter::writePlain(const Fd& socket, std::span<const Frame> frames, Progress& progress) {
  for (;;) {
    std::array<iovec, kMaxFrames> room;
    const auto rest = frames.subspan(progress.frames);
    const auto vectors = zeroCopyVectors(rest, room);
    auto sent = vectors.empty() ? copySome(socket, rest) : zeroCopy_.sendSome(socket, vectors);
    BRAID_TRY(sent.status());
    advance(progress, frames, *sent);
    if (progress.frames == frames.size() || vectors.empty()) return {};
    if (zeroCopy_.works() && (*sent == 0 || progress.bytes >= 2 * kMaxBytesPerCall)) return {};
  }
}

void StreamWriter::lookAtLink(const Fd& socket) {
  const auto delivery = tcp::deliveryOf(socket);
  gate_.noteProgress(
      delivery ? std::optional<codec::Gate::LinkProgress>(
                     {delivery->acknowledgedBytes, delivery->minRoundTrip, delivery->bytesPerSecond})
               : std::nullopt,
      Clock::now());
}

// Empty if what comes next is to be copied.
std::span<const iovec> StreamWriter::zeroCopyVectors(std::span<const Frame> frames,
                                                     std::span<iovec> room) const {
  const auto vectorOf = [](const Frame& frame, size_t written) {
    return iovec{const_cast<std::byte*>(frame.data) + written - sizeof(StreamHeader),
                 sizeof(StreamHeader) + frame.size - written};
  };
  size_t count = 0;
  size_t bytes = 0;
  for (; count < std::min(frames.size(), room.size()) && frames[count].kept && zeroCopy_.works(); ++count) {
    static_assert(sizeof(StreamHeader) <= Frame::kHeadroomBytes);
    StreamHeader::put(const_cast<std::byte*>(frames[count].data) - sizeof(StreamHeader), frames[count]);
    room[count] = vectorOf(frames[count], count == 0 ? firstFrameWritten_ : 0);
    bytes += room[count].iov_len;
  }
  return room.first(bytes >= kMinZeroCopyBatchBytes ? count : 0);
}

Result<size_t> StreamWriter::copySome(const Fd& socket, std::span<const Frame> frames) const {
  Batch batch(firstFrameWritten_);
  for (size_t i = 0; i < std::min(frames.size(), kMaxFrames) && !batch.full(); ++i) batch.add(frames[i]);
  const ssize_t written = batch.sendTo(socket);
  if (written > 0) return static_cast<size_t>(written);
  BRAID_TRY(tcp::outcomeOf(written));
  return size_t{0};
}

void StreamWriter::advance(Progress& progress, std::span<const Frame> frames, size_t bytes) {
  progress.bytes += bytes;
  firstFrameWritten_ += bytes;
  for (const Frame& frame : frames.subspan(progress.frames)) {
    const size_t length = sizeof(StreamHeader) + frame.size;
    if (firstFrameWritten_ < length) break;
    firstFrameWritten_ -= length;
    firstFrameIsPlain_ = false;
    ++progress.frames;
  }
}

}  // namespace braid::socket
