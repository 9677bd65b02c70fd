#pragma once

#include <cstddef>

namespace braid {

// Copies so that no byte becomes visible before those at lower addresses, which memcpy does not promise.
// With LL and LL128 a GPU polls flags inside the receive buffer while it is being filled.
void copyInOrder(std::byte* to, const std::byte* from, size_t size);

}  // namespace braid
