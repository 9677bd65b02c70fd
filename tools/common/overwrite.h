// Changes read-only memory of this process, such as a loaded library's code.
#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::tools {

// Leaves the pages with `accessAfter`, as for mprotect. Returns false, with errno set, if the system refuses.
[[nodiscard]] bool overwrite(uintptr_t address, const void* data, size_t bytes, int accessAfter);

}  // namespace braid::tools
