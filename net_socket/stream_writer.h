#pragma once

#include "net_socket/zero_copy.h"
#include "plugin/transport/lane.h"

namespace braid::socket {

// Writes frames to a TCP stream: many in one system call, and batches of kept packets without a copy if it
// `zeroCopy`.
class StreamWriter {
 public:
  struct Progress {
    size_t frames = 0;  // now wholly with the kernel
    size_t bytes = 0;
  };

  explicit StreamWriter(bool zeroCopy) : zeroCopy_(zeroCopy) {}

  // A partly written frame must come first in the next call.
  Result<Progress> write(const Fd& socket, std::span<const Frame> frames);

 private:
  std::span<const iovec> zeroCopyPieces(std::span<const Frame> frames, std::span<iovec> room) const;
  Result<size_t> copySome(const Fd& socket, std::span<const Frame> frames) const;
  void advance(Progress& progress, std::span<const Frame> frames, size_t bytes);

  ZeroCopySender zeroCopy_;
  size_t firstFrameWritten_ = 0;
};

}  // namespace braid::socket
