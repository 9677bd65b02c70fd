// Sizes as people type them. K, M and G are powers of 1024, as in nccl-tests.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace braid::tools {

// Reads "8", "4K", "4kb" or "1MiB". Throws std::invalid_argument.
size_t parseByteSize(std::string_view text);

// Gives "8 B" or "4 KiB": the largest unit that is exact.
std::string formatByteSize(size_t bytes);

}  // namespace braid::tools
