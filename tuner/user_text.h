// Small text files as people save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plugin/base/util/status.h"

namespace braid::tuner {

constexpr size_t kMaxFileBytes = size_t{4} << 20;

// All of a regular file of at most kMaxFileBytes.
Result<std::string> readUserFile(const std::string& path);

// Takes UTF-8 or marked UTF-16 and any kind of line end. Typographic spaces and minus signs become plain.
Result<std::vector<std::string>> linesOf(std::string_view text, const std::string& file);

// In lower case, without the spaces, hyphens and underscores that spellings differ by.
std::string plainWord(std::string_view word);

// Quoted, short and safe for a log line.
std::string shown(std::string_view text);

// Says that `typed` is no `kind`, and names the nearest of `words` or else all of them.
Status unknownWord(const std::string& kind, std::string_view typed, const std::vector<std::string>& words);

// The place in `words` of the one that is spelt like `typed`.
Result<size_t> findWord(const std::string& kind, std::string_view typed,
                        const std::vector<std::string>& words);

// The failure as "<file>:<line>: <message>".
Status atLine(const Status& status, const std::string& file, size_t line);

}  // namespace braid::tuner
