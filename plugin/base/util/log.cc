#include "plugin/base/util/log.h"

#include <algorithm>
#include <atomic>

namespace braid::log {
namespace {

std::atomic<Sink> currentSink{nullptr};

void write(Level level, std::string text, const char* file, int line) {
  // A file name or a variable's value must not steer the terminal.
  std::ranges::replace_if(
      text, [](unsigned char byte) { return (byte < ' ' && byte != '\n') || byte == 0x7f; }, '?');
  if (const Sink sink = currentSink.load()) sink(level, file, line, text.c_str());
}

}  // namespace

void setSink(Sink sink) { currentSink.store(sink); }

void alert(const std::string& text, const char* file, int line) { write(Level::kAlert, text, file, line); }
void warn(const std::string& text, const char* file, int line) { write(Level::kWarning, text, file, line); }
void startUp(const std::string& text, const char* file, int line) {
  write(Level::kStartUp, text, file, line);
}
void detail(const std::string& text, const char* file, int line) { write(Level::kDetail, text, file, line); }

}  // namespace braid::log
