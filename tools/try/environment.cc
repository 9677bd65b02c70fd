#include "tools/try/environment.h"

#include <fmt/core.h>
#include <strings.h>
#include <unistd.h>

#include <cstring>
#include <map>

namespace braid::tools::rig {
namespace {

using Variables = std::map<std::string, std::string>;

constexpr int kFirstWithBootstrapOverNet = 22300;
constexpr int kFirstWithAlgorithmPerCollective = 22400;

Variables inherited() {
  Variables variables;
  for (char** entry = environ; *entry; ++entry) {
    if (const char* equals = std::strchr(*entry, '=')) {
      variables.try_emplace(std::string(*entry, equals - *entry), equals + 1);
    }
  }
  return variables;
}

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
  if (network == Network::kBraid) {
    variables["NCCL_NET_PLUGIN"] = "braid";
    prepend(variables["LD_LIBRARY_PATH"], workspace.libraryFolder(), ':');
  } else {
    variables["NCCL_NET_PLUGIN"] = "none";
    variables["NCCL_IB_DISABLE"] = "1";
  }
}

void chooseKernels(Variables& variables, const Options& options, int ncclVersion) {
  if (!options.algorithm.empty()) variables["NCCL_ALGO"] = options.algorithm;
  // Only all-reduce has a tree. Earlier releases fall back to the ring by themselves.
  if (options.algorithm == "Tree" && ncclVersion >= kFirstWithAlgorithmPerCollective) {
    variables["NCCL_ALGO"] = "Ring;allreduce:Tree";
  }
  if (!options.protocol.empty()) variables["NCCL_PROTO"] = options.protocol;
  if (options.protocol == "LL") variables.try_emplace("NCCL_ALLOC_P2P_NET_LL_BUFFERS", "1");
}

}  // namespace

void refuseUnplayable(const Options& options, int ncclVersion) {
  Variables variables = inherited();
  const auto refuse = [&](const char* name) {
    throw std::runtime_error(
        fmt::format("{}={} asks for an algorithm that braid try does not play; it plays "
                    "Ring and Tree, so unset the variable",
                    name, variables[name]));
  };
  const std::string& algorithms = variables["NCCL_ALGO"];
  const auto names = [&](const char* word) { return strcasestr(algorithms.c_str(), word) != nullptr; };
  if (options.algorithm.empty() && !names("^") && !names("ring") && !names("tree") &&
      (names("collnet") || names("pat") || names("nvls"))) {
    refuse("NCCL_ALGO");
  }
  for (const char* name : {"NCCL_COLLNET_ENABLE", "NCCL_PAT_ENABLE"}) {
    if (variables[name] == "1") refuse(name);
  }
  if (options.lifecycle.contains(Lifecycle::kBootstrap) && ncclVersion < kFirstWithBootstrapOverNet) {
    throw std::runtime_error(
        "NCCL bootstraps over a plugin only from 2.23 on; leave bootstrap out of --check");
  }
}

std::vector<std::string> rankEnvironment(const Options& options, const Workspace& workspace, int ncclVersion,
                                         Network network, int node) {
  Variables variables = inherited();
  variables.erase("NCCL_COMM_ID");  // It would name another job's first rank.
  variables["NCCL_HOSTID"] = fmt::format("node{}", node);
  if (variables["NCCL_SOCKET_IFNAME"].empty()) variables["NCCL_SOCKET_IFNAME"] = "lo";
  variables.try_emplace("NCCL_TOPO_FILE", workspace.topologyFile());
  variables.try_emplace("NCCL_RAS_ENABLE", "0");
  variables.try_emplace("NCCL_PAT_ENABLE", "0");
  variables.try_emplace("NCCL_SET_THREAD_NAME", "1");
  if (options.lifecycle.contains(Lifecycle::kBootstrap)) variables["NCCL_OOB_NET_ENABLE"] = "1";
  chooseLogging(variables);
  chooseNetwork(variables, workspace, network);
  chooseKernels(variables, options, ncclVersion);

  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace braid::tools::rig
