// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace braid::fuzz {

// Takes bytes from the front of an input, and zeros once that has run out.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  std::string_view takeBytes(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T take() {
    T value;
    std::memset(static_cast<void*>(&value), 0, sizeof value);
    takeBytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view takeCounted() { return takeBytes(take<uint16_t>()); }

 private:
  std::string_view rest_;
};

template <class T>
std::string encoded(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
inline std::string counted(const std::string& bytes) {
  return encoded(static_cast<uint16_t>(bytes.size())) + bytes;
}

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

inline void requirePrintable(std::string_view text) {
  require(std::ranges::none_of(text, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }),
          "a message has no control characters");
}

using Seeds = std::vector<std::string>;

struct Target {
  // True if the input was taken for good, as every seed must be.
  bool (*run)(std::string_view input);
  Seeds (*seeds)();
};

extern const Target kHandle, kHello, kControl, kCodec, kReceiver, kSender, kCells, kReducer, kRules, kProfile,
    kLog;

}  // namespace braid::fuzz
