#include "tools/results/row_builder.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "plugin/base/util/text.h"
#include "tools/results/lines.h"

namespace braid::results {
namespace {

constexpr size_t kFiguresInPiece = 4;
constexpr size_t kMaxFigures = 64;

bool takeCount(std::string_view& text, uint64_t& count) {
  const std::string_view word = takeWord(text);
  const auto [end, error] = std::from_chars(word.begin(), word.end(), count);
  return error == std::errc() && end == word.end();
}

// Takes the first of `names` that starts the text. Another's output may follow it without a space.
std::string takeName(std::string_view& text, std::initializer_list<std::string_view> names) {
  const std::string word = lowerCase(firstWord(text.substr(0, 16)));
  for (const std::string_view name : names) {
    if (!word.starts_with(name)) continue;
    text.remove_prefix(name.size());
    return std::string(name);
  }
  return {};
}

std::string takeType(std::string_view& text) {
  std::string type = takeName(text, {"int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float",
                                     "double", "bfloat16", "f8e4m3", "f8e5m2", "char", "int"});
  if (!type.empty()) return type;
  // Newer types have a width in their names.
  const std::string_view word = firstWord(text);
  const auto fits = [](char letter) { return isLetter(letter) || isDigit(letter) || letter == '_'; };
  const bool isType = (word.starts_with('f') || word.starts_with("bf")) && word.size() <= 12 &&
                      std::ranges::all_of(word, fits) && std::ranges::any_of(word, isDigit);
  return std::string(isType ? takeWord(text) : "");
}

}  // namespace

std::optional<Columns> Columns::ofHeader(std::string_view line) {
  const std::string first = lowerCase(takeWord(line));
  const std::string second = lowerCase(takeWord(line));
  const bool isFirstRelease = first == "bytes" && second == "n";
  if (!isFirstRelease && (first != "size" || second != "count")) return std::nullopt;

  Columns columns{.hasRoot = false, .countsWrong = false, .microsecondsPerUnit = isFirstRelease ? 1e3 : 1};
  std::vector<size_t> times;
  for (size_t place = 0; !line.empty() && place < kMaxFigures; ++place) {
    const std::string name = lowerCase(takeWord(line));
    if (name == "root") columns.hasRoot = true;
    if (name == "#wrong") columns.countsWrong = true;
    if (name == "time" || name == "cputime") times.push_back(place);
  }
  if (times.empty()) return std::nullopt;
  columns.hasInPlace = times.size() > 1;
  if (columns.hasInPlace) columns.perTiming = std::max(times[1] - times[0], kFiguresInPiece);
  return columns;
}

std::optional<RowBuilder::Figure> RowBuilder::takeFigure(std::string_view& text) {
  if (!text.starts_with(' ')) return std::nullopt;
  const std::string_view rest = text.substr(std::min(text.find_first_not_of(' '), text.size()));
  Figure figure;
  size_t length = 3;
  if (lowerCase(rest.substr(0, length)) != "n/a") {
    double value = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    length = end - rest.begin();
    // "inf" and "nan" also start words.
    const bool startsWord = length < rest.size() && rest[length] != ' ' && !std::isfinite(value);
    if (error != std::errc() || startsWord) return std::nullopt;
    figure = {value, roundingOf(rest.substr(0, length))};
  }
  // Such as a decimal comma, or a timestamp.
  if (length < rest.size() && rest[length] != ' ' && rest[length] != '[' && !isLetter(rest[length])) {
    return std::nullopt;
  }
  text = rest.substr(length);
  return figure;
}

std::vector<RowBuilder::Figure> RowBuilder::takeFigures(std::string_view& text) {
  std::vector<Figure> figures;
  while (figures.size() < kMaxFigures) {
    const std::optional<Figure> figure = takeFigure(text);
    if (!figure) break;
    figures.push_back(*figure);
  }
  return figures;
}

std::optional<RowBuilder> RowBuilder::start(std::string_view line, const Columns& columns) {
  RowBuilder builder;
  Row& labels = builder.labels_;
  if (!takeCount(line, labels.bytes) || !takeCount(line, labels.count)) return std::nullopt;
  labels.type = takeType(line);
  if (labels.type.empty()) return std::nullopt;
  std::string_view rest = trim(line);
  labels.reduction = takeName(rest, {"sum", "prod", "max", "min", "avg", "mulsum", "none"});
  if (!labels.reduction.empty()) line = rest;
  if (labels.reduction == "none") labels.reduction.clear();

  std::vector<Figure>& figures = builder.figures_ = takeFigures(line);
  if (columns.hasRoot.value_or(figures.size() % kFiguresInPiece == 1)) {
    const double root = figures.empty() ? NAN : figures.front().value.value_or(NAN);
    builder.garbled_ = !(root >= -1 && root <= INT32_MAX && root == std::floor(root));
    if (!builder.garbled_) figures.erase(figures.begin());
    if (!builder.garbled_ && root >= 0) labels.root = static_cast<int>(root);
  }
  builder.columns_ = columns;
  // What stops within a piece must not be continued by the next.
  const bool stopsAtNumber = !trim(line).empty() && isDigit(trim(line).front());
  if (!builder.whole() && (figures.size() % kFiguresInPiece != 0 || stopsAtNumber)) builder.garbled_ = true;
  return builder;
}

void RowBuilder::add(std::string_view line) {
  if (garbled_ || line.empty() || !isDigit(line.front())) return;
  const std::string spaced = " " + std::string(line);
  std::string_view rest = spaced;
  const std::vector<Figure> piece = takeFigures(rest);
  if (piece.size() < kFiguresInPiece - 1) return;
  figures_.insert(figures_.end(), piece.begin(), piece.end());
  garbled_ = !whole() && piece.size() % kFiguresInPiece != 0;
}

std::optional<Timing> RowBuilder::timingAt(size_t first) const {
  if (figures_.size() < first + kFiguresInPiece) return std::nullopt;
  const Figure* figure = &figures_[first];
  for (size_t i = 0; i < 3; ++i) {
    const double value = figure[i].value.value_or(-1);
    if (!(value >= 0 && value < 1e15)) return std::nullopt;
  }
  Timing timing{figure[0].value.value_or(0) * columns_.microsecondsPerUnit,
                figure[0].rounding * columns_.microsecondsPerUnit, figure[1].value.value_or(0),
                figure[2].value.value_or(0)};
  const std::optional<double> check = figure[3].value;
  const bool isCount = columns_.countsWrong && (!check || *check == std::floor(*check));
  (isCount ? timing.wrong : timing.largestError) = check;
  return timing;
}

std::optional<Row> RowBuilder::row() const {
  const std::optional<Timing> first = timingAt(0);
  if (!first || garbled_) return std::nullopt;
  Row row = labels_;
  row.outOfPlace = *first;
  if (columns_.hasInPlace) row.inPlace = timingAt(columns_.perTiming);
  if (whole() && columns_.hasInPlace && !row.inPlace) return std::nullopt;
  if (row.inPlace && row.inPlace->microseconds == 0) row.inPlace.reset();  // It was not run.
  return row;
}

}  // namespace braid::results
