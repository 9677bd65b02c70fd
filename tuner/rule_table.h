// The CSV layer of a rule file: separators, quotes, comments and headers.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/base/util/status.h"

namespace braid::tuner {

enum class Column {
  kCollective,
  kMinBytes,
  kMaxBytes,
  kAlgorithm,
  kProtocol,
  kChannels,
  kNodes,
  kRanks,
  kPipeOps,  // from here on they are optional
  kRegBuff,
};

constexpr size_t kColumns = 10;
constexpr std::array<const char*, kColumns> kColumnNames = {
    "collective_type", "min_bytes", "max_bytes", "algorithm",  "protocol",
    "channels",        "nNodes",    "nRanks",    "numPipeOps", "regBuff"};

// A rule's cells by column. Only the optional ones can be empty.
using RuleCells = std::array<std::string, kColumns>;

class RuleTable {
 public:
  // Takes the file's lines in turn. Comments, blank rows and headers give nothing.
  Result<std::optional<RuleCells>> read(std::string_view line);

 private:
  Result<bool> readHeader(const std::vector<std::string>& cells);

  // The column of each cell; kColumns for one that the header adds, such as a note.
  std::vector<size_t> columns_{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
};

}  // namespace braid::tuner
