// SHA-256 and its HMAC, from libsodium. These three need no sodium_init(), which would be the host program's.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace braid::collnet {

using Digest = std::array<std::byte, 32>;

Digest sha256(std::span<const std::byte> message);
Digest hmac(std::span<const std::byte> key, std::span<const std::byte> message);

// Takes the same time wherever they differ.
bool sameDigest(const Digest& left, const Digest& right);

}  // namespace braid::collnet
