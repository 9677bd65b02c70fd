// Undoes what terminals, editors and launchers do to a program's lines.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

namespace braid::results {

// Gives each line as trimmed, printable ASCII, without colours, timestamps or the labels of mpirun, srun and
// their like. Where another rank's output starts within a line, it is given as a line of the same number.
void forEachLine(std::string_view bytes,
                 const std::function<void(size_t number, std::string_view line)>& take);

inline std::optional<std::string_view> after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  return text.substr(at + marker.size());
}

// Removes the word, and the spaces around it, from `text`.
std::string_view takeWord(std::string_view& text);
inline std::string_view firstWord(std::string_view text) { return takeWord(text); }

// Half of the last digit of a number such as 12.5 or 1.2e+07.
double roundingOf(std::string_view number);

inline bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool isLetter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

}  // namespace braid::results
