// A stock libnccl loaded into this process, with access to the symbols that it does not export.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tools/common/elf_file.h"

namespace braid::tools {

// Never unloads the library, whose threads and exit handlers may outlive this object.
class NcclLibrary {
 public:
  // Throws if the file cannot be loaded, is not NCCL or is stripped.
  explicit NcclLibrary(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const ElfFile& file() const { return file_; }
  uintptr_t loadAddress() const { return loadAddress_; }
  int version() const { return version_; }  // 22809 for 2.28.9
  std::string versionText() const;

  // Exported and local symbols, at their addresses in this process. C++ names are mangled.
  const std::vector<ElfSymbol>& symbols() const { return symbols_; }
  const ElfSymbol* find(std::string_view name) const;  // Null if absent.
  const ElfSymbol& require(std::string_view name) const;

  // T is the type of the function or object. Throws if it is absent.
  template <class T>
  T* get(std::string_view name) const {
    return reinterpret_cast<T*>(require(name).address);
  }

 private:
  std::filesystem::path path_;
  ElfFile file_;
  std::vector<ElfSymbol> symbols_;
  uintptr_t loadAddress_ = 0;
  int version_ = 0;
};

}  // namespace braid::tools
