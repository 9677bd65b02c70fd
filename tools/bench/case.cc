#include "tools/bench/case.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "tools/common/byte_size.h"

namespace braid::bench {
namespace {

constexpr std::string_view kStandardCases[] = {
    "latency-8B",      "latency-4KiB",        "latency-64KiB",        "latency-8B-idle64",  "throughput-64B",
    "throughput-4KiB", "throughput-32KiB-x2", "throughput-128KiB-x8", "throughput-1MiB-x2", "setup-x256",
};

std::string_view takePart(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find('-'));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

Kind parseKind(std::string_view text) {
  for (const Kind kind : {Kind::kLatency, Kind::kThroughput, Kind::kSetUp}) {
    if (text == kindName(kind)) return kind;
  }
  throw std::invalid_argument("the kind must be latency, throughput or setup");
}

// Takes the next part if it starts with `prefix`.
void takeCount(std::string_view& text, std::string_view prefix, int& count) {
  if (!text.starts_with(prefix)) return;
  const std::string_view digits = takePart(text).substr(prefix.size());
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end()) {
    throw std::invalid_argument(fmt::format("'{}' takes a number up to {}", prefix, kMaxConnections));
  }
}

Case parseParts(std::string_view text) {
  Case parsed{.kind = parseKind(takePart(text))};
  if (parsed.kind != Kind::kSetUp) parsed.bytes = tools::parseByteSize(takePart(text));
  takeCount(text, "x", parsed.connections);
  takeCount(text, "idle", parsed.idleConnections);
  if (!text.empty()) throw std::invalid_argument(fmt::format("'{}' is out of place", text));
  parsed.validate();
  return parsed;
}

}  // namespace

std::string_view kindName(Kind kind) {
  switch (kind) {
    case Kind::kLatency:
      return "latency";
    case Kind::kThroughput:
      return "throughput";
    case Kind::kSetUp:
      return "setup";
  }
  return "";
}

std::string Case::name() const {
  std::string text(kindName(kind));
  if (kind != Kind::kSetUp) text += "-" + tools::formatByteSize(bytes);
  if (kind == Kind::kSetUp || connections != 1) text += fmt::format("-x{}", connections);
  if (idleConnections != 0) text += fmt::format("-idle{}", idleConnections);
  std::erase(text, ' ');
  return text;
}

void Case::validate() const {
  if (bytes < 1 || bytes > kMaxMessageBytes) {
    throw std::invalid_argument("the size must be from 1 B to " + tools::formatByteSize(kMaxMessageBytes));
  }
  if (connections < 1 || idleConnections < 0 || idleConnections > kMaxConnections - connections) {
    throw std::invalid_argument(
        fmt::format("there must be from 1 to {} connections, idle ones included", kMaxConnections));
  }
  if (bytes * connections * 2 * kDepth > kMaxBufferBytes) {
    throw std::invalid_argument(fmt::format("a rank's buffers ({} x size x connections) must fit in {}",
                                            2 * kDepth, tools::formatByteSize(kMaxBufferBytes)));
  }
  if (kind == Kind::kSetUp && idleConnections != 0) {
    throw std::invalid_argument("setup takes no idle connections");
  }
}

Case parseCase(std::string_view name) {
  try {
    return parseParts(name);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(
        fmt::format("case '{}': {}. Cases look like latency-8B-idle64, throughput-1MiB-x2 or setup-x256",
                    name, error.what()));
  }
}

std::vector<Case> selectCases(const std::vector<std::string>& names) {
  std::vector<Case> cases;
  const auto add = [&](std::string_view name) {
    const Case chosen = parseCase(name);
    if (std::ranges::find(cases, chosen) == cases.end()) cases.push_back(chosen);
  };
  if (names.empty()) std::ranges::for_each(kStandardCases, add);
  for (const std::string& name : names) {
    bool isKind = false;
    for (const std::string_view standard : kStandardCases) {
      if (standard.substr(0, standard.find('-')) != name) continue;
      add(standard);
      isKind = true;
    }
    if (!isKind) add(name);
  }
  return cases;
}

}  // namespace braid::bench
