// Struct layouts from a library's DWARF. NCCL's inner structs move between releases.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tools/common/elf_file.h"

struct Dwarf;

namespace braid::tools {

struct MemberLayout {
  size_t bitOffset = 0;
  size_t bits = 0;
};

struct StructLayout {
  size_t bytes = 0;
  // The members of a nested struct are there too, as "outer.inner".
  std::map<std::string, MemberLayout> members;
};

// Knows the names at file scope. `file` must outlive it.
class DebugInfo {
 public:
  explicit DebugInfo(const ElfFile& file);
  ~DebugInfo();
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;

  bool empty() const { return types_.empty(); }
  // By the name of a struct, or of a typedef for one.
  std::optional<StructLayout> structure(std::string_view name) const;
  std::optional<int64_t> enumerator(std::string_view name) const;

 private:
  Dwarf* dwarf_;
  std::unordered_map<std::string_view, uint64_t> types_;  // To the offset of the entry.
  std::unordered_map<std::string_view, int64_t> enumerators_;
};

}  // namespace braid::tools
