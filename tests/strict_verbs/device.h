// The made-up adapters, as the environment describes them.
#pragma once

#include <infiniband/verbs.h>

#include <string>
#include <vector>

namespace strict_verbs {

enum class Kind : uint8_t { kNone, kIb, kRoce, kErdmaStandard, kErdmaCompat, kErdmaRoce };
enum class Fault : uint8_t {
  kNone,
  kPortDown,
  kNoGid,
  kUnroutable,
  kNoImmediate,
  kNoDestroy,
  kCompletionError
};

struct Config {
  static Config fromEnvironment();
  bool operator==(const Config&) const = default;

  Kind kind = Kind::kIb;
  int count = 1;
  int ethernetMtu = 1500;
  bool peerMemory = false;
  bool dmaBuf = false;
  bool needsFlush = false;
  bool enforcesMemlock = false;
  Fault fault = Fault::kNone;
  uint64_t failingRequest = 0;
  std::string sysfs;
};

struct Limits {
  uint32_t inlineBytes, sendSges, receiveSges, readSges, sendDepth, receiveDepth, reads;
};

struct GidEntry {
  ibv_gid gid{};
  const char* type = nullptr;  // Null in a hole.
  bool routable = false;
};

struct UnflushedWrite {
  char* target;
  std::vector<char> bytes;
};

inline constexpr int kMaxCompletions = 1 << 20;
inline constexpr uint64_t kMaxRegionBytes = uint64_t{64} << 30;
inline constexpr uint32_t kMaxMessageBytes = 1 << 30;
inline constexpr uint8_t kMac[6] = {0x02, 0x16, 0x3e, 0x0b, 0x4a, 0x1d};

struct Device : ibv_device {
  Device(Config described, int position);

  bool isErdma() const { return config.kind >= Kind::kErdmaStandard; }
  bool isIwarp() const { return config.kind == Kind::kErdmaStandard; }
  bool isInfiniBand() const { return config.kind == Kind::kIb; }
  bool isDown() const { return unplugged || config.fault == Fault::kPortDown; }
  uint16_t lid() const { return isInfiniBand() ? index + 1 : 0; }
  uint32_t vendorId() const { return isErdma() ? 0x1ded : 0x02c9; }
  uint32_t partId() const { return isErdma() ? 0x107f : 0x101b; }
  Limits limits() const;
  ibv_mtu activeMtu() const;
  uint32_t packetBytes() const;

  Config config;
  int index;
  bool unplugged = false;
  std::vector<GidEntry> gids;
  std::vector<UnflushedWrite> unflushed;
};

// Safe to repeat, and beside other processes that write the same tree.
void writeSysfs(const Device& device);

// Ends the process, for mistakes that hardware would punish without a word.
[[noreturn]] void misuse(const char* what);

}  // namespace strict_verbs
