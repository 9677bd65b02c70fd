// All of libnccl-env-braid.so. It opens the net library and passes NCCL's questions on. Were it linked to
// that library, NCCL would pass over a broken installation in silence, and leave this host on another
// network.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "plugin/abi/env_tables.h"

namespace {

using braid::nccl::EnvV1;
using braid::nccl::EnvV2;
using braid::nccl::Logger;
using braid::nccl::Result;

constexpr const char* kNetLibrary = "libnccl-net-braid.so";

std::atomic<const EnvV1*> answers{nullptr};

// The copy beside this library comes first. Once it is loaded, NCCL finds it by name on no search path.
void* openNetLibrary() {
  Dl_info self{};
  const char* slash = dladdr(&answers, &self) != 0 ? std::strrchr(self.dli_fname, '/') : nullptr;
  char beside[PATH_MAX] = "";
  if (slash != nullptr) {
    std::snprintf(beside, sizeof beside, "%.*s/%s", static_cast<int>(slash - self.dli_fname), self.dli_fname,
                  kNetLibrary);
  }
  return dlopen(access(beside, F_OK) == 0 ? beside : kNetLibrary, RTLD_NOW | RTLD_LOCAL);
}

// On stderr, because v1 has no logger and v2's hides warnings by default.
Result refuse(const char* cause) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, HOST_NAME_MAX);
  std::fprintf(stderr,
               "Braid on %s (pid %d): the env plugin cannot use Braid's net library: %s. Put %s of the same "
               "release beside libnccl-env-braid.so, or unset NCCL_ENV_PLUGIN on every host\n",
               host, getpid(), cause, kNetLibrary);
  return Result::kInvalidUsage;
}

Result initV1(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix) {
  void* library = openNetLibrary();
  const auto* table =
      static_cast<const EnvV1*>(library == nullptr ? nullptr : dlsym(library, "ncclEnvPlugin_v1"));
  if (table == nullptr) return refuse(dlerror());
  answers.store(table);
  return table->init(major, minor, patch, suffix);
}

Result initV2(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix, Logger /*logger*/) {
  return initV1(major, minor, patch, suffix);
}

Result finalize() { return Result::kSuccess; }

// NCCL also asks after a failed init.
const char* getEnv(const char* name) {
  const EnvV1* table = answers.load();
  return table != nullptr ? table->getEnv(name) : std::getenv(name);
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit EnvV1 ncclEnvPlugin_v1{"Braid", initV1, finalize, getEnv};
[[gnu::visibility("default")]] constinit EnvV2 ncclEnvPlugin_v2{"Braid", initV2, finalize, getEnv};
}
