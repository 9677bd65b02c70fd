// What processes send each other. One packet carries a whole message.
#pragma once

#include <vector>

#include "tests/strict_verbs/device.h"

namespace strict_verbs {

// Queue pairs and connection ids are numbered across the machine: the high bits name the process.
inline constexpr uint32_t kLocalBits = 14;
inline constexpr uint32_t kNodes = 1 << (24 - kLocalBits);
inline uint32_t nodeOf(uint32_t number) { return number >> kLocalBits; }

enum class PacketType : uint8_t {
  kRequest,
  kResponse,
  kConnect,
  kConnectSeen,
  kConnectHeld,
  kAccept,
  kReject,
  kDisconnect,
  kAbandon,
};

struct Path {
  Kind kind;
  bool routable;
  bool global;
  uint16_t lid;
  ibv_gid gid;
};

struct Header {
  PacketType type;
  uint32_t to;
  uint32_t from;
  uint32_t payloadBytes;

  ibv_wr_opcode opcode;
  ibv_wc_status status;
  Path path;
  uint32_t sequence;
  uint32_t length;
  uint32_t immediate;
  uint32_t remoteKey;
  uint64_t remoteAddress;
  int64_t giveUpAt;
  bool waitsForReceive;

  uint16_t port;
  uint32_t queuePair;
  int32_t reason;
  uint8_t readsIssued;
  uint8_t readsServed;
};

struct Packet {
  Header header{};
  std::vector<char> payload;
};

}  // namespace strict_verbs
