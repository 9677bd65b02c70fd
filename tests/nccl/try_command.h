// Drives the built `braid try`.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/support/command.h"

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

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "braid-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace braid::test
