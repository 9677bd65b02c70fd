// A checkup in writing.
#pragma once

#include <string_view>

#include "tools/doctor/checkup.h"

namespace braid::doctor {

// Raise it when a key goes or changes its meaning.
inline constexpr int kFormatVersion = 1;

std::string formatText(const Checkup& checkup);

// Also how a checkup travels between processes and hosts.
std::string formatJson(const Checkup& checkup);
// Throws unless it is a checkup of this version.
Checkup parseJson(const std::string& text);

}  // namespace braid::doctor
