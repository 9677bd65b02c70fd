// Reads what the recorder has written.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

namespace braid::test {

inline std::string fileEndingIn(const std::filesystem::path& folder, const std::string& ending) {
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    if (entry.path().string().ends_with(ending)) return entry.path();
  }
  return {};
}

inline std::string textEndingIn(const std::filesystem::path& folder, const std::string& ending) {
  std::ostringstream text;
  text << std::ifstream(fileEndingIn(folder, ending)).rdbuf();
  return text.str();
}

inline bool has(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

// Of the first series with this name and label; -1 if there is none.
inline double figureIn(const std::string& metrics, const std::string& name, const std::string& label = "") {
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("braid_" + name + "{") && has(line, label))
      return std::stod(line.substr(line.rfind(' ')));
  }
  return -1;
}

}  // namespace braid::test
