// What the tools print holds file names, arguments and other hosts' words, which must not steer a terminal.
#pragma once

#include <string>
#include <string_view>

namespace braid::tools {

// Keeps UTF-8, and writes as \xNN each byte that is not, or is of a control character, line breaks included.
std::string asText(std::string_view text);

// To standard output, as text with its lines. Throws, since a full disk must not pass for success.
void printWhole(std::string_view text);

// To standard error, as one line of text. Only an indented line may continue it, so that a name can forge
// none.
void printMessage(std::string_view message);

}  // namespace braid::tools
