#pragma once

#include <string>

namespace braid::doctor {

// Every variable that Braid reads, with its value here, its default and its meaning.
std::string listSettings();

}  // namespace braid::doctor
