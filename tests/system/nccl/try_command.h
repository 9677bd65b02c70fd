// Drives the built `braid try`.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {

inline std::vector<std::string> wordsOf(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

// `options` is split at spaces; `paths` follow as they are.
inline std::vector<std::string> tryArguments(const std::string& options,
                                             const std::vector<std::string>& paths = {}) {
  std::vector<std::string> arguments = wordsOf("try " + options);
  arguments.insert(arguments.begin(), testSetting("BRAID_TEST_COMMAND"));
  arguments.insert(arguments.end(), paths.begin(), paths.end());
  return arguments;
}

inline CommandResult braidTry(const std::string& options, const Environment& environment = {},
                              const std::vector<std::string>& paths = {}) {
  return runCommand(tryArguments(options, paths), environment, std::chrono::seconds(180));
}

// Over wrapper_plugin.cc, in one of its modes.
inline CommandResult braidTryWrapped(const std::string& mode, const std::string& options,
                                     std::vector<std::string> paths = {}) {
  paths.insert(paths.end(), {"--plugin", testSetting("BRAID_TEST_WRAPPER")});
  return braidTry(options, {{"BRAID_TEST_WRAP", mode}}, paths);
}

// The lines that a parser of nccl-tests' output takes for rows, split into columns.
inline std::vector<std::vector<std::string>> rowsOf(const std::string& output) {
  std::istringstream stream(output);
  std::vector<std::vector<std::string>> rows;
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with('#')) rows.push_back(wordsOf(line));
  }
  return rows;
}

inline std::string contentsOf(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

// From one element to 4.7 MB, which wraps NCCL's ring of slots. No size but the first is a round number.
inline constexpr const char* kOddSizes = " -b 4 -e 5M -f 33 -n 1 -w 0";

inline void requireRightOverBraid(const CommandResult& result, const std::string& transport = "socket") {
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, Mentions("ranks used the network Braid"));
  CHECK_THAT(result.out, Mentions("# Braid carried ") && Mentions(" messages over " + transport + "\n"));
  CHECK(result.out.find("# Braid carried ") == result.out.rfind("# Braid carried "));
  const auto rows = rowsOf(result.out);
  REQUIRE_FALSE(rows.empty());
  for (const auto& row : rows) {
    REQUIRE(row.size() == 13);
    CHECK(row[8] == "0");
    CHECK((row[12] == "0" || row[12] == "N/A"));
  }
}

inline std::string playedFor(const std::string& collective, const CommandResult& result) {
  const std::string label = "# Played for " + collective + ": ";
  const size_t found = result.out.find(label);
  REQUIRE(found != std::string::npos);
  const size_t start = found + label.size();
  return result.out.substr(start, result.out.find('\n', start) - start);
}

}  // namespace braid::test
