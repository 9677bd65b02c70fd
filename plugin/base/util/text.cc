#include "plugin/base/util/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>

namespace braid {
namespace {

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::string format(const char* pattern, ...) {
  va_list measuring;
  va_list writing;
  va_start(measuring, pattern);
  va_copy(writing, measuring);
  std::string text(std::max(std::vsnprintf(nullptr, 0, pattern, measuring), 0), '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, writing);
  va_end(writing);
  va_end(measuring);
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view piece = trim(text.substr(0, end)); !piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) text.append(i == 0 ? "" : separator).append(pieces[i]);
  return text;
}

std::optional<int64_t> parseInteger(std::string_view text, int base) {
  const std::string digits(trim(text));
  char* end = nullptr;
  errno = 0;
  const int64_t value = std::strtoll(digits.c_str(), &end, base);
  if (digits.empty() || errno != 0 || *end != '\0') return std::nullopt;
  return value;
}

std::optional<std::string> nearestWord(std::string_view typed, const std::vector<std::string>& words) {
  std::optional<std::string> nearest;
  size_t shortest = std::clamp<size_t>(typed.size() / 3, 1, 3) + 1;
  for (const std::string& word : words) {
    if (const size_t distance = editDistance(lowerCase(typed), lowerCase(word)); distance < shortest) {
      shortest = distance;
      nearest = word;
    }
  }
  return nearest;
}

std::string decodeText(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return std::string(bytes);
  iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::string(bytes);
  std::string text(bytes.size() * 3 / 2, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t inLeft = bytes.size();
  size_t outLeft = text.size();
  iconv(converter, &in, &inLeft, &out, &outLeft);
  iconv_close(converter);
  text.resize(text.size() - outLeft);
  return text;
}

std::string printable(std::span<const char> text) {
  std::string safe(text.begin(), std::find(text.begin(), text.end(), '\0'));
  std::replace_if(
      safe.begin(), safe.end(), [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return safe;
}

std::string readSmallFile(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 4096> buffer{};
  const ssize_t length = ::read(file, buffer.data(), buffer.size());
  ::close(file);
  return std::string(trim({buffer.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))}));
}

std::vector<std::string> entriesOf(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace braid
