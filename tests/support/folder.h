#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace braid::test {

// A temporary folder, for made-up /proc and /sys trees.
class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "braid-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(path_ + file).parent_path());
    std::ofstream(path_ + file) << text << '\n';
  }

 private:
  std::string path_;
};

}  // namespace braid::test
