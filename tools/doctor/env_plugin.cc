#include "tools/doctor/env_plugin.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "plugin/abi/env_tables.h"
#include "plugin/base/util/text.h"
#include "plugin/env/bootstrap_interface.h"
#include "tools/doctor/environment.h"
#include "tools/doctor/loading.h"
#include "tools/doctor/nccl_release.h"

namespace braid::doctor {
namespace {

constexpr const char* kFromEnvPlugin = "env plugin";

const nccl::EnvV1* openEnvPlugin(const std::string& named, Checkup& checkup) {
  void* library = dlopen(named.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && named.find('/') == std::string::npos && !named.ends_with(".so"))
    library = dlopen(fmt::format("libnccl-env-{}.so", named).c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* table = library == nullptr ? nullptr : dlsym(library, "ncclEnvPlugin_v1");
  if (table == nullptr) {
    checkup.error(
        "env-plugin-not-found",
        fmt::format("with NCCL_ENV_PLUGIN={} NCCL would load no env plugin: {}", named, dlerror()),
        "set NCCL_ENV_PLUGIN=braid, or, where the loader does not search Braid's folder, the path of "
        "libnccl-env-braid.so");
  }
  return static_cast<const nccl::EnvV1*>(table);
}

}  // namespace

void askEnvPlugin(int release, Checkup& checkup) {
  const std::string named = valueOf("NCCL_ENV_PLUGIN");
  if (lowerCase(named).find("braid") == std::string::npos) return;
  if (release < releaseCode(28, 7)) {
    checkup.findings.push_back(
        {variable("NCCL_NET_PLUGIN") ? Severity::kNote : Severity::kError, "env-plugin-ignored",
         "NCCL " + checkup.nccl.version + " ignores NCCL_ENV_PLUGIN, which came with 2.28.7",
         "start the job with the lines that `braid doctor --env` prints"});
    return;
  }
  const nccl::EnvV1* plugin = openEnvPlugin(named, checkup);
  if (plugin == nullptr) return;
  if (plugin->init(2, release / 100 % 100, release % 100, "") != nccl::Result::kSuccess) {
    return checkup.error("env-plugin-broken",
                         "the env plugin cannot use Braid's net library, so NCCL would fail",
                         fmt::format("put {} of the same release beside it", kInstalledName));
  }
  for (const env::Default& wanted : env::allDefaults(processEnvironment(), "/sys")) {
    const char* answer = plugin->getEnv(wanted.name.c_str());
    if (answer == nullptr || *answer == 0) continue;
    // In a job that name leads to the copy which is loaded by now. The other checks need its path.
    const bool namesLibrary = wanted.name == "NCCL_NET_PLUGIN";
    checkup.variables.push_back(
        {wanted.name, namesLibrary ? *pathOfLibrary(kInstalledName) : answer, kFromEnvPlugin});
  }
}

void adoptEnvPluginAnswers(const Checkup& checkup) {
  for (const VariableFacts& each : checkup.variables) {
    if (each.origin == kFromEnvPlugin) setenv(each.name.c_str(), each.value.c_str(), 1);
  }
}

void checkBootstrapInterface(Checkup& checkup) {
  auto interfaces = discoverInterfaces();
  const auto fix = interfaces.ok() ? env::fixForBootstrap(*interfaces, processEnvironment()) : std::nullopt;
  if (!fix) return;
  checkup.warn(
      "bootstrap-dead-end",
      fmt::format("NCCL's bootstrap would take {}, and hang if that reaches no other host. Braid leaves it "
                  "out because {}",
                  fix->deadEnd, fix->reason),
      fmt::format("set NCCL_SOCKET_IFNAME={}, or NCCL_ENV_PLUGIN=braid, which does that", fix->list));
}

std::vector<env::Default> defaultsOfThisHost(int release) {
  Checkup unreported;
  applyConfFiles(release, unreported);
  return env::defaultsForHost(processEnvironment(), "/sys");
}

}  // namespace braid::doctor
