#include "tools/common/terminal.h"

#include <fmt/core.h>

#include <bit>
#include <cstdio>
#include <system_error>

namespace braid::tools {
namespace {

// Beyond ASCII's: the C1 controls, Unicode's line breaks, and the marks that reorder a line.
bool steersTerminal(char32_t code) {
  return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Of the character that starts the text; 0 if it is malformed or steers a terminal.
size_t harmlessLength(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  const size_t length = std::countl_one(first);
  if (length == 0) return steersTerminal(first) ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7f >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr char32_t kMinOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= kMinOfLength[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid && !steersTerminal(code) ? length : 0;
}

// A line feed stays if the text there starts with `lineBreak`, and that is not empty.
std::string escapedKeeping(std::string_view text, std::string_view lineBreak) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    size_t length = harmlessLength(text);
    if (length == 0 && text.starts_with(lineBreak)) length = lineBreak.size();
    if (length == 0) safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    safe.append(text, 0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

}  // namespace

std::string asText(std::string_view text) { return escapedKeeping(text, ""); }

void printWhole(std::string_view text) {
  const std::string safe = escapedKeeping(text, "\n");
  if (std::fwrite(safe.data(), 1, safe.size(), stdout) != safe.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void printMessage(std::string_view message) {
  std::fputs((escapedKeeping(message, "\n  ") + "\n").c_str(), stderr);
}

}  // namespace braid::tools
