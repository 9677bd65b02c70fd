// Braid's settings.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugin/base/config/environment.h"
#include "plugin/base/config/name_filter.h"
#include "plugin/base/util/status.h"

namespace braid {

struct PortRange {
  uint16_t low;
  uint16_t high;
};

enum class ProfilerMode : uint8_t { kCalls, kTimes, kOff };
enum class Compression : uint8_t { kNever, kAuto, kAlways };

inline constexpr size_t kMaxReducers = 256;
inline constexpr int kStockIbTimeout = 20;
inline constexpr int kStockIbRetries = 7;

// The defaults are those of the table. An empty optional leaves the choice to Braid or the kernel.
struct Settings {
  std::string transport;
  std::optional<PortRange> portRange;
  NameFilter interfaces;
  std::string interfacesOrigin;  // "VARIABLE=value", for messages
  std::optional<int> ipVersion;
  std::optional<IpAddress> bootstrapAddress;
  std::string congestion;
  Compression compression{};
  bool zeroCopy = false;
  std::string metricsFolder;
  std::string jobName;
  ProfilerMode profiler{};
  std::optional<bool> bond;
  bool hasTopologyFile = false;
  bool hasGraphFile = false;
  bool forcesMerge = false;
  bool mergesNothing = false;
  std::chrono::seconds peerTimeout{};  // 0 is never

  bool collNet = false;
  std::vector<HostAndPort> reducers;
  std::string reducerSecretFile;

  std::optional<int> socketThreads;
  std::optional<int> socketsPerThread;
  std::optional<int> sendBufferBytes;
  std::optional<int> receiveBufferBytes;
  std::optional<int> minChunkBytes;
  std::optional<int> connectRetries;
  std::optional<int> retrySleepMs;

  bool llExcluded = false;
  bool ll128Excluded = false;
  bool ll128Forced = false;  // NCCL then runs it on any path
  std::optional<int> mergeNics;
  std::optional<int> ibPciOrder;
  std::optional<int> ibDisabled;
  NameFilter ibDevices;
  std::optional<int> gidIndex;
  std::optional<int> gidIpVersion;
  std::optional<Subnet> gidRange;
  std::optional<int> roceVersion;
  std::optional<int> subnetAware;
  std::optional<int> subnetPrefix;
  std::optional<int> ece;
  std::optional<int> routableGidIndex;
  std::optional<int> ibTimeout;
  std::optional<int> ibRetries;
  std::optional<int> serviceLevel;
  std::optional<int> trafficClass;
  std::optional<int> controlTrafficClass;
  std::optional<int> partitionIndex;
  std::optional<int> queuePairs;
  std::optional<int> splitOnQueuePairs;
  std::optional<int> adaptiveRouting;
  std::optional<int> adaptiveRoutingBytes;
  std::optional<int> relaxedOrdering;
  std::optional<int> flushDisabled;

  std::string tuner;
  std::string tunerFile;
  std::string instance;
  bool deterministic = false;
  bool choicesRestricted = false;  // by NCCL_ALGO or NCCL_PROTO

  // What is wrong with the values of NCCL's own variables. Stock runs with them, so they stop nothing.
  std::vector<std::string> oddValues;

  // Whether NCCL may have been told about single NICs, by name or number.
  bool layoutIsGiven() const { return hasTopologyFile || hasGraphFile || forcesMerge; }

  // How long a queue pair waits for an acknowledgement. A timeout of 0 is for ever, and so is the largest.
  std::chrono::nanoseconds ibTimeForOneTry() const {
    const int exponent = ibTimeout.value_or(kStockIbTimeout);
    return std::chrono::nanoseconds(int64_t{4096} << (exponent == 0 ? 31 : exponent));
  }
  std::chrono::nanoseconds ibTimeForAllTries() const {
    return ibTimeForOneTry() * (ibRetries.value_or(kStockIbRetries) + 1);
  }
};

struct SettingSpec {
  enum class Group : uint8_t { kOwn, kCollNet, kTcp, kRdma, kOther };
  struct Default {
    const char* text = "";
    bool isValue = false;  // it is parsed like the user's; otherwise it says what happens without one
  };

  const char* name;
  Group group;
  Status (*parse)(const std::string& value, Settings& into);
  Default byDefault;
  const char* help;  // Markdown
};

// Later entries override earlier ones.
std::span<const SettingSpec> settingsTable();

Settings defaultSettings();

// For an NCCL_BRAID_ variable it fails with the name, its value and what it should be.
Result<Settings> parseSettings(const Environment& environment);

// One warning for each NCCL_BRAID_ variable that means nothing.
std::vector<std::string> unknownSettings(const Environment& environment);

}  // namespace braid
