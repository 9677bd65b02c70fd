#pragma once

#include "net_socket/coded_writer.h"
#include "net_socket/zero_copy.h"

namespace braid::socket {

struct WriterOptions {
  bool zeroCopy = false;  // for batches of kept packets
  Compression compression = Compression::kNever;
};

// Writes frames to a TCP stream: many in one system call, and large ones coded while that pays.
class StreamWriter {
 public:
  struct Progress {
    size_t frames = 0;  // now wholly with the kernel
    size_t bytes = 0;
  };

  explicit StreamWriter(const WriterOptions& options)
      : zeroCopy_(options.zeroCopy), gate_(options.compression) {}

  void countIn(WireCounters& counters) { counters_ = &counters; }

  // A partly written frame must come first in the next call.
  Result<Progress> write(const Fd& socket, std::span<const Frame> frames);
  // Between writes, for a lane that is polled: a lone message shows its queue only then.
  void watchLink(const Fd& socket) {
    if (gate_.wantsProgress()) lookAtLink(socket);
  }
  void releaseMemory() { coded_.releaseMemory(); }

 private:
  Status writeSome(const Fd& socket, std::span<const Frame> frames, Progress& progress);
  Status writePlain(const Fd& socket, std::span<const Frame> frames, Progress& progress);
  std::span<const iovec> zeroCopyVectors(std::span<const Frame> frames, std::span<iovec> room) const;
  Result<size_t> copySome(const Fd& socket, std::span<const Frame> frames) const;
  void advance(Progress& progress, std::span<const Frame> frames, size_t bytes);
  void lookAtLink(const Fd& socket);

  ZeroCopySender zeroCopy_;
  size_t firstFrameWritten_ = 0;
  uint64_t written_ = 0;
  WireCounters* counters_ = nullptr;
  codec::Gate gate_;
  CodedWriter coded_;
  bool firstFrameIsPlain_ = false;  // it has been tried, and does not shrink
};

}  // namespace braid::socket
