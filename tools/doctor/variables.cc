#include "tools/doctor/variables.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "plugin/base/config/settings.h"
#include "plugin/base/util/text.h"
#include "plugin/collnet/bootstrap/admission.h"
#include "tools/common/own_process.h"
#include "tools/doctor/environment.h"

namespace braid::doctor {
namespace {

constexpr std::string_view kNcclPrefix = "NCCL_";

bool isAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) != 0;
}

// Set by container images, build scripts and PyTorch.
bool isAnothersVariable(const std::string& name) {
  return isAmong(name,
                 {"NCCL_VERSION", "NCCL_HOME", "NCCL_ROOT", "NCCL_ROOT_DIR", "NCCL_DIR", "NCCL_INCLUDE_DIR",
                  "NCCL_LIB_DIR", "NCCL_LIBRARY", "NCCL_ASYNC_ERROR_HANDLING", "NCCL_BLOCKING_WAIT",
                  "NCCL_DESYNC_DEBUG", "NCCL_ENABLE_TIMING", "NCCL_AVOID_RECORD_STREAMS"});
}

// Without the prefix, which would make short names look alike.
std::vector<std::string> knownEndings(const NcclRelease& release) {
  std::set<std::string> names = release.variables;
  names.insert({"NCCL_NET", "NCCL_ENV_PLUGIN", "NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_CONF_FILE",
                "NCCL_DEBUG", "NCCL_NET_GDR_LEVEL"});
  for (const SettingSpec& spec : settingsTable()) names.insert(spec.name);
  std::vector<std::string> endings;
  endings.reserve(names.size());
  for (const std::string& name : names) endings.push_back(name.substr(kNcclPrefix.size()));
  return endings;
}

// What follows a prefix that was meant to be NCCL_; empty for other programs' variables.
std::string endingOf(const std::string& name) {
  const size_t bar = name.find('_');
  const std::string prefix = lowerCase(name.substr(0, bar));
  if (bar == std::string::npos) return {};
  if (prefix == "braid") return name;
  return isAmong(prefix, {"nccl", "ncl", "ncll", "ncccl", "nccll", "nncl", "nclc"}) ? name.substr(bar + 1)
                                                                                    : "";
}

void checkNames(const NcclRelease& release, Checkup& checkup) {
  for (const std::string& warning : unknownSettings(processEnvironment()))
    checkup.relay(Severity::kWarning, "variable-unknown", warning, "unset it");

  const std::vector<std::string> known = knownEndings(release);
  for (const auto& variable : tools::ownEnvironment()) {
    const std::string& name = variable.first;
    const std::string ending = endingOf(name);
    const bool hasPrefix = name.starts_with(kNcclPrefix);
    if (ending.empty() || name.starts_with("NCCL_BRAID_") || isAnothersVariable(name)) continue;
    if (hasPrefix && std::ranges::count(known, ending) != 0) continue;
    auto nearest = nearestWord(ending, known);
    if (!nearest && std::ranges::count(known, "BRAID_" + ending) != 0) nearest = "BRAID_" + ending;
    // The command has BRAID_ variables of its own.
    if (ending == name && lowerCase(nearest.value_or("")) != lowerCase(name)) continue;
    const std::string readers = release.version.empty()
                                    ? "Braid does not read "
                                    : "neither NCCL " + release.version + " nor Braid reads ";
    if (nearest) {
      checkup.warn("variable-unknown", readers + name, "did you mean NCCL_" + *nearest + "?");
      if (release.variables.empty() && hasPrefix) checkup.markLastUnconfirmed();
    } else if (hasPrefix && !release.variables.empty()) {
      checkup.note("variable-unknown", readers + name,
                   "unset it, unless it is for another program or release");
    }
  }
}

