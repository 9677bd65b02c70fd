#include "tools/common/whole_file.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <system_error>

#include "tools/common/byte_size.h"

namespace braid::tools {

std::string readWholeFile(const std::string& path, size_t maxBytes) {
  const auto release = [](FILE* file) { file == stdin || std::fclose(file); };
  const std::unique_ptr<FILE, decltype(release)> file(path == "-" ? stdin : std::fopen(path.c_str(), "rbe"));
  const auto unreadable = [&] {
    return std::system_error(errno, std::generic_category(), "cannot read " + path);
  };
  const auto tooLarge = [&] {
    return std::length_error(
        fmt::format("{} is larger than the limit of {}", path, formatByteSize(maxBytes)));
  };
  struct stat facts {};
  if (!file || fstat(fileno(file.get()), &facts) != 0) throw unreadable();
  if (static_cast<size_t>(facts.st_size) > maxBytes) throw tooLarge();

  std::string text;
  text.reserve(facts.st_size);
  char block[1 << 16];
  while (const size_t got = std::fread(block, 1, sizeof block, file.get())) {
    if (text.size() + got > maxBytes) throw tooLarge();
    text.append(block, got);
  }
  if (std::ferror(file.get())) throw unreadable();
  return text;
}

void replaceFile(const std::string& path, std::string_view contents) {
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  FILE* file = std::fopen(draft.c_str(), "wbxe");
  if (file) {
    const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
    if (std::fclose(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return;
  }
  const int error = errno;
  if (file) std::remove(draft.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

}  // namespace braid::tools
