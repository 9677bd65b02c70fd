#include "net_ib/verbs/return_ring.h"

#include <algorithm>
#include <cstring>

#include "net_ib/verbs/cells.h"

namespace braid::verbs {
namespace {

constexpr uint32_t kChecksumBytes = sizeof RingEntry().checksum;

uint32_t roomFor(const RingEntry& entry) { return (sizeof entry + entry.size + 63) / 64 * 64; }

// It has 64 bits, since a busy job polls billions of entries while they land.
uint64_t checksumOf(const std::byte* entry, uint32_t payloadBytes) {
  uint64_t sum = 1;
  for (uint32_t at = kChecksumBytes; at < sizeof(RingEntry) + payloadBytes; at += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, entry + at, sizeof word);
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    sum ^= sum >> 32;
  }
  return sum;
}

// The NIC may be writing there.
[[gnu::no_sanitize("thread")]] void copyWords(void* to, const std::byte* from, uint32_t bytes) {
  for (uint32_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    const uint64_t word = *reinterpret_cast<const volatile uint64_t*>(from + at);
    std::memcpy(static_cast<std::byte*>(to) + at, &word, sizeof word);
  }
}

}  // namespace

std::optional<RingWriter::Range> RingWriter::add(RingEntry entry, const std::byte* payload) {
  if (position_ - read_ + roomFor(entry) > bytes_) return std::nullopt;
  const Range range{position_ % bytes_, padded(sizeof entry + entry.size)};
  std::byte* place = ring_ + range.offset;
  entry.position = std::exchange(position_, position_ + roomFor(entry));
  std::memcpy(place, &entry, sizeof entry);
  std::copy_n(payload, entry.size, place + sizeof entry);
  entry.checksum = checksumOf(place, entry.size);
  std::memcpy(place, &entry.checksum, kChecksumBytes);
  return range;
}

bool RingWriter::creditsArrived(uint32_t quarters) {
  if (quarters > (position_ - read_) / (bytes_ / kRingQuarters)) return false;
  read_ += quarters * (bytes_ / kRingQuarters);
  return true;
}

const RingEntry* RingReader::next() {
  const std::byte* place = ring_ + position_ % bytes_;
  RingEntry& entry = copy_.entry;
  copyWords(&entry, place, sizeof entry);
  if (entry.position != position_ || entry.kind == RingEntry::Kind() || entry.size > kMaxControlBytes)
    return nullptr;
  copyWords(&copy_.payload, place + sizeof entry, entry.size);
  if (entry.checksum != checksumOf(reinterpret_cast<const std::byte*>(&copy_), entry.size)) return nullptr;
  position_ += roomFor(entry);
  return &entry;
}

uint32_t RingReader::takeCredits(uint32_t max) {
  const uint32_t quarters = std::min(creditsOwed(), max);
  credited_ += quarters * (bytes_ / kRingQuarters);
  return quarters;
}

}  // namespace braid::verbs
