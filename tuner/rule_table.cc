#include "tuner/rule_table.h"

#include <algorithm>

#include "plugin/base/util/text.h"
#include "tuner/user_text.h"

namespace braid::tuner {
namespace {

constexpr auto kRequiredColumns = static_cast<size_t>(Column::kPipeOps);
constexpr size_t kMaxCells = 64;

// Other names that headers use.
constexpr std::pair<std::string_view, Column> kColumnAliases[] = {
    {"colltype", Column::kCollective}, {"collective", Column::kCollective}, {"algo", Column::kAlgorithm},
    {"proto", Column::kProtocol},      {"nchannels", Column::kChannels},    {"nodes", Column::kNodes},
    {"ranks", Column::kRanks},         {"pipeops", Column::kPipeOps},
};

std::string_view withoutComment(std::string_view line) {
  const size_t hash = line.find('#');
  // A spreadsheet's error in an optional column must not pass as a comment.
  for (const char* error : {"#REF!", "#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!"}) {
    if (hash != std::string_view::npos && line.substr(hash).starts_with(error)) return line;
  }
  return line.substr(0, hash);
}

// The one that the line has most of. Tabs may also be mere padding.
char separatorOf(std::string_view line) {
  const auto commas = std::ranges::count(line, ',');
  const auto semicolons = std::ranges::count(line, ';');
  constexpr auto kFewest = static_cast<ptrdiff_t>(kRequiredColumns) - 1;
  if (semicolons >= kFewest || semicolons > commas) return ';';
  if (commas < kFewest && std::ranges::count(line, '\t') > commas) return '\t';
  return ',';
}

// Trimmed, unquoted, and without the empty cells at the end.
std::vector<std::string> cellsOf(std::string_view line) {
  const char separator = separatorOf(line);
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter != separator || quoted) {
      cells.back() += letter;
    } else if (cells.size() <= kMaxCells) {
      cells.emplace_back();
    }
  }
  for (std::string& cell : cells) cell = std::string(trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

size_t columnNamed(const std::string& cell) {
  const std::string word = plainWord(cell);
  for (const auto& [alias, column] : kColumnAliases) {
    if (word == alias) return static_cast<size_t>(column);
  }
  return std::ranges::find(kColumnNames, word, plainWord) - kColumnNames.begin();
}

// Where a header keeps the usual order, a column under a name of its own is the usual one, unless a note.
void fillInUsualOrder(const std::vector<std::string>& cells, std::vector<size_t>& columns) {
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i] != i && columns[i] != kColumns) return;
  }
  columns.resize(std::max(columns.size(), kColumns), kColumns);
  for (size_t i = 0; i < kColumns; ++i) {
    const std::string word = i < cells.size() ? plainWord(cells[i]) : "";
    if (word.starts_with("note") || word.starts_with("comment")) return columns.resize(cells.size());
    columns[i] = i;
  }
}

bool hasNumber(const std::vector<std::string>& cells) {
  return std::ranges::any_of(cells, [](const std::string& cell) { return parseInteger(cell).has_value(); });
}

}  // namespace

Result<bool> RuleTable::readHeader(const std::vector<std::string>& cells) {
  if (hasNumber(cells)) return false;
  std::vector<size_t> columns(cells.size());
  std::ranges::transform(cells, columns.begin(), columnNamed);
  if (std::ranges::count_if(columns, [](size_t column) { return column < kColumns; }) < 2) return false;
  fillInUsualOrder(cells, columns);

  const std::vector<std::string> names(kColumnNames.begin(), kColumnNames.end());
  for (size_t column = 0; column < kColumns; ++column) {
    const auto count = std::ranges::count(columns, column);
    if (count > 1) return Status(Blame::kUsage, "the header has " + names[column] + " twice");
    if (count == 1) continue;
    // A misspelt column must not pass as a note: its rules would apply more widely than they say.
    for (size_t i = 0; i < cells.size(); ++i) {
      const bool isNear = nearestWord(cells[i].substr(0, kMaxCells), {names[column]}).has_value();
      if (columns[i] == kColumns && isNear) return unknownWord("column", cells[i], {names[column]});
    }
    if (column >= kRequiredColumns) continue;
    return Status(Blame::kUsage,
                  "the header lacks " + names[column] + "; the columns are " + join(names, ","));
  }
  columns_ = std::move(columns);
  return true;
}

Result<std::optional<RuleCells>> RuleTable::read(std::string_view line) {
  const std::optional<RuleCells> nothing;
  std::vector<std::string> cells = cellsOf(withoutComment(line));
  // Excel's hint at the separator.
  if (cells.empty() || lowerCase(cells[0]).starts_with("sep=")) return nothing;
  auto isHeader = readHeader(cells);
  BRAID_TRY(isHeader.status());
  if (*isHeader) return nothing;

  if (cells.size() < kRequiredColumns || cells.size() > columns_.size()) {
    return Status(Blame::kUsage,
                  format("%s needs %zu to %zu cells and has %zu; a rule looks like "
                         "allreduce,0,65536,tree,ll,-1,-1,-1 and a comment starts with #",
                         shown(trim(line)).c_str(), kRequiredColumns, columns_.size(), cells.size()));
  }
  RuleCells row;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (columns_[i] < kColumns) row[columns_[i]] = std::move(cells[i]);
  }
  for (size_t column = 0; column < kRequiredColumns; ++column) {
    if (!row[column].empty()) continue;
    const bool takesAny = column >= static_cast<size_t>(Column::kChannels);
    return Status(Blame::kUsage, format("%s is empty%s", kColumnNames[column],
                                        takesAny ? "; write -1 to leave it open" : ""));
  }
  return std::optional(std::move(row));
}

}  // namespace braid::tuner
