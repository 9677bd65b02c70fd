#include "tools/common/plugin_log.h"

#include <charconv>

namespace braid::tools {
namespace {

constexpr std::string_view kPrefix = "NET/Braid : ";

// Moves what precedes `separator` from `text` to `field`.
bool take(std::string_view& text, std::string_view separator, std::string_view& field) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return false;
  field = text.substr(0, at);
  text.remove_prefix(at + separator.size());
  return true;
}

bool take(std::string_view& text, std::string_view separator, uint64_t& number) {
  std::string_view digits;
  if (!take(text, separator, digits)) return false;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && end == digits.end();
}

bool skip(std::string_view& text, std::string_view word) {
  std::string_view before;
  return take(text, word, before) && before.empty();
}

bool readStartUp(std::string_view line, PluginLog& log) {
  std::string_view version, transport;
  if (!skip(line, "version ") || !take(line, ", transport ", version) || !take(line, ", NICs ", transport)) {
    return false;
  }
  log.version = version;
  log.transport = transport;
  log.nics = line;
  return true;
}

bool readSent(std::string_view line, PluginLog& log) {
  Traffic traffic;
  std::string_view transport;
  if (!skip(line, "sent ") || !take(line, " messages, ", traffic.messages) ||
      !take(line, " bytes over ", traffic.bytes) || !take(line, " to ", transport)) {
    return false;
  }
  Traffic& total = log.sent[std::string(transport)];
  total.messages += traffic.messages;
  total.bytes += traffic.bytes;
  return true;
}

bool readCollNet(std::string_view line, PluginLog& log) {
  Traffic traffic;
  if (!skip(line, "CollNet did ") || !take(line, " operations, ", traffic.messages) ||
      !take(line, " bytes, ", traffic.bytes)) {
    return false;
  }
  Traffic& total = log.collNet[std::string(line)];
  total.messages += traffic.messages;
  total.bytes += traffic.bytes;
  return true;
}

void readSteering(std::string_view text, PluginLog& log) {
  for (const std::string_view start : {"Braid : tuner ", "NCCL_ALGO set by", "NCCL_PROTO set by",
                                       "NCCL_MIN_NCHANNELS set by", "NCCL_MAX_NCHANNELS set by"}) {
    const size_t at = text.find(start);
    if (at != std::string_view::npos) log.steering.emplace(text.substr(at, text.find('\n', at) - at));
  }
}

}  // namespace

void PluginLog::read(std::string_view text) {
  readSteering(text, *this);
  std::string_view foreign;
  while (take(text, kPrefix, foreign)) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!readStartUp(line, *this) && !readSent(line, *this) && !readCollNet(line, *this))
      otherLines.emplace_back(line);
    text.remove_prefix(line.size());
  }
}

uint64_t PluginLog::sentBytes() const {
  uint64_t bytes = 0;
  for (const auto& [name, traffic] : sent) bytes += traffic.bytes;
  return bytes;
}

}  // namespace braid::tools
