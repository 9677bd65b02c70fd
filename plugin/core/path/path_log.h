#pragma once

#include <string>

namespace braid {

// Alerts that traffic to a peer has changed its way. One fault hits many connections to the same peer at
// once, so a `change` that was told a moment ago goes only to the detailed log. From the same `teller`, if
// one is given, it is a new event.
void warnOfChange(const std::string& change, const std::string& cause = "", const void* teller = nullptr,
                  const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace braid
