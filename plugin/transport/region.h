#pragma once

#include <cstddef>
#include <cstdint>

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
};

// Memory registered with a rail. This base serves transports whose data the CPU places.
class Region {
 public:
  virtual ~Region() = default;

  virtual Window expose(const std::byte* /*data*/) const { return {}; }
};

}  // namespace braid
