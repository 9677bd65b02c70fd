#include "tools/common/nccl_library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include "tools/common/locate.h"

namespace braid::tools {

NcclLibrary::NcclLibrary(const std::filesystem::path& path)
    : path_(std::filesystem::absolute(path)), file_(path_), symbols_(file_.symbols()) {
  const auto unusable = [&](std::string_view why) {
    return std::runtime_error(fmt::format("{} {}; {}", path_.string(), why, kHowToGetNccl));
  };
  void* handle = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map* map = nullptr;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0) {
    throw unusable(fmt::format("cannot be loaded ({})", dlerror()));
  }
  auto* getVersion = reinterpret_cast<int (*)(int*)>(dlsym(handle, "ncclGetVersion"));
  if (!getVersion || getVersion(&version_) != 0) throw unusable("is not NCCL");
  if (symbols_.empty()) throw unusable("is stripped of its symbol table");
  loadAddress_ = map->l_addr;
  for (ElfSymbol& symbol : symbols_) symbol.address += loadAddress_;
}

std::string NcclLibrary::versionText() const {
  const int perMajor = version_ < 10000 ? 1000 : 10000;  // 2.9 widened the minor number.
  return fmt::format("{}.{}.{}", version_ / perMajor, version_ % perMajor / 100, version_ % 100);
}

const ElfSymbol* NcclLibrary::find(std::string_view name) const {
  for (const ElfSymbol& symbol : symbols_) {
    if (symbol.name == name) return &symbol;
  }
  return nullptr;
}

const ElfSymbol& NcclLibrary::require(std::string_view name) const {
  if (const ElfSymbol* symbol = find(name)) return *symbol;
  throw std::runtime_error(
      fmt::format("NCCL {} at {} has no symbol {}; {}", versionText(), path_.string(), name, kHowToGetNccl));
}

}  // namespace braid::tools
