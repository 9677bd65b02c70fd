// What the user asked of braid try.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/try/collective.h"
#include "tools/try/data/tensor_file.h"
#include "tools/try/network/link_model.h"
#include "tools/try/rehearsal.h"
#include "tuner/profile.h"

namespace braid::tools::rig {

inline constexpr int kMaxRanks = 32;
inline constexpr size_t kMaxBytes = size_t{1} << 30;

enum class Network { kBraid, kStock };
enum class Lifecycle { kBootstrap, kSplit, kAbort, kRecreate, kWindow };

struct Options {
  int nodes = 2;
  int gpus = 1;
  bool processPerNode = false;
  int computeCapability = 90;
  std::vector<std::string> nics;  // One beside each GPU, as far as they go.
  std::string instanceName;       // Or the path of a profile.
  std::optional<tuner::Profile> instance;
  int slowdown = 0;  // Of the instance's network; 0 leaves it out.
  LinkShape link;
  int reducers = 0;
  std::vector<std::string> launchers;  // None, or one for each node.

  std::vector<Collective> collectives{Collective::kAllReduce};
  std::vector<Type> types{Type::kFloat};
  std::vector<Reduction> reductions{Reduction::kSum};
  Inputs inputs = Inputs::kWholeNumbers;  // For the types that no tensor has.
  std::vector<TensorFile> tensors;
  std::string workload;  // A built-in step, or the path of a log.
  size_t minBytes = size_t{1} << 10;
  size_t maxBytes = size_t{16} << 20;
  int factor = 4;
  int iterations = 20;
  int warmUps = 5;
  int rounds = 1;
  size_t roundBytes = 0;  // 0 is no limit.
  bool inPlace = true;
  int root = 0;
  bool registerBuffers = false;
  std::string algorithm;  // NCCL's spelling; empty leaves the choice to NCCL.
  std::string protocol;
  std::set<Lifecycle> lifecycle;
  Rehearsal rehearsal;

  std::vector<Network> networks{Network::kBraid};
  std::string nccl;
  std::string layoutsFrom;  // Another NCCL, whose debug information stands in.
  bool connectOnly = false;
  std::string plugin;
  bool asIs = false;  // The environment alone leads NCCL to the plugin.
  std::string logs;
  std::string csv;
  int timeoutSeconds = 60;

  int ranks() const { return nodes * gpus; }
  int ranksPerProcess() const { return processPerNode ? gpus : 1; }
  size_t bufferBytes() const { return std::max(maxBytes, ranks() * sizeof(double)); }
  // With its inputs, and no size yet.
  Operation kindOf(Collective collective, Type type, Reduction reduction = Reduction::kSum) const;
  // How often an operation of `bytes` runs where `wanted` were asked for.
  int repeatsFor(int wanted, size_t bytes, int minimum) const {
    return roundBytes == 0 ? wanted
                           : static_cast<int>(std::clamp<size_t>(roundBytes / bytes, minimum, wanted));
  }
};

// As NCCL's log and NCCL_NET spell it.
constexpr const char* ncclName(Network network) { return network == Network::kBraid ? "Braid" : "Socket"; }
constexpr const char* optionName(Network network) { return network == Network::kBraid ? "braid" : "stock"; }
constexpr const char* displayName(Network network) { return network == Network::kBraid ? "Braid" : "stock"; }

}  // namespace braid::tools::rig
