#include "plugin/collnet/bootstrap/sha256.h"

#include <sodium.h>

namespace braid::collnet {
namespace {

const unsigned char* charsOf(std::span<const std::byte> bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

Digest sha256(std::span<const std::byte> message) {
  Digest digest;
  crypto_hash_sha256(reinterpret_cast<unsigned char*>(digest.data()), charsOf(message), message.size());
  return digest;
}

Digest hmac(std::span<const std::byte> key, std::span<const std::byte> message) {
  Digest digest;
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, charsOf(key), key.size());
  crypto_auth_hmacsha256_update(&state, charsOf(message), message.size());
  crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool sameDigest(const Digest& left, const Digest& right) {
  return crypto_verify_32(charsOf(left), charsOf(right)) == 0;
}

}  // namespace braid::collnet
