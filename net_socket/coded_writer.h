#pragma once

#include <optional>

#include "plugin/base/os/fd.h"
#include "plugin/base/os/pages.h"
#include "plugin/codec/stage.h"

namespace braid::socket {

// Writes one frame as coded pieces. It codes a few at a time, while the kernel sends those before.
class CodedWriter {
 public:
  // False if the frame's first piece does not shrink.
  bool begin(const Frame& frame, WireCounters* counters);
  bool isInFrame() const { return inFrame_; }
  // For the frame that was begun. It gives the bytes written, which are 0 if the socket is full. Without
  // `codes`, further pieces go as they are.
  Result<size_t> write(const Fd& socket, const Frame& frame, bool codes, WireCounters* counters);

  void releaseMemory();

 private:
  bool addPiece(const Frame& frame, bool codes, WireCounters* counters);

  std::optional<Pages> buffer_;  // made for the first frame that is tried
  size_t begin_ = 0;
  size_t end_ = 0;
  uint32_t taken_ = 0;  // of the payload
  bool inFrame_ = false;
};

}  // namespace braid::socket
