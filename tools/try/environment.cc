#include "tools/try/environment.h"

#include <fmt/core.h>
#include <strings.h>
#include <unistd.h>

#include <cstring>

#include "tools/common/own_process.h"

namespace braid::tools::rig {
namespace {

constexpr int kFirstWithBootstrapOverNet = 22300;
constexpr int kFirstWithPat = 22300;
constexpr int kFirstWithAlgorithmPerCollective = 22400;
constexpr int kFirstWithPlayableWindows = 23000;  // 2.29 launches a kernel of its own to make one.

void prepend(std::string& list, const std::string& first, char separator) {
  list = list.empty() ? first : first + separator + list;
}

// The evidence is in the log, so the user may add to it but not take away.
void chooseLogging(Variables& variables) {
  if (strcasecmp(variables["NCCL_DEBUG"].c_str(), "TRACE") != 0) variables["NCCL_DEBUG"] = "INFO";
  std::string& subsystems = variables["NCCL_DEBUG_SUBSYS"];
  if (subsystems.starts_with('^')) subsystems = "ALL";
  prepend(subsystems, "INIT,NET,ENV", ',');
  variables["NCCL_DEBUG_FILE"] = "";  // Set, so that nccl.conf cannot.
}

void chooseNetwork(Variables& variables, const Workspace& workspace, Network network) {
  variables["NCCL_NET"] = ncclName(network);
  // It would load its own copy of Braid in place of --plugin's.
  if (const auto named = variables.find("NCCL_ENV_PLUGIN");
      named != variables.end() && named->second.find("braid") != std::string::npos)
    named->second = "none";
  if (network == Network::kBraid) {
    variables["NCCL_NET_PLUGIN"] = "braid";
    prepend(variables["LD_LIBRARY_PATH"], workspace.libraryFolder(), ':');
  } else {
    variables["NCCL_NET_PLUGIN"] = "none";
    variables["NCCL_IB_DISABLE"] = "1";
  }
}

// The ring serves the collectives that lack the algorithm. Earlier releases fall back to it by themselves.
std::string algorithmList(const std::string& algorithm, int ncclVersion) {
  if (algorithm == "Ring" || ncclVersion < kFirstWithAlgorithmPerCollective) return algorithm;
  std::string list = "Ring";
  if (algorithm != "PAT") list += ";allreduce:" + algorithm;
  if (algorithm == "PAT" || algorithm == "CollNetDirect") {
    list += fmt::format(";allgather:{0};reducescatter:{0}", algorithm);
  }
  return list;
}

void chooseKernels(Variables& variables, const Options& options, int ncclVersion, Network network) {
  // Stock has no CollNet, so Braid's is compared with what NCCL would choose.
  const bool isLacking = options.algorithm.starts_with("CollNet") && network != options.networks.front();
  if (!options.algorithm.empty() && !isLacking)
    variables["NCCL_ALGO"] = algorithmList(options.algorithm, ncclVersion);
  if (options.algorithm.starts_with("CollNet") || options.reducers > 0)
    variables["NCCL_COLLNET_ENABLE"] = "1";
  if (!options.protocol.empty()) variables["NCCL_PROTO"] = options.protocol;
  if (options.protocol == "LL") variables.try_emplace("NCCL_ALLOC_P2P_NET_LL_BUFFERS", "1");
}

}  // namespace

void refuseUnplayable(const Options& options, int ncclVersion) {
  const std::string algorithms = ownEnvironment()["NCCL_ALGO"];
  const auto names = [&](const char* word) { return strcasestr(algorithms.c_str(), word) != nullptr; };
  if (options.algorithm.empty() && names("nvls") && !names("^") && !names(",") && !names(";")) {
    throw std::runtime_error(fmt::format(
        "NCCL_ALGO={} asks for an algorithm that braid try cannot emulate; unset the variable", algorithms));
  }
  if (options.algorithm == "PAT" && (ncclVersion < kFirstWithPat || options.gpus > 1)) {
    throw std::runtime_error("PAT needs NCCL 2.23 or later, and one GPU on each node");
  }
  if (options.lifecycle.contains(Lifecycle::kBootstrap) && ncclVersion < kFirstWithBootstrapOverNet) {
    throw std::runtime_error(
        "NCCL bootstraps over a plugin only from 2.23 on; leave bootstrap out of --check");
  }
  if (options.lifecycle.contains(Lifecycle::kWindow) && ncclVersion < kFirstWithPlayableWindows) {
    throw std::runtime_error(
        "braid try registers windows only from NCCL 2.30 on; leave window out of --check");
  }
}

std::vector<std::string> rankEnvironment(const Options& options, const Workspace& workspace, int ncclVersion,
                                         Network network, int node) {
  Variables variables = ownEnvironment();
  variables.erase("NCCL_COMM_ID");  // It would name another job's first rank.
  variables["NCCL_HOSTID"] = fmt::format("node{}", node);
  if (variables["NCCL_SOCKET_IFNAME"].empty()) variables["NCCL_SOCKET_IFNAME"] = "lo";
  variables.try_emplace("NCCL_TOPO_FILE", workspace.topologyFile());
  // An abort's flight record goes when the workspace does, unless NCCL_BRAID_METRICS_DIR is set.
  variables["TMPDIR"] = workspace.libraryFolder();
  variables.try_emplace("NCCL_RAS_ENABLE", "0");
  variables.try_emplace("NCCL_SET_THREAD_NAME", "1");
  if (options.lifecycle.contains(Lifecycle::kBootstrap)) variables["NCCL_OOB_NET_ENABLE"] = "1";
  // NCCL would set a whole GPU's worth of addresses aside for each rank of the node.
  if (options.lifecycle.contains(Lifecycle::kWindow))
    variables["NCCL_WIN_STRIDE"] = std::to_string(size_t{4} << 30);
  if (options.instance) variables["NCCL_BRAID_INSTANCE"] = workspace.profileFile();
  chooseLogging(variables);
  if (!options.asIs || network != Network::kBraid) chooseNetwork(variables, workspace, network);
  // The size of a channel's struct changes even within a series, and only the first channel's place is sure.
  if (!options.layoutsFrom.empty()) variables["NCCL_MAX_NCHANNELS"] = "1";
  if (options.connectOnly) variables["NCCL_RUNTIME_CONNECT"] = "0";
  chooseKernels(variables, options, ncclVersion, network);

  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace braid::tools::rig
