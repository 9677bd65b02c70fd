#include "tools/packaging/wheel/preload.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace braid::tools {

void preloadEnvPluginOfWheel() {
  const char* named = std::getenv("NCCL_ENV_PLUGIN");
  if (named == nullptr || std::string_view(named) != "braid") return;
  std::error_code ignored;
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  // Only a wheel has this folder.
  if (!prefix.empty()) dlopen((prefix / "libexec/braid/libnccl-env-braid.so").c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace braid::tools
