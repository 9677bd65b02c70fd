#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "plugin/base/util/text.h"
#include "tools/results/failures.h"
#include "tools/results/lines.h"
#include "tools/results/log.h"
#include "tools/results/row_builder.h"

namespace braid::results {
namespace {

// What a test prints, in order. Going back to an earlier part starts a new table.
enum class Part { kName, kSettings, kDevices, kHeader, kRows, kFooter };

class Parser {
 public:
  void read(size_t number, std::string_view line) {
    number_ = number;
    noteFailure(line);
    table_.wrong |= reportsWrongResults(line);
    line = withoutNcclMessage(line);
    if (line.empty()) return;
    if (const auto builder = RowBuilder::start(line, columns_)) {
      enter(Part::kRows);
      pending_ = builder;
      pendingLine_ = number;
    } else if (line.front() == '#' || line.starts_with("Out of bounds")) {
      readComment(trim(line.substr(line.front() == '#')));
    } else if (pending_) {
      pending_->add(line);
    }
    if (pending_ && pending_->whole()) closeRow();
  }

  Log finish() {
    closeRow();
    closeTable();
    if (unsaid_ > 0) log_.warnings.push_back(fmt::format("and {} more warnings", unsaid_));
    return std::move(log_);
  }

 private:
  static constexpr size_t kMaxWarnings = 10;
  static constexpr size_t kLongestText = 256;

  // A rank may fail after another has printed the footer, so a failure counts against the table last begun,
  // or else the first.
  void noteFailure(std::string_view line) {
    // NCCL's warnings come before the test's own verdict, but do not all end a run.
    if (const auto warning = after(line, " NCCL WARN ")) lastWarning_ = warning->substr(0, kLongestText);
    const bool byTheTest = reportsFailedTest(line);
    if (!byTheTest && !(table_.ended && reportsFailedRank(line))) return;
    std::string failure(line.substr(0, kLongestText));
    if (!lastWarning_.empty()) failure += ", after NCCL warned: " + lastWarning_;
    if (byTheTest && log_.firstFailure.empty()) log_.firstFailure = failure;
    if (table_.failure.empty()) table_.failure = std::move(failure);
  }

  // Reads "HOST:PID:TID [GPU] NCCL INFO ...", and gives what stood before it.
  std::string_view withoutNcclMessage(std::string_view line) {
    constexpr std::string_view kMark = "NCCL INFO ";
    const size_t mark = line.find(kMark);
    if (mark == std::string_view::npos) return line;
    std::string_view before = line.substr(0, mark), host;
    before = before.substr(0, before.rfind(" ["));
    const size_t word = before.rfind(' ') + 1;
    if (const size_t colon = before.find(':', word); colon != std::string_view::npos) {
      host = before.substr(word, colon - word);
      // After a piece of a row, the name follows the last cell without a space.
      if (word > 0) host = knownHostEnding(host);
      before = before.substr(0, colon - host.size());
      if (!host.empty() && host.size() <= kLongestText && !hosts_.contains(host)) hosts_.emplace(host);
    }
    log_.evidence.read(line.substr(mark + kMark.size()), host);
    return trim(before);
  }

  std::string_view knownHostEnding(std::string_view word) const {
    word.remove_prefix(word.size() - std::min(word.size(), kLongestText));
    while (!word.empty() && !hosts_.contains(word)) word.remove_prefix(1);
    return word;
  }

  void readComment(std::string_view comment) {
    if (const auto program = after(comment, "Collective test starting:")) {
      enter(Part::kName);
      std::string_view name = firstWord(*program).substr(0, kLongestText);
      name.remove_prefix(name.rfind('/') + 1);
      table_.collective = name.substr(0, name.find("_perf"));
    } else if (const auto copy = after(comment, "Writing JSON output to ")) {
      log_.jsonCopies.emplace_back(copy->substr(copy->rfind('/') + 1));
    } else if (comment.starts_with("nThread ")) {
      enter(Part::kSettings);
    } else if (comment.starts_with("Using devices")) {
      enter(Part::kDevices);
    } else if (comment.starts_with("Rank ")) {
      readRank(comment);
    } else if (const auto columns = Columns::ofHeader(comment)) {
      enter(Part::kHeader);
      columns_ = *columns;
    } else if (after(comment, "Out of bounds values")) {
      enter(Part::kFooter);
      table_.ended = true;
    } else {
      log_.evidence.read(comment, "");
    }
  }

  // "Rank 0 [Group 0] Pid 1 on HOST device ..."
  void readRank(std::string_view comment) {
    const auto host = after(comment, " on ");
    if (!host) return;
    if (part_ > Part::kDevices) enter(Part::kDevices);
    hosts_.emplace(firstWord(*host));
    if (const auto group = after(comment, " Group "); group && firstWord(*group) != "0") return;
    hostOfRank_.emplace(firstWord(comment.substr(std::string_view("Rank").size())), firstWord(*host));
    table_.emulated |= comment.ends_with("CPU stand-in");
  }

  void enter(Part part) {
    constexpr size_t kMaxParts = 1'000'000;
    if (++parts_ > kMaxParts)
      throw std::length_error("has more than the limit of a million rows and headings");
    closeRow();
    if (part_ > part || (part_ == part && part < Part::kRows)) closeTable();
    if (!part_) tableLine_ = number_;
    part_ = part;
  }

  void closeRow() {
    if (!pending_) return;
    if (const std::optional<Row> row = pending_->row()) {
      if (!pending_->whole()) warn(pendingLine_, "the row has only one time, which is taken as out of place");
      table_.wrong |= row->outOfPlace.wrong > 0 || (row->inPlace && row->inPlace->wrong > 0);
      table_.rows.push_back(*row);
    } else {
      warn(pendingLine_, "the row is left out, because it is cut short or not all numbers such as 1234.5");
      table_.damaged = true;
    }
    pending_.reset();
  }

  void closeTable() {
    if (!part_) return;
    std::set<std::string_view> nodes;
    for (const auto& [rank, host] : hostOfRank_) nodes.insert(host);
    table_.ranks = static_cast<int>(hostOfRank_.size());
    table_.nodes = static_cast<int>(nodes.size());
    if (table_.wrong) warn(tableLine_, "the run that starts here got wrong results");
    if (!table_.ended) {
      warn(tableLine_, "the run that starts here has no end: it failed, or the log is cut short");
    }
    if (table_.status() == "failed") warn(tableLine_, "the run that starts here failed: " + table_.failure);
    log_.tables.push_back(std::exchange(table_, {}));
    hostOfRank_.clear();
    lastWarning_.clear();
    part_.reset();
  }

  void warn(size_t line, std::string_view text) {
    if (log_.warnings.size() < kMaxWarnings) {
      log_.warnings.push_back(fmt::format("line {}: {}", line, text));
    } else {
      ++unsaid_;
    }
  }

  Log log_;
  size_t number_ = 0;
  size_t parts_ = 0;
  size_t unsaid_ = 0;
  std::string lastWarning_;
  std::set<std::string, std::less<>> hosts_;
  Columns columns_;

  Table table_;
  size_t tableLine_ = 0;
  std::optional<Part> part_;
  std::map<std::string, std::string> hostOfRank_;

  std::optional<RowBuilder> pending_;
  size_t pendingLine_ = 0;
};

}  // namespace

Log parseLog(std::string_view text) {
  Parser parser;
  forEachLine(text, [&](size_t number, std::string_view line) { parser.read(number, line); });
  return parser.finish();
}

}  // namespace braid::results
