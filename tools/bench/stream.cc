#include "tools/bench/stream.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <system_error>

namespace braid::bench {
namespace {

// NCCL's smallest slot. It posts whole slots, so a net cannot guess a message's size from its receive.
constexpr size_t kMinSlotBytes = 64 << 10;
constexpr size_t kSlotAlignment = 4096;

size_t slotBytesFor(size_t messageBytes) {
  return std::max(kMinSlotBytes, (messageBytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment);
}

// Left for the process's exit to free: after a failure the net's threads may still be writing to it.
char* allocate(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "no room for the buffers; choose a smaller case");
  }
  return static_cast<char*>(memory);
}

}  // namespace

SlotRing::SlotRing(Net& net, void* comm, size_t slotBytes, int depth)
    : net_(net),
      comm_(comm),
      slotBytes_(slotBytes),
      depth_(depth),
      memory_(allocate(slotBytes * depth)),
      region_(net.registerMemory(comm, memory_, slotBytes * depth)) {}

bool SlotRing::push(void* request) {
  if (request) requests_[indexOf(posted_++)] = request;
  return request != nullptr;
}

const char* SlotRing::testOldest(int& bytes) {
  return !isEmpty() && net_.test(requests_[indexOf(done_)], bytes) ? slot(done_++) : nullptr;
}

void* SlotRing::release() {
  net_.deregisterMemory(comm_, region_);
  return comm_;
}

Sender::Sender(Net& net, void* comm, StreamShape shape)
    : shape_(shape), ring_(net, comm, slotBytesFor(shape.messageBytes), shape.depth) {}

bool Sender::step(Coverage coverage) {
  const bool posted = ring_.hasRoom() && post(coverage);
  int bytes = 0;
  return ring_.testOldest(bytes) || posted;
}

bool Sender::post(Coverage coverage) {
  if (marksPosted_ < marks_) {
    nextSlotIsWritten_ = false;
    if (!ring_.postSend(0)) return false;
    ++marksPosted_;
    return true;
  }
  if (messages_ >= goal_) return false;
  if (!nextSlotIsWritten_) {
    Payload(shape_.id, messages_).write({ring_.nextSlot(), shape_.messageBytes}, coverage);
  }
  const bool posted = ring_.postSend(shape_.messageBytes);
  nextSlotIsWritten_ = !posted;
  messages_ += posted;
  return posted;
}

Receiver::Receiver(Net& net, void* comm, StreamShape shape)
    : shape_(shape), ring_(net, comm, slotBytesFor(shape.messageBytes), shape.depth) {}

bool Receiver::step(Coverage coverage) {
  const bool posted = ring_.hasRoom() && ring_.posted() < limit_ && ring_.postReceive();
  int bytes = -1;
  const char* data = ring_.testOldest(bytes);
  if (!data) return posted;
  if (bytes == 0) {
    ++marks_;
    messagesBeforeLastMark_ = messages_;
  } else if (static_cast<size_t>(bytes) == shape_.messageBytes) {
    Payload(shape_.id, messages_++).verify({data, shape_.messageBytes}, coverage);
  } else {
    throw std::runtime_error(fmt::format("the data was corrupted: message {} has {} bytes instead of {}",
                                         messages_, bytes, shape_.messageBytes));
  }
  return true;
}

}  // namespace braid::bench
