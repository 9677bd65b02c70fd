#pragma once

#include <atomic>
#include <span>

#include "plugin/base/util/pool.h"
#include "plugin/base/util/ring.h"
#include "plugin/core/connection/connection.h"
#include "plugin/core/datapath/spill.h"

namespace braid {

inline constexpr size_t kMaxBuffersInReceive = 8;

// It has no defaults, because clearing an array of them would show in the rate of small messages.
struct RecvBuffer {
  std::byte* data;
  size_t capacity;
  int tag;
  const Registration* memory;
};

// One buffer of a receive.
struct Slot {
  std::byte* data = nullptr;
  const Registration* memory = nullptr;
  uint32_t capacity = 0;
  int tag = 0;
  uint32_t size = 0;  // of its message
  uint32_t landed = 0;
  uint32_t sequence = 0;
  uint16_t id = 0;
  bool filled = true;
  std::atomic<bool> granted{false};  // publishes `data` and `capacity` to the lanes' threads

  bool onGpu() const { return memory != nullptr && memory->onGpu(); }
};

struct RecvRequest : Request {
  uint16_t count = 0;
  bool standing = false;
  uint32_t missing = 0;
  uint64_t reportsOwed = 0;  // it is done only once this many reports have left
  std::array<Slot, kMaxBuffersInReceive> slots;
};

// Pairs arriving messages with posted buffers, first in, first out for each tag. It does no I/O.
class Matcher {
 public:
  Matcher(Connection* owner, const MemoryRegistry& registry) : owner_(owner), registry_(registry) {}

  // Null if all requests are in use.
  Result<RecvRequest*> post(std::span<const RecvBuffer> buffers);
  void retire(RecvRequest& request) { requests_.giveBack(&request); }

  Result<std::byte*> placeEager(const wire::Message& message);
  Status eagerLanded();
  Status claim(const wire::Message& message);
  // For a chunk that is its own claim, and so the next message.
  Status claimNext(uint16_t slot, uint32_t size);
  std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size);
  Status chunkLanded(uint16_t slot, uint32_t size);

  // Fills the in-place buffers that have landed with all before them. Their requests then owe the report
  // with this number. False if there were none.
  bool finishInPlace(uint64_t report);

  // The lanes have been fenced. Forgets every grant and every chunk, and makes requests that owe a report owe
  // the new lanes' first. True if an eager message was cut short.
  bool rewind();

  bool hasUngranted() const { return granted_ < open_.size() || regrantsDue_ > 0; }
  // Null if no buffer waits for a message.
  const Slot* newestOpen() { return open_.empty() ? nullptr : open_[open_.size() - 1]; }
  // Claimed buffers whose chunks must come again go first.
  const Slot& grantNext();

  uint32_t matched() const { return matched_; }
  uint32_t landed();
  uint32_t released() const { return released_; }
  bool awaitsChunks() const { return !inPlace_.empty(); }
  bool awaitsAnything() const { return !open_.empty() || awaitsChunks() || arriving(); }
  bool hasOpenSlotIn(const Registration* memory);
  void releaseMemory() { spill_.releaseMemory(); }

 private:
  RecvRequest& requestOf(uint16_t slot) { return requests_.all()[slot / kMaxBuffersInReceive]; }
  bool arriving() const { return arrivingSlot_ != nullptr || arrivingEntry_ != nullptr; }
  Slot* grantedSlot(uint16_t id);
  Slot* takeOpen(int tag);
  Status checkSequence(const wire::Message& message);
  static Status match(Slot& slot, uint32_t size);
  Status deliver(Spill::Entry& entry);
  void fill(Slot& slot);

  Result<std::byte*> placeAgain(const wire::Message& message);

  Connection* const owner_;
  const MemoryRegistry& registry_;
  uint32_t matched_ = 0;
  uint32_t regrantsDue_ = 0;
  uint32_t released_ = 0;
  uint32_t granted_ = 0;  // how many of the first open slots
  // The eager message on its way in is in one of these.
  Slot* arrivingSlot_ = nullptr;
  Spill::Entry* arrivingEntry_ = nullptr;
  Spill spill_;
  Ring<Slot*, kMaxSlots> open_;     // unmatched, in posting order
  Ring<Slot*, kMaxSlots> inPlace_;  // claimed, in sending order
  Pool<RecvRequest, kMaxSlots / kMaxBuffersInReceive> requests_;
};

}  // namespace braid
