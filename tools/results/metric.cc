#include "tools/results/metric.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>

#include "plugin/base/util/text.h"
#include "tools/common/statistics.h"
#include "tools/results/lines.h"

namespace braid::results {
namespace {

// The matcher's stack grows with the line.
constexpr size_t kLongestLine = 4 << 10;
constexpr size_t kLongestPattern = 1 << 10;
constexpr const char* kExample = "such as 'step_time=([0-9.]+)'";

struct Number {
  double value;
  double rounding;
};

std::string withoutColours(std::string_view line) {
  std::string plain;
  for (size_t escape; (escape = line.find("\x1b[")) != std::string_view::npos;) {
    plain += line.substr(0, escape);
    line.remove_prefix(std::min(line.find_first_not_of("0123456789;?", escape + 2), line.size() - 1) + 1);
  }
  return plain += line;
}

// Throws std::invalid_argument. `rest` is what the pattern left of the line right after the group.
Number numberIn(std::string text, const std::string& rest) {
  static const std::regex kGrouped(R"([1-9]\d{0,2}(,\d{3})+(\.\d*)?)"), kExponent(R"([eE][-+]?\d)");
  // A group such as [0-9.]+ takes the 1 of 1,234.5 and the 1.2 of 1.2e+03.
  const bool stopsAtComma =
      text.find('.') == std::string::npos && rest.size() > 1 && rest[0] == ',' && isDigit(rest[1]);
  const bool stopsAtDigit = !rest.empty() && (isDigit(rest[0]) || (rest[0] == '.' && isDigit(rest[1])));
  if (stopsAtComma || stopsAtDigit ||
      std::regex_search(rest, kExponent, std::regex_constants::match_continuous)) {
    throw std::invalid_argument(
        fmt::format("has '{}{}', of which the group of --metric takes only '{}'; widen the group, as in "
                    "([0-9.,e+-]+), or end the pattern with what follows the number",
                    text, firstWord(rest), text));
  }
  text = trim(text);
  if (text.ends_with('.') || text.ends_with(',')) text.pop_back();  // the sentence's
  std::string digits = text;
  if (text.find(',') != std::string::npos && std::regex_match(text, kGrouped)) std::erase(digits, ',');
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) {
    throw std::invalid_argument(fmt::format(
        "has '{}' where --metric wants a number such as 12.5 or 1,234; let its group hold only that", text));
  }
  return {value, roundingOf(digits)};
}

Reading summaryOf(const std::vector<Number>& numbers, size_t matches) {
  std::vector<double> values(numbers.size());
  std::ranges::transform(numbers, values.begin(), &Number::value);
  const double median = tools::median(values);
  // Python prints 5.90 as 5.9, so the finest number shows the precision.
  const double rounding = std::ranges::min(numbers, {}, &Number::rounding).rounding;
  if (median > 0) return {median, rounding, matches};
  return {.matches = matches,
          .whyNone = fmt::format("gives --metric a median of {}; choose a figure above 0", median)};
}

}  // namespace

struct Metric::Compiled {
  std::regex expression;
};

Metric::Metric(const std::string& pattern, size_t skip) : pattern_(pattern), skip_(skip) {
  if (pattern.size() > kLongestPattern)
    throw std::invalid_argument(
        fmt::format("--metric is over {} characters long; shorten it", kLongestPattern));
  try {
    compiled_ = std::make_shared<Compiled>(Compiled{std::regex(pattern)});
  } catch (const std::regex_error& error) {
    throw std::invalid_argument(fmt::format("--metric '{}' is no regular expression ({}); write one {}",
                                            pattern, error.what(), kExample));
  }
  const size_t groups = compiled_->expression.mark_count();
  if (groups == 0) {
    throw std::invalid_argument(
        fmt::format("--metric '{}' has no group; put the number in parentheses, {}", pattern, kExample));
  }
  if (groups > 1) {
    throw std::invalid_argument(fmt::format(
        "--metric '{}' has {} groups; keep one around the number, and write the others as (?:...)", pattern,
        groups));
  }
}

Reading Metric::read(std::string_view output) const {
  const std::string decoded = decodeText(output);
  std::vector<Number> numbers;
  size_t matches = 0, longLines = 0;
  std::string lastWithDigit;
  for (std::string_view text = decoded; !text.empty();) {
    // Progress bars end their lines with a carriage return.
    const size_t end =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    const std::string line = withoutColours(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.size() > kLongestLine) ++longLines;
    if (line.size() > kLongestLine || after(line, " NCCL INFO ")) continue;
    if (std::ranges::any_of(line, isDigit)) lastWithDigit = line;
    for (std::sregex_iterator match(line.begin(), line.end(), compiled_->expression), none; match != none;
         ++match) {
      const std::ssub_match& group = (*match)[1];
      if (!group.matched || ++matches <= skip_) continue;
      try {
        numbers.push_back(numberIn(group, group.second == (*match)[0].second ? match->suffix().str() : ""));
      } catch (const std::invalid_argument& error) {
        return {.matches = matches, .whyNone = error.what()};
      }
    }
  }
  if (!numbers.empty()) return summaryOf(numbers, matches);
  if (matches > 0) {
    return {
        .matches = matches,
        .whyNone = fmt::format("matches --metric {} times, and --skip {} leaves none; lower --skip, or run "
                               "more steps",
                               matches, skip_)};
  }
  constexpr size_t kWidth = 200;
  return {.whyNone = fmt::format(
              "has no match for --metric '{}'{}; fit the pattern to a line that the program prints{}",
              pattern_, longLines > 0 ? " in its lines of up to 4 KiB" : "",
              lastWithDigit.empty() ? "" : ", such as:\n  " + lastWithDigit.substr(0, kWidth))};
}

}  // namespace braid::results
