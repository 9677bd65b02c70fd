// Compression between core and a lane that carries host memory. A frame's payload is coded piece by piece.
// The lane adds only its framing, and says how its link keeps up.
#pragma once

#include "plugin/base/config/settings.h"
#include "plugin/codec/codec.h"
#include "plugin/transport/lane.h"

namespace braid::codec {

// Smaller frames wait for the path and not for the link.
inline constexpr uint32_t kMinFrameBytes = 16 << 10;

// What travels with a piece.
struct Piece {
  uint32_t codedBytes = 0;  // 0 if it goes as it is
  uint32_t checksum = 0;
};

// As Kernels::encode. `counters` may be null.
Piece encodePiece(std::span<const std::byte> payload, std::byte* out, WireCounters* counters);
// A damaged piece places no byte. Its lane then fails, and the replay brings the message again.
Status decodePiece(const Piece& piece, const std::byte* coded, std::span<std::byte> payload,
                   WireCounters* counters);

// Times a call that may move part of a large frame, for the calling thread's load.
class MovingTime {
 public:
  explicit MovingTime(bool isLarge) : start_(isLarge ? Clock::now() : Time()) {}

  // A call that moved nothing was only waiting.
  void end(bool moved) const {
    if (moved && start_ != Time()) count();
  }

 private:
  void count() const;

  const Time start_;
};

// For lanes whose sending costs the thread no time.
void countMovedByNic(uint64_t bytes);

// Says whether coding pays on one lane: while its bytes queue for the link, and the thread has time to spare.
// Once coding holds the link up, the queue empties, and pieces go as they are until it is back.
class Gate {
 public:
  struct LinkProgress {
    uint64_t deliveredBytes;
    Duration minRoundTrip;
    uint64_t bytesPerSecond = 0;  // 0 if it is not known
  };

  enum class Mover : uint8_t { kKernel, kNic };

  explicit Gate(Compression mode, Mover mover = Mover::kKernel) : mode_(mode), mover_(mover) {}

  bool isOpen() const;

  // After the lane has taken part of a large frame. `bytes` is its running total.
  void noteSent(uint64_t bytes);
  // Whether to call noteProgress(). Asking is cheap.
  bool wantsProgress() const { return mark_ && Clock::now() >= mark_->nextLook; }
  void noteProgress(const std::optional<LinkProgress>& progress, Time now);

 private:
  // How much the lane had taken at some time.
  struct Mark {
    uint64_t bytes;
    Time at;
    uint64_t movedByNic;  // for all lanes of the thread
    Time nextLook;
    std::optional<uint64_t> deliveredWhenDue;  // if that was too little
  };

  Duration lookAfter() const;
  void score(int change, Time now);

  const Compression mode_;
  const Mover mover_;
  std::optional<Mark> mark_;
  Time nextMark_{};
  Duration minRoundTrip_{};
  int queueScore_ = 0;
};

}  // namespace braid::codec
