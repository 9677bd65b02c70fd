// A trial is one case, run once over one arm by two fresh processes.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/bench/case.h"

namespace braid::bench {

using Clock = std::chrono::steady_clock;

inline Clock::time_point after(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline constexpr double kMinSeconds = 0.001;
inline constexpr double kMaxSeconds = 600;
// Stock's own limits.
inline constexpr int kMaxSocketThreads = 16;
inline constexpr int kMaxSockets = 64;

enum class Network { kBraid, kStockSocket, kStockIb, kPlainFabric };

struct Arm {
  Network network = Network::kBraid;
  int socketThreads = 0;  // 0 leaves the choice to stock.
  int socketsPerThread = 0;

  bool isStock() const { return network != Network::kBraid; }
  bool isNccl() const { return isStock() && network != Network::kPlainFabric; }
  std::string name() const {
    if (network == Network::kPlainFabric) return "libfabric";
    return !isStock() ? "braid" : socketThreads ? "stock-threads" : "stock";
  }
};

// All that the leading host tells the other.
struct Trial {
  Case what;
  Arm arm;
  double seconds = 0;
  bool yield = false;
  bool countVerbs = false;
};

// What each host settles for itself.
struct HostSettings {
  std::string plugin;
  std::string nccl;  // Empty with --no-stock.
  std::vector<int> devices;
  double timeoutSeconds = 0;
  bool keepsInStep = false;  // As for streamBothWays.
};

// What a process gave to libibverbs, and took from it.
struct VerbsWork {
  uint64_t sendRequests = 0;
  uint64_t receiveRequests = 0;
  uint64_t doorbells = 0;  // Calls of post_send.
  uint64_t completions = 0;

  bool operator==(const VerbsWork&) const = default;
  VerbsWork operator-(const VerbsWork& earlier) const {
    return {sendRequests - earlier.sendRequests, receiveRequests - earlier.receiveRequests,
            doorbells - earlier.doorbells, completions - earlier.completions};
  }
};

// One rank's figures for the timed part.
struct Measurement {
  double seconds = 0;
  double cpuSeconds = 0;
  uint64_t messagesSent = 0;
  double medianRoundTripSeconds = 0;  // Of a ping-pong, on rank 0.
  VerbsWork verbs;
};

// What carried the data.
struct Carrier {
  std::string version;
  std::string transport;
  std::string device;
};

struct RankResult {
  Measurement measurement;
  Carrier carrier;
  std::vector<std::string> warnings;
};

}  // namespace braid::bench
