#include "tools/results/lines.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "plugin/base/util/text.h"

namespace braid::results {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestLabel = 256;

// Everything of interest is ASCII. NULs are holes in a log, and a byte order mark is where two were joined.
void clean(std::string_view raw, std::string& line) {
  enum { kText, kEscape, kControlSequence, kTitle } state = kText;
  line.clear();
  for (size_t at = 0; at < raw.size(); ++at) {
    const auto byte = static_cast<unsigned char>(raw[at]);
    if (state == kText && byte >= ' ' && byte <= '~') {
      line += raw[at];
    } else if (byte == 0 || byte >= 0xfe) {
      continue;
    } else if (byte == 0x1b) {
      state = kEscape;
    } else if (state == kEscape) {
      if (byte >= '0') state = byte == '[' ? kControlSequence : byte == ']' ? kTitle : kText;
    } else if (state != kText) {
      if (state == kTitle ? byte == '\a' : byte >= '@') state = kText;
    } else if (raw.substr(at).starts_with("\xef\xbb\xbf")) {
      at += 2;
    } else {
      const bool noBreakSpace = byte == 0xa0 || raw.substr(at).starts_with("\xc2\xa0");
      line += byte < 0x80 || noBreakSpace ? ' ' : '?';
    }
  }
}

struct Tag {
  size_t start = kNowhere;
  std::string_view text;
};

// Open MPI's "[1,0]<stdout>:", which comes wherever a read of a rank's output began. Without "[1,0]" it
// follows a timestamp.
Tag findTag(std::string_view line) {
  for (size_t at = line.find("<std"); at != kNowhere; at = line.find("<std", at + 1)) {
    const std::string_view stream = line.substr(at, 9);
    if (stream != "<stdout>:" && stream != "<stderr>:") continue;
    const size_t from = at - std::min(at, kLongestLabel);
    const size_t bracket = at > 0 && line[at - 1] == ']' ? line.substr(from, at - from).rfind('[') : kNowhere;
    size_t start = bracket == kNowhere ? at : from + bracket;
    const std::string_view text = line.substr(start, at + stream.size() - start);
    constexpr size_t kStamp = std::string_view("Thu Jan  1 00:00:00 1970").size();
    if (start >= kStamp && line[start - 8] == ':' && line[start - 11] == ':' &&
        isLetter(line[start - kStamp])) {
      start -= kStamp;
    }
    return {start, text};
  }
  return {};
}

bool isDateOrTime(std::string_view word) {
  const auto separators =
      std::ranges::count_if(word, [](char c) { return c == '-' || c == '/' || c == ':'; });
  return isDigit(word.front()) && separators >= 2 && word.find_first_not_of("0123456789-/:.,+TZ") == kNowhere;
}

// The length of the label that starts the line, or 0.
size_t labelLength(std::string_view line) {
  line = line.substr(0, kLongestLabel);
  if (line.empty() || line.front() == '#') return 0;
  // MPICH, kubectl --prefix, torchrun and Ray.
  if (line.front() == '[' || line.front() == '(') return line.find(line.front() == '[' ? ']' : ')') + 1;
  std::string_view rest = line;
  const std::string_view word = takeWord(rest);
  // srun and pdsh; kubectl and docker.
  if (word.ends_with(':') || isDateOrTime(word)) return word.size();
  // Docker Compose; a container runtime's own files.
  if (rest.starts_with('|') || (word.starts_with("std") && firstWord(rest) == "F")) {
    return line.size() - rest.size() + 1;
  }
  return 0;
}

std::string_view withoutLabels(std::string_view line) {
  constexpr int kMaxLabels = 8;
  line = trim(line);
  for (int label = 0; label < kMaxLabels; ++label) {
    const size_t length = labelLength(line);
    if (length == 0) break;
    line = trim(line.substr(length));
  }
  return line;
}

}  // namespace

double roundingOf(std::string_view number) {
  const size_t mark = std::min(number.find_first_of("eE"), number.size());
  const size_t point = number.find('.');
  const auto decimals = static_cast<double>(point < mark ? mark - point - 1 : 0);
  const auto exponent = mark < number.size() ? parseInteger(number.substr(mark + 1)).value_or(0) : 0;
  return std::pow(10.0, static_cast<double>(exponent) - decimals) / 2;
}

std::string_view takeWord(std::string_view& text) {
  const auto skipSpaces = [&] { text.remove_prefix(std::min(text.find_first_not_of(' '), text.size())); };
  skipSpaces();
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(word.size());
  skipSpaces();
  return word;
}

void forEachLine(std::string_view bytes, const std::function<void(size_t, std::string_view)>& take) {
  const std::string decoded = decodeText(bytes);
  std::string_view text = decoded;
  std::string cleaned, joined;
  const bool hasLineFeeds = text.find('\n') != kNowhere;
  for (size_t number = 1; !text.empty();) {
    const size_t end =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    clean(text.substr(0, end), cleaned);
    const auto give = [&] {
      if (const std::string_view line = withoutLabels(joined); !line.empty()) take(number, line);
      joined.clear();
    };
    std::string_view rest = cleaned, speaker;
    for (Tag tag; (tag = findTag(rest)).start != kNowhere; speaker = tag.text) {
      joined += rest.substr(0, tag.start);
      if (tag.text != speaker) give();
      rest.remove_prefix(tag.text.end() - rest.begin());
    }
    joined += rest;
    give();
    if (end == text.size()) break;
    if (text[end] == '\n' || !hasLineFeeds) ++number;
    text.remove_prefix(end + 1);
  }
}

}  // namespace braid::results
