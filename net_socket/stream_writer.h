#pragma once

#include "plugin/base/fd.h"
#include "plugin/transport/lane.h"

namespace braid::socket {

// Writes frames to a TCP stream, many in one system call.
class StreamWriter {
 public:
  struct Progress {
    size_t frames = 0;  // now wholly with the kernel
    size_t bytes = 0;
  };

  // A partly written frame must come first in the next call.
  Result<Progress> write(const Fd& socket, std::span<const Frame> frames);

 private:
  size_t firstFrameWritten_ = 0;
};

}  // namespace braid::socket
