#include "tuner/rules.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <map>

#include "plugin/base/util/text.h"
#include "tuner/rule_table.h"
#include "tuner/user_text.h"

namespace braid::tuner {
namespace {

constexpr size_t kMaxLinesNamed = 8;

// Tables for other libraries have these, which NCCL runs as sends and receives.
constexpr const char* kUntunedOperations[] = {"alltoall", "alltoallv", "gather", "scatter",
                                              "sendrecv", "send",      "recv"};

template <size_t kCount>
std::vector<std::string> ruleWords(const std::array<const char*, kCount>& names) {
  std::vector<std::string> words(kCount);
  std::ranges::transform(names, words.begin(), lowerCase);
  return words;
}

constexpr const char* kAnyWord = "any";

// A line of the file, which may yet be skipped.
struct Draft {
  Rule rule;
  std::string untuned;  // the operation, if it is none of the five
  int regBuff = Rule::kAny;
};

class RuleReader {
 public:
  RuleReader() {
    operations_.insert(operations_.end(), std::begin(kUntunedOperations), std::end(kUntunedOperations));
  }

  Result<Draft> read(const RuleCells& cells) const {
    const auto cell = [&](Column column) -> const std::string& { return cells[static_cast<size_t>(column)]; };
    Draft draft;
    Rule& rule = draft.rule;
    auto operation = findWord("collective", cell(Column::kCollective), operations_);
    if (!operation.ok())
      return unknownWord("collective", cell(Column::kCollective), ruleWords(kCollectiveNames));
    if (*operation < kCollectives) {
      rule.collective = static_cast<Collective>(*operation);
    } else {
      draft.untuned = operations_[*operation];
    }
    BRAID_TRY(readNumber(cells, Column::kMinBytes, rule.minBytes));
    BRAID_TRY(readNumber(cells, Column::kMaxBytes, rule.maxBytes));
    rule.anyAlgorithm = lowerCase(cell(Column::kAlgorithm)) == kAnyWord;
    rule.anyProtocol = lowerCase(cell(Column::kProtocol)) == kAnyWord;
    // Ring and Simple go with everything.
    auto algorithm =
        findWord("algorithm", rule.anyAlgorithm ? "ring" : cell(Column::kAlgorithm), algorithms_);
    BRAID_TRY(algorithm.status());
    auto protocol = findWord("protocol", rule.anyProtocol ? "simple" : cell(Column::kProtocol), protocols_);
    BRAID_TRY(protocol.status());
    rule.choice = {static_cast<Algorithm>(*algorithm), static_cast<Protocol>(*protocol)};
    BRAID_TRY(readNumber(cells, Column::kChannels, rule.choice.channels));
    rule.choice.channels = std::max(rule.choice.channels, 0);
    BRAID_TRY(readNumber(cells, Column::kNodes, rule.nodes));
    BRAID_TRY(readNumber(cells, Column::kRanks, rule.ranks));
    BRAID_TRY(readNumber(cells, Column::kPipeOps, rule.pipeOps));
    BRAID_TRY(readNumber(cells, Column::kRegBuff, draft.regBuff));
    return draft;
  }

 private:
  // An empty cell and -1 both give all ones: Rule::kAny, or the largest size.
  template <class Number>
  static Status readNumber(const RuleCells& cells, Column column, Number& number) {
    const std::string& cell = cells[static_cast<size_t>(column)];
    std::string_view digits = cell;
    // Spreadsheets and pandas add these. Three zeros could be a thousand.
    for (const std::string_view decimals : {".0", ".00"}) {
      if (digits.size() > decimals.size() && digits.ends_with(decimals))
        digits.remove_suffix(decimals.size());
    }
    const bool takesAny = column != Column::kMinBytes;
    if (takesAny && (digits.empty() || digits == "-1")) {
      number = static_cast<Number>(-1);
      return {};
    }
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error == std::errc() && end == digits.data() + digits.size() && !digits.starts_with('-')) return {};
    const bool isRounded = lowerCase(cell).find("e+") != std::string::npos;
    return {Blame::kUsage,
            format("%s is %s%s; write %s in digits alone%s", kColumnNames[static_cast<size_t>(column)],
                   shown(cell).c_str(),
                   error == std::errc::result_out_of_range ? ", which is too large"
                   : isRounded                             ? ", which a spreadsheet may have rounded"
                                                           : "",
                   std::is_signed_v<Number> ? "a whole number" : "the bytes", takesAny ? ", or -1" : "")};
  }

