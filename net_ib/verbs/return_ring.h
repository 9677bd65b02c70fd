// What travels from receiver to sender. The receiver writes entries into a ring in the sender's memory, which
// costs no posted receive and no completion. An entry carries its position and a checksum, so the sender can
// poll for it whatever the order in which its bytes land.
#pragma once

#include <optional>

#include "plugin/transport/lane.h"
#include "plugin/transport/rail.h"

namespace braid::verbs {

struct RingEntry {
  enum class Kind : uint8_t {
    kPacket = 1,
    kCredits = 2,
    kPieceBuffer = 3,  // the label is its Window
  };

  uint64_t checksum = 0;  // of all that follows, with the payload
  uint32_t position = 0;
  Kind kind{};
  uint8_t cellCredits = 0;  // receives posted again since the last entry
  uint16_t size = 0;        // of the payload
  Label label{};
};

inline constexpr uint32_t kRingQuarters = 4;
inline constexpr uint32_t kMaxRingEntryBytes = (sizeof(RingEntry) + kMaxControlBytes + 63) / 64 * 64;

// An entry that begins near the end runs on past it.
constexpr uint32_t ringBytes(LaneRole role) { return role == LaneRole::kBulk ? 1 << 10 : 16 << 10; }
constexpr uint32_t ringRoom(LaneRole role) { return ringBytes(role) + kMaxRingEntryBytes; }

// Builds entries in a ring of its own, from which they are written to the same offsets of the sender's.
class RingWriter {
 public:
  struct Range {
    uint32_t offset;
    uint32_t size;
  };

  RingWriter(std::byte* ring, LaneRole role) : ring_(ring), bytes_(ringBytes(role)) {}

  // Nothing if the sender has yet to make room.
  std::optional<Range> add(RingEntry entry, const std::byte* payload = nullptr);
  // False if the sender cannot have read so much.
  bool creditsArrived(uint32_t quarters);

 private:
  std::byte* ring_;
  uint32_t bytes_;
  uint32_t position_ = 0;
  uint32_t read_ = 0;
};

class RingReader {
 public:
  RingReader(const std::byte* ring, LaneRole role) : ring_(ring), bytes_(ringBytes(role)) {}

  // Null until the next entry is whole. It and its payload last until the next call.
  const RingEntry* next();
  const std::byte* payload() const { return reinterpret_cast<const std::byte*>(&copy_.payload); }

  uint32_t creditsOwed() const { return (position_ - credited_) / (bytes_ / kRingQuarters); }
  uint32_t takeCredits(uint32_t max);

 private:
  const std::byte* ring_;
  uint32_t bytes_;
  uint32_t position_ = 0;
  uint32_t credited_ = 0;
  struct {
    RingEntry entry;
    std::array<uint64_t, kMaxControlBytes / 8> payload;
  } copy_{};
};

}  // namespace braid::verbs
