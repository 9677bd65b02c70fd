// For instruction sets that can only shuffle: what moves the chosen ones of eight bytes together, and apart.
#pragma once

#include <array>
#include <cstdint>

namespace braid::codec {

// An index with its top bit set gives zero.
template <bool kTogether>
inline constexpr auto kShuffles = [] {
  std::array<std::array<uint8_t, 8>, 256> shuffles{};
  for (unsigned mask = 0; mask < shuffles.size(); ++mask) {
    shuffles[mask].fill(0x80);
    for (uint8_t apart = 0, together = 0; apart < 8; ++apart) {
      if ((mask >> apart & 1) == 0) continue;
      shuffles[mask][kTogether ? together : apart] = kTogether ? apart : together;
      ++together;
    }
  }
  return shuffles;
}();

}  // namespace braid::codec
