#pragma once

#include <list>

#include "plugin/core/device/device.h"

namespace braid {

// What NCCL holds as a memory handle: one range, registered with the rails that have needed it.
class Registration {
 public:
  // The CPU must never touch such memory.
  bool onGpu() const { return memory_.kind == MemoryKind::kGpu; }
  const Region* on(size_t rail) const { return regions_[rail].get(); }

 private:
  friend class MemoryRegistry;

  Memory memory_{};
  bool sealed_ = false;                           // no further rail can get it
  std::vector<std::unique_ptr<Region>> regions_;  // for each rail of the device
};

// One connection's memory. The members have all of it, and another rail gets it when the connection moves.
class MemoryRegistry {
 public:
  explicit MemoryRegistry(const Device& device) : device_(device) {}

  // The slow half of registering, which changes nothing here and so needs no lock.
  Result<Registration> prepare(const Memory& memory) const;
  Result<Registration*> add(Registration prepared);
  void remove(const Registration* registration);
  bool has(const Registration* registration) const;

  // Fails if the rail cannot reach some of the memory, as TCP cannot reach a GPU's.
  Status cover(size_t rail);
  // Covers the rail of the message lane, also with whatever is added later.
  Status moveTo(size_t rail);

  // Puts an eager message from host memory into a buffer, whose registration may be null.
  Status deposit(const Registration* target, std::byte* to, const std::byte* from, uint32_t size) const;
  // On return the GPU sees all that has landed.
  Status flush(const Registration& target, const std::byte* data);

  // The same without waiting, while all is well. If either fails, flush() must follow.
  using FlushTickets = std::array<uint64_t, kMaxRails>;
  bool startFlush(const Registration& target, const std::byte* data, FlushTickets& tickets) const;
  Result<bool> hasFlushed(FlushTickets& tickets) const;

 private:
  Status extend(Registration& registration, size_t rail) const;

  const Device& device_;
  size_t current_ = 0;
  bool moved_ = false;  // since the last flush
  std::list<Registration> all_;
};

}  // namespace braid
