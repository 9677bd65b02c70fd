// The messages of a handshake. The caller sends a Hello and the other end answers with one. For a lane the
// caller then sends kCommit.
#pragma once

#include <span>

#include "plugin/core/device/device.h"
#include "plugin/core/wire/handle.h"
#include "plugin/core/wire/tuner_digest.h"

namespace braid {

// The rails of one end's device, in its order, which the other needs when the first path fails.
struct RailList {
  struct Entry {
    Fabric fabric{};
    uint16_t id = 0;  // the same in every device of the process
    // Of the NIC that carries its handshakes. Unused ones have no address.
    std::array<ListenAddress, 4> listenAddresses{};
    IpAddress address;  // of a RoCE port
    uint8_t unused = 0;
  };

  uint8_t count = 0;
  uint8_t members = 0;
  std::array<Entry, kMaxRails> rails{};

  static RailList of(std::span<const Entry> entries, size_t members);
  bool isSound() const;
  bool has(const Fabric& fabric) const;
};

struct Hello {
  enum class Kind : uint8_t {
    // Calls:
    kLane = 1,       // with a failure, the sender calls only to say that it cannot open one
    kControl = 2,    // the socket shall be a control socket
    kReconnect = 3,  // a receiver asks for new lanes
    kQuorum = 4,     // the socket is for the tuners
    // Answers:
    kAccepted = 16,
    kUnknownToken = 17,
    kDeclined = 18,
    kEnded = 19,      // the connection is over
    kNoControl = 20,  // the control socket has ended at the receiver
  };
  // What a reconnect request says of the receiver's lane. With kAllSilent the other paths were silent too,
  // so this one's answer is no reason to move.
  enum class Condition : uint8_t { kReset, kDown, kSilent, kLongSilent, kAllSilent };

  // One read takes most hellos, and one packet of any MTU holds them.
  static constexpr size_t kMinBytes = 512;
  static constexpr size_t kMaxBytes = 4096;

  Kind kind{};
  Token token{};   // of the other end; an answer repeats it if it is of the answering process
  Token caller{};  // the same for all lanes of one connect
  Fabric fabric{};
  LaneRole role{};
  uint8_t bulkIndex = 0;
  uint8_t rail = 0;  // the receiver's: where the lane shall end, or what the reconnect request is about
  Condition condition{};
  uint32_t epoch = 0;
  uint32_t landed = 0;         // with kEnded
  uint32_t controlSocket = 0;  // as the sender numbers them
  uint32_t returnLane = 0;     // within it
  Offer offer{};
  RailList railList;
  TunerDigest tuner;
  std::string name;  // "host (pid 123)"
  std::string rank;  // the launcher's
  Status failure;

  ConnectionKey key() const { return {token, caller}; }
  std::vector<std::byte> encode() const;
};

// Sent only in the call that gives NCCL its connection. Before 2.27 NCCL starts several connects for one
// shared connection and abandons the losers; a receiver that accepted one of those would wait for ever.
inline constexpr std::byte kCommit{0xc0};
// Sent in its place if the lane does not work. A sender that only hangs up may yet call again.
inline constexpr std::byte kGiveUp{0xc1};

// Collects a Hello from a stream, and asks for no byte beyond it. Its texts come out printable.
class HelloReader {
 public:
  // `receive` fills part of a span and gives the count. The result is true once the hello is whole, and a
  // failure at the first byte that is not Braid's.
  template <class Receive>
  Result<bool> read(Receive receive) {
    for (size_t bytes = 1; !hello_ && bytes > 0;) {
      Result<size_t> received = receive(std::span(bytes_).subspan(filled_));
      BRAID_TRY(received.status());
      bytes = *received;
      BRAID_TRY(take(bytes));
    }
    return hello_.has_value();
  }

  // Null until it is whole.
  const Hello* hello() const { return hello_ ? &*hello_ : nullptr; }

 private:
  Status take(size_t bytes);

  std::vector<std::byte> bytes_ = std::vector<std::byte>(Hello::kMinBytes);
  size_t filled_ = 0;
  std::optional<Hello> hello_;
};

// "host (pid 123)"
std::string processName();

}  // namespace braid