  std::vector<std::string> operations_ = ruleWords(kCollectiveNames);
  std::vector<std::string> algorithms_ = ruleWords(kAlgorithmNames);
  std::vector<std::string> protocols_ = ruleWords(kProtocolNames);
};

// Empty for a rule that stands.
std::string reasonToSkip(const Draft& draft) {
  const Rule& rule = draft.rule;
  const Algorithm algorithm = rule.choice.algorithm;
  if (!draft.untuned.empty()) return "NCCL asks no tuner about " + draft.untuned;
  if (rule.anyAlgorithm && rule.anyProtocol) return "it fixes neither algorithm nor protocol";
  if (!implements(algorithm, rule.collective)) {
    return format("NCCL has no %s for %s", nameOf(algorithm), nameOf(rule.collective));
  }
  if (!implements(algorithm, rule.choice.protocol)) return format("%s runs only Simple", nameOf(algorithm));
  if (rule.minBytes > rule.maxBytes) return "min_bytes is above max_bytes";
  if (rule.nodes == 0 || rule.ranks == 0 || rule.pipeOps == 0) {
    return "nNodes, nRanks and numPipeOps are never 0; -1 matches any";
  }
  if (rule.ranks != Rule::kAny && rule.nodes > rule.ranks) return "nNodes is above nRanks";
  if (draft.regBuff != Rule::kAny) return "regBuff can differ between ranks, which would hang; write -1";
  return {};
}

// Gathers the lines that one remark applies to.
class Remarks {
 public:
  void add(const std::string& remark, int line) { lines_[remark].push_back(line); }

  // In the order of their first lines.
  std::vector<std::string> warnings(const std::string& file) const {
    std::map<int, std::string> byLine;
    for (const auto& [remark, lines] : lines_) {
      std::string text = format("%s:%d: %s", file.c_str(), lines[0], remark.c_str());
      const size_t named = std::min(lines.size(), kMaxLinesNamed);
      if (named > 1) text += named > 2 ? " (also lines" : " (also line";
      for (size_t i = 1; i < named; ++i) text += format("%s %d", i > 1 ? "," : "", lines[i]);
      if (lines.size() > named) text += format(" and %zu more", lines.size() - named);
      byLine[lines[0]] = named > 1 ? text + ")" : text;
    }
    std::vector<std::string> texts;
    texts.reserve(byLine.size());
    for (auto& [line, text] : byLine) texts.push_back(std::move(text));
    return texts;
  }

 private:
  std::map<std::string, std::vector<int>> lines_;
};

}  // namespace

Result<RuleFile> parseRules(std::string_view text, const std::string& file) {
  auto lines = linesOf(text, file);
  BRAID_TRY(lines.status());
  RuleFile parsed;
  RuleTable table;
  const RuleReader reader;
  Remarks remarks;
  for (size_t i = 0; i < lines->size(); ++i) {
    auto cells = table.read((*lines)[i]);
    BRAID_TRY(atLine(cells.status(), file, i + 1));
    const std::optional<RuleCells>& row = *cells;
    if (!row) continue;
    if (parsed.rules.size() + parsed.skipped == kMaxRules) {
      return atLine({Blame::kUsage, format("a file holds at most %zu rules", kMaxRules)}, file, i + 1);
    }
    auto draft = reader.read(*row);
    BRAID_TRY(atLine(draft.status(), file, i + 1));
    Rule& rule = draft->rule;
    rule.line = static_cast<int>(i + 1);
    if (const std::string reason = reasonToSkip(*draft); !reason.empty()) {
      remarks.add("rule skipped: " + reason, rule.line);
      ++parsed.skipped;
      continue;
    }
    if (rule.choice.channels != 0 && !takesChannels(rule.choice.algorithm)) {
      remarks.add("channels ignored: only Ring and Tree take them", rule.line);
      rule.choice.channels = 0;
    }
    parsed.rules.push_back(rule);
  }
  parsed.warnings = remarks.warnings(file);
  if (parsed.rules.empty() && parsed.skipped == 0) parsed.warnings.push_back(file + " has no rules");
  return parsed;
}

Result<RuleFile> loadRules(const std::string& path) {
  auto text = readUserFile(path);
  BRAID_TRY(text.status());
  return parseRules(*text, path);
}

std::string ruleHeader() { return join({kColumnNames.begin(), kColumnNames.end()}, ","); }

std::string ruleText(const Rule& rule) {
  return lowerCase(
      format("%s,%" PRIu64 ",%" PRIu64 ",%s,%s,%d,%d,%d,%d,-1", nameOf(rule.collective), rule.minBytes,
             rule.maxBytes, rule.anyAlgorithm ? kAnyWord : nameOf(rule.choice.algorithm),
             rule.anyProtocol ? kAnyWord : nameOf(rule.choice.protocol),
             rule.choice.channels > 0 ? rule.choice.channels : -1, rule.nodes, rule.ranks, rule.pipeOps));
}

std::string canonicalRules(std::span<const Rule> rules) {
  std::vector<Rule> sorted(rules.begin(), rules.end());
  // Order matters only among the rules of one collective.
  std::ranges::stable_sort(sorted, {}, &Rule::collective);
  std::string text;
  for (const Rule& rule : sorted) text.append(ruleText(rule)).append("\n");
  return text;
}

}  // namespace braid::tuner
