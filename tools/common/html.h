#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace braid::tools {

// For an element's text or a quoted attribute.
inline std::string escapeHtml(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

}  // namespace braid::tools
