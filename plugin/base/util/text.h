#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace braid {

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

std::string_view trim(std::string_view text);
std::string lowerCase(std::string_view text);
// The trimmed, non-empty pieces between separators.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// A file's bytes as UTF-8 without a byte order mark. Windows PowerShell writes UTF-16, which has one.
std::string decodeText(std::string_view bytes);

// Base 0 reads 0x10 and 010 as NCCL does.
std::optional<int64_t> parseInteger(std::string_view text, int base = 10);

// The word that `typed` is most likely a misspelling of, if any is close.
std::optional<std::string> nearestWord(std::string_view typed, const std::vector<std::string>& words);

// Text from a peer, made safe for a log line. It ends at the first NUL.
std::string printable(std::span<const char> text);

// The trimmed contents of a small file such as those in sysfs; empty if it cannot be read.
std::string readSmallFile(const std::string& path);

// The names in a folder, sorted; empty if it cannot be read.
std::vector<std::string> entriesOf(const std::string& folder);

}  // namespace braid
