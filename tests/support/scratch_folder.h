#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace braid::test {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "braid-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  // Also makes the folders that lead to it.
  void write(const std::string& file, const std::string& line) const {
    std::filesystem::create_directories((path_ / file).parent_path());
    std::ofstream(path_ / file) << line << '\n';
  }

 private:
  std::filesystem::path path_;
};

}  // namespace braid::test
