// What NCCL carries from the receiver to the sender, and the names of processes and connections.
#pragma once

#include <cstring>

#include "plugin/base/net/address.h"
#include "plugin/core/wire/packets.h"

namespace braid {

// Random bytes that admit a caller. The second half is the same in all tokens of a process, and names it.
using Token = std::array<uint8_t, 16>;
using ProcessId = uint64_t;

inline ProcessId processOf(const Token& token) {
  ProcessId id = 0;
  std::memcpy(&id, token.data() + token.size() - sizeof id, sizeof id);
  return id;
}

// Names one end of a connection, by the two tokens that its peer's hellos bring.
struct ConnectionKey {
  Token token{};
  Token caller{};

  auto operator<=>(const ConnectionKey&) const = default;
};

// The same in every wire version.
struct Signature {
  std::array<char, 6> magic{'B', 'r', 'a', 'i', 'd', '\x1a'};
  uint16_t version = wire::kVersion;
};

// An address on which a process listens.
struct ListenAddress {
  IpAddress address;
  uint8_t chosen = 0;      // it is on the NIC that NCCL asked for
  uint16_t port = 0;       // takes connections arriving on any interface
  uint16_t boundPort = 0;  // takes and answers them on the address's own NIC only; 0 if there is none

  bool isSound() const {
    return address.version == 0 || ((address.version == 4 || address.version == 6) && port != 0);
  }
};

struct Handle {
  Signature signature;
  Token token{};
  uint64_t attempt = 0;  // the sender's note to itself between calls of connect
  Fabric fabric{};
  uint8_t bulkLanes = 0;
  uint8_t takesFallback : 1 = 0;
  uint8_t lead : 7 = 0;                            // which member of a bond carries the message lane
  std::array<ListenAddress, 4> listenAddresses{};  // the chosen NIC's first; unused ones have no address

  // Reads NCCL's copy, which may be unaligned or not ours at all.
  static Result<Handle> read(const void* bytes);
};
static_assert(sizeof(Handle) == 128 && std::has_unique_object_representations_v<Handle>);

}  // namespace braid
