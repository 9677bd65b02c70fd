// How a lane comes to be. NCCL carries the receiver's Handle to the sender. For each lane the sender then
// opens a TCP socket and sends a Hello, the receiver answers with one, and the sender sends kCommit.
#pragma once

#include <span>

#include "plugin/base/net/address.h"
#include "plugin/core/device/device.h"
#include "plugin/core/wire/packets.h"
#include "plugin/core/wire/tuner_digest.h"

namespace braid {

using Token = std::array<uint8_t, 16>;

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

// The rails of one end's device, in its order, which the other needs when the first path fails.
struct RailList {
  struct Entry {
    Fabric fabric{};
    std::array<ListenAddress, 4>
        listenAddresses{};  // of the NIC that carries its handshakes; unused ones have no address
  };

  uint8_t count = 0;
  uint8_t members = 0;
  std::array<Entry, kMaxRails> rails{};

  static RailList of(std::span<const Entry> entries, size_t members);
  bool isSound() const;
  bool has(const Fabric& fabric) const;
};

struct Hello {
  enum class Verdict : uint8_t {
    kNone = 0,
    kAccepted = 1,
    kUnknownToken = 2,
    kFailed = 3,     // this lane cannot be opened; a sender may call only to say so
    kEnded = 4,      // the connection is over
    kReconnect = 5,  // a receiver calls to ask for new lanes
    kQuorum = 6,     // the socket is for the tuners, and no lane
  };

  Signature signature;
  Token token{};
  Token caller{};  // the same for all lanes of one connect
  Fabric fabric{};
  LaneRole role{};
  uint8_t bulkIndex = 0;
  Verdict verdict = Verdict::kNone;
  Blame blame{};
  Offer offer{};
  std::array<char, 622> text{};  // the process's name, or why it failed
  uint64_t digest = 0;
  std::array<char, 248> summary{};
  uint32_t epoch = 0;
  uint32_t landed = 0;  // with kEnded
  uint8_t rail = 0;     // the receiver's: where the lane shall end, or what the reconnect request is about
  uint8_t lasting = 0;  // of a reconnect request
  RailList railList;
  std::array<uint8_t, 4> unused{};

  ConnectionKey key() const { return {token, caller}; }
  void setTunerDigest(const TunerDigest& own);
  Status checkTunerDigest(const TunerDigest& own) const;
  void setText(const std::string& words);
  void setFailure(const Status& cause);
  void setReconnectRequest(const Status& cause, uint8_t about, bool isLasting);
  Status failure() const;
};
static_assert(sizeof(Hello) == 2168 && std::has_unique_object_representations_v<Hello>);

// Sent only in the call that gives NCCL its connection. Before 2.27 NCCL starts several connects for one
// shared connection and abandons the losers; a receiver that accepted one of those would wait for ever.
inline constexpr std::byte kCommit{0xc0};
// Sent in its place if the lane does not work. A sender that only hangs up may yet call again.
inline constexpr std::byte kGiveUp{0xc1};

// Collects a Hello from a socket, and reads no further.
class HelloReader {
 public:
  // True once it is whole. Fails at the first byte that is not Braid's.
  Result<bool> read(const Fd& socket);
  const Hello& hello() const { return hello_; }
  bool isWhole() const { return filled_ == sizeof hello_; }

 private:
  Hello hello_;
  size_t filled_ = 0;
};

// A socket needs no such check: the kernel may have another way to its address.
Status checkLink(const Rail& rail);

// "host (pid 123)"
std::string processName();

}  // namespace braid
