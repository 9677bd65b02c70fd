#include "tools/try/rank_log.h"

#include <algorithm>
#include <fstream>
#include <optional>

namespace braid::tools::rig {
namespace {

std::optional<std::string> after(const std::string& line, std::string_view marker) {
  const size_t at = line.find(marker);
  if (at == std::string::npos) return std::nullopt;
  return line.substr(at + marker.size());
}

// NCCL reports these as mere information.
bool explainsUnloadedPlugin(const std::string& message) {
  const auto has = [&](const char* words) { return message.find(words) != std::string::npos; };
  return (has("NET/Plugin") && has("libnccl-net-braid.so: ")) || has("Failed to initialize NET plugin") ||
         (has("network plugin") && has("is unsupported"));
}

std::optional<std::string> problemIn(const std::string& line) {
  if (const auto warning = after(line, "NCCL WARN ")) return "NCCL WARN " + *warning;
  if (auto message = after(line, "NCCL INFO "))
    return explainsUnloadedPlugin(*message) ? message : std::nullopt;
  // The rows of NCCL's table of algorithms are indented, but for the widest.
  const bool continuesMessage = line.empty() || line.starts_with(' ') || line.starts_with("ReduceScatter |");
  const bool isNccls =
      line.starts_with("NCCL version") || after(line, "NCCL TRACE") || after(line, "NCCL CALL");
  if (continuesMessage || isNccls) return std::nullopt;
  return line;
}

}  // namespace

RankLog RankLog::read(const std::filesystem::path& file) {
  RankLog log;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    log.text.append(line).push_back('\n');
    if (const auto network = after(line, "NCCL INFO Using network ")) log.networks.push_back(*network);
    const auto problem = problemIn(line);
    if (problem && std::ranges::find(log.problems, *problem) == log.problems.end()) {
      log.problems.push_back(*problem);
    }
  }
  return log;
}

}  // namespace braid::tools::rig
