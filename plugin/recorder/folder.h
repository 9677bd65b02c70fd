#pragma once

#include <string>

#include "plugin/base/util/status.h"
#include "plugin/recorder/formats.h"

namespace braid::recorder {

// Where this process's files go. Trouble there costs one warning, and the next file is tried all the same.
class Folder {
 public:
  // An empty `path` means a private folder among the temporary files.
  Folder(std::string path, const Self& self);

  bool wasChosen() const { return chosen_; }
  // Replaces the file with this ending in one step. Gives its path, or nothing.
  std::string write(const char* ending, const std::string& text);
  void remove(const char* ending) const;

 private:
  Status prepare() const;
  void removeOldFiles() const;

  bool chosen_;
  std::string path_;
  std::string hostPrefix_;
  std::string stem_;
  bool tidied_ = false;
  bool warned_ = false;
};

}  // namespace braid::recorder
