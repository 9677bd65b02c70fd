#include "tuner/user_text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "plugin/base/os/fd.h"
#include "plugin/base/util/text.h"

namespace braid::tuner {
namespace {

constexpr size_t kMaxShown = 48;

struct Replacement {
  std::string_view typed;
  std::string_view plain;
};

constexpr Replacement kReplacements[] = {
    {"\r\n", "\n"},  {"\r", "\n"},    {"\ufeff", ""},  {"\u200b", ""},  {"\u00a0", " "}, {"\u202f", " "},
    {"\u3000", " "}, {"\u2212", "-"}, {"\u2013", "-"}, {"\uff0c", ","},  // the comma of Chinese keyboards
};

std::string plainText(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    Replacement next{text.substr(0, 1), text.substr(0, 1)};
    if (text[0] == '\r' || (text[0] & 0x80) != 0) {
      const auto* found = std::ranges::find_if(
          kReplacements, [&](const Replacement& replacement) { return text.starts_with(replacement.typed); });
      if (found != std::end(kReplacements)) next = *found;
    }
    plain += next.plain;
    text.remove_prefix(next.typed.size());
  }
  return plain;
}

Status tooLarge(const std::string& file) {
  return {Blame::kUsage, format("%s is larger than %zu MiB, the most that the tuner reads", file.c_str(),
                                kMaxFileBytes >> 20)};
}

}  // namespace

Result<std::string> readUserFile(const std::string& path) {
  const std::string action = "cannot read " + path;
  // Opening a pipe would otherwise wait for its writer.
  auto file = Fd::open("open", [&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  if (!file.ok()) return Status::fromErrno(action, file.status().errorNumber(), Blame::kUsage);
  struct stat facts {};
  if (fstat(file->get(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return Status(Blame::kUsage, action + ": it is not a regular file");
  }
  std::string text;
  std::array<char, 4096> block{};
  while (text.size() <= kMaxFileBytes) {
    const ssize_t length = ::read(file->get(), block.data(), block.size());
    if (length == 0) return text;
    if (length > 0) text.append(block.data(), length);
    if (length < 0 && errno != EINTR) return Status::fromErrno(action, errno, Blame::kUsage);
  }
  return tooLarge(path);
}

Result<std::vector<std::string>> linesOf(std::string_view text, const std::string& file) {
  if (text.size() > kMaxFileBytes) return tooLarge(file);
  const std::string plain = plainText(decodeText(text));
  if (plain.find('\0') != std::string::npos) {
    return Status(Blame::kUsage, file + " is not plain text; save it as UTF-8 text or CSV");
  }
  std::vector<std::string> lines;
  for (size_t start = 0; start < plain.size();) {
    const size_t end = std::min(plain.find('\n', start), plain.size());
    lines.push_back(plain.substr(start, end - start));
    start = end + 1;
  }
  return lines;
}

std::string plainWord(std::string_view word) {
  std::string plain = lowerCase(word);
  std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return plain;
}

std::string shown(std::string_view text) {
  return format("'%s%s'", printable(text.substr(0, kMaxShown)).c_str(), text.size() > kMaxShown ? "..." : "");
}

Status unknownWord(const std::string& kind, std::string_view typed, const std::vector<std::string>& words) {
  std::optional<std::string> nearest = nearestWord(typed.substr(0, kMaxShown), words);
  // Two swapped letters are too many edits for a short word.
  for (const std::string& word : words) {
    if (!nearest && std::ranges::is_permutation(plainWord(word), plainWord(typed))) nearest = word;
  }
  return {Blame::kUsage, "unknown " + kind + " " + shown(typed) +
                             (nearest ? "; did you mean " + *nearest + "?" : "; use " + join(words, ", "))};
}

Result<size_t> findWord(const std::string& kind, std::string_view typed,
                        const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, plainWord(typed), plainWord);
  if (found == words.end()) return unknownWord(kind, typed, words);
  return static_cast<size_t>(found - words.begin());
}

Status atLine(const Status& status, const std::string& file, size_t line) {
  return status.ok() ? status : status.within(format("%s:%zu", file.c_str(), line));
}

}  // namespace braid::tuner
