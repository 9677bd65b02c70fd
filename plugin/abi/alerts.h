#pragma once

namespace braid::abi {

// Writes an alert to stderr if NCCL's logger hides warnings. `file` and `line` name its kind, and each kind
// gets only a few lines.
void showIfHidden(const char* file, int line, const char* text);

}  // namespace braid::abi
