#include "tools/common/byte_size.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cstdint>
#include <optional>
#include <stdexcept>

namespace braid::tools {
namespace {

std::optional<size_t> unitBytes(std::string_view text) {
  if (text.starts_with(' ')) text.remove_prefix(1);
  std::string unit(text);
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit.empty() || unit == "b") return 1;

  const size_t power = std::string_view("kmg").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return std::nullopt;
  return size_t{1} << (10 * (power + 1));
}

}  // namespace

size_t parseByteSize(std::string_view text) {
  size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [unitStart, error] = std::from_chars(text.data(), end, number);
  const std::optional<size_t> unit = unitBytes({unitStart, end});
  if (error == std::errc::invalid_argument || !unit) {
    throw std::invalid_argument(fmt::format("'{}' is not a size; write one such as 8, 4K or 1MiB", text));
  }
  if (error != std::errc() || number > SIZE_MAX / *unit) {
    throw std::invalid_argument(fmt::format("the size '{}' is too large", text));
  }
  return number * *unit;
}

std::string formatByteSize(size_t bytes) {
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return fmt::format("{} {}", bytes, unit);
}

}  // namespace braid::tools
