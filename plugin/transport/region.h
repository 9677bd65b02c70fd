#pragma once

#include <cstddef>
#include <cstdint>

#include "plugin/base/util/ordered_copy.h"
#include "plugin/base/util/status.h"

namespace braid {

// What a peer needs in order to write into one buffer. Only the transport knows its meaning.
struct Window {
  uint64_t address = 0;
  uint64_t key = 0;
};

enum class MemoryKind { kHost, kGpu };

struct Memory {
  std::byte* data;
  size_t size;
  MemoryKind kind;
  int dmaBuf = -1;  // valid only during the registration
  uint64_t dmaBufOffset = 0;
};

// Memory registered with a rail. This base serves transports whose data the CPU places.
class Region {
 public:
  explicit Region(MemoryKind kind = MemoryKind::kHost) : kind_(kind) {}
  virtual ~Region() = default;

  // The CPU must never touch such memory.
  bool onGpu() const { return kind_ == MemoryKind::kGpu; }

  virtual Window expose(const std::byte* /*data*/) const { return {}; }

  // Puts an eager message from host memory into this region. It is there on return.
  virtual Status deposit(std::byte* to, const std::byte* from, uint32_t size) const {
    copyInOrder(to, from, size);
    return {};
  }

  // On return the GPU sees all that has landed.
  virtual Status flush(const std::byte* /*data*/) const { return {}; }
  // The same without waiting. It gives a ticket for the rail, or 0 if the flush is over already.
  virtual Result<uint64_t> startFlush(const std::byte* data) const {
    BRAID_TRY(flush(data));
    return uint64_t{0};
  }

 private:
  MemoryKind kind_;
};

}  // namespace braid
