// The random bytes of each message, which depend on its stream, its number and the offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace braid::bench {

// A spot check covers the first word, the last bytes, and a word that moves from message to message.
enum class Coverage { kSpots, kEveryByte };

class Payload {
 public:
  Payload(uint64_t stream, uint64_t message);

  void write(std::span<char> data, Coverage coverage) const;
  // Throws at the first wrong byte.
  void verify(std::span<const char> data, Coverage coverage) const;

 private:
  template <class Visit>
  void forEachWord(size_t bytes, Coverage coverage, Visit visit) const;

  uint64_t message_;
  uint64_t seed_;
};

}  // namespace braid::bench
