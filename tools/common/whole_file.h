// Whole files, with errors that name them. All throw.
#pragma once

#include <string>
#include <string_view>

namespace braid::tools {

// Also reads pipes, and standard input for "-". Throws std::length_error past the limit.
std::string readWholeFile(const std::string& path, size_t maxBytes);

// Replaces the file in one step, so that a crash leaves the old or the new.
void replaceFile(const std::string& path, std::string_view contents);

}  // namespace braid::tools
