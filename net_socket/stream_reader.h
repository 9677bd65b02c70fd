#pragma once

#include <optional>

#include "net_socket/stream_header.h"
#include "plugin/base/os/fd.h"
#include "plugin/base/os/pages.h"

namespace braid::socket {

// Reads frames from a TCP stream: small ones many at a time through a buffer, large ones straight into
// their place, and coded ones piece by piece.
class StreamReader {
 public:
  StreamReader();

  void countIn(WireCounters& counters) { counters_ = &counters; }

  // True if anything moved. False means that only the socket can bring more, or that the sink wants none.
  Result<bool> read(const Fd& socket, LaneSink& sink);

  bool holdsFrames() const { return buffered() >= sizeof(StreamHeader); }
  uint32_t frames() const { return frames_; }  // a running count
  void releaseMemory();

 private:
  size_t buffered() const { return end_ - begin_; }

  Status deliverBuffered(LaneSink& sink);
  Status beginFrame(LaneSink& sink);
  Status beginPiece();
  Status endPiece();
  Status endFrame(LaneSink& sink);
  Result<size_t> fill(const Fd& socket, bool& drained);

  Pages buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint32_t frames_ = 0;

  StreamHeader header_{};
  bool inFrame_ = false;
  // Of a coded frame: what its pieces have yet to fill, and the one that is arriving.
  std::span<std::byte> unfilled_;
  std::optional<StreamHeader> piece_;
  std::optional<Pages> pieceBuffer_;  // made for the first
  WireCounters* counters_ = nullptr;
  std::byte* destination_ = nullptr;
  size_t missing_ = 0;
  bool expectsLarge_ = true;
};

}  // namespace braid::socket