// One at a time, because the plugin stops at the first. Gives what the valid ones say.
Settings checkValues(Checkup& checkup) {
  Environment valid;
  for (const auto& [name, value] : processEnvironment()) {
    if (const auto alone = parseSettings({{name, value}}); alone.ok()) {
      valid.emplace(name, value);
    } else {
      checkup.relay(Severity::kError, "variable-invalid", alone.status().message(),
                    "correct or unset " + name);
    }
  }
  auto settings = parseSettings(valid);
  if (!settings.ok()) return defaultSettings();
  for (const std::string& odd : settings->oddValues)
    checkup.relay(Severity::kWarning, "variable-invalid", odd, "correct or unset it");
  return *settings;
}

void checkConflicts(const Settings& settings, Checkup& checkup) {
  const auto undone = [&](const char* name, bool holds, const std::string& when, const std::string& cure) {
    if (!holds || trim(valueOf(name)).empty()) return;
    checkup.warn("variable-conflict", fmt::format("{} has no effect {}", name, when),
                 fmt::format("{}, or unset {}", cure, name));
  };
  undone("NCCL_BRAID_REDUCERS", !settings.collNet, "while CollNet is off", "set NCCL_COLLNET_ENABLE=1");
  undone("NCCL_BRAID_REDUCER_SECRET_FILE", settings.reducers.empty(), "without reducers",
         "set NCCL_BRAID_REDUCERS");
  undone("NCCL_BRAID_TUNER_FILE", settings.tuner == "off", "with NCCL_BRAID_TUNER=off",
         "set NCCL_BRAID_TUNER=model");
  for (const char* name : {"NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM"})
    undone(name, settings.gidIndex.has_value(), "beside NCCL_IB_GID_INDEX", "unset NCCL_IB_GID_INDEX");
  undone("NCCL_IB_HCA", settings.ibDisabled == 1, "with NCCL_IB_DISABLE=1", "unset NCCL_IB_DISABLE");
  undone("NCCL_NSOCKS_PERTHREAD", settings.socketThreads == 0, "with NCCL_SOCKET_NTHREADS=0",
         "unset NCCL_SOCKET_NTHREADS");

  if (settings.bond.value_or(false) && settings.layoutIsGiven()) {
    checkup.warn("variable-conflict",
                 "NCCL_BRAID_BOND=1 hides the single NICs that NCCL_TOPO_FILE, NCCL_GRAPH_FILE or "
                 "NCCL_NET_FORCE_MERGE names",
                 "unset NCCL_BRAID_BOND");
  }
  if (valueOf("NCCL_SOCKET_IFNAME").find('/') != std::string::npos) {
    checkup.warn("variable-conflict",
                 "NCCL_SOCKET_IFNAME holds a subnet, which NCCL's own bootstrap does not understand",
                 "put subnets in NCCL_BRAID_IFNAME, and names in NCCL_SOCKET_IFNAME");
  }
}

void checkNamedFiles(const Settings& settings, Checkup& checkup) {
  if (settings.collNet && !settings.reducers.empty() && !settings.reducerSecretFile.empty()) {
    if (const auto secret = collnet::Secret::read(settings.reducerSecretFile); !secret.ok()) {
      checkup.relay(Severity::kError, "variable-invalid",
                    "NCCL_BRAID_REDUCER_SECRET_FILE: " + secret.status().message(),
                    "give the path of the reducers' secret");
    }
  }
  for (const char* name : {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"}) {
    if (const std::string path = valueOf(name); !path.empty() && access(path.c_str(), R_OK) != 0)
      checkup.warn("variable-invalid", fmt::format("{} names {}, which cannot be read", name, path),
                   fmt::format("correct or unset {}", name));
  }
}

}  // namespace

void checkVariables(const NcclRelease& release, Checkup& checkup) {
  checkNames(release, checkup);
  const Settings settings = checkValues(checkup);
  checkConflicts(settings, checkup);
  checkNamedFiles(settings, checkup);
  if (!isAmong(lowerCase(valueOf("NCCL_DEBUG")), {"warn", "info", "abort", "trace"})) {
    checkup.note("warnings-hidden", "NCCL would hide Braid's warnings, so only alerts would show",
                 "set NCCL_DEBUG=WARN");
  }
}

}  // namespace braid::doctor
