#include "tools/results/evidence.h"

#include "plugin/base/util/text.h"
#include "tools/results/lines.h"

namespace braid::results {
namespace {

std::string_view fieldAfter(std::string_view text, std::string_view marker) {
  const std::string_view rest = after(text, marker).value_or("");
  return rest.substr(0, rest.find_first_of(",;"));
}

}  // namespace

void Evidence::read(std::string_view message, std::string_view host) {
  if (message.starts_with("Using network ")) {
    add(kNetwork, fieldAfter(message, "Using network "), host);
  } else if (const auto value = after(message, " set by environment to ")) {
    std::string_view text = trim(*value);
    if (text.ends_with('.')) text.remove_suffix(1);  // NCCL puts one after numbers.
    if (message.starts_with("NCCL_")) add(firstWord(message), text, host);
  } else if (const auto line = after(message, "Braid : ")) {
    if (line->starts_with("version ")) add(kTransport, fieldAfter(*line, ", transport "), host);
    if (const auto wire = after(*line, ", compressed to "); wire && line->starts_with("sent ")) {
      compressed_.payloadBytes +=
          static_cast<double>(parseInteger(firstWord(fieldAfter(*line, " messages, "))).value_or(0));
      compressed_.wireBytes += static_cast<double>(parseInteger(firstWord(*wire)).value_or(0));
    }
    if (line->starts_with("tuner ") && after(*line, ", digest ")) {
      add(kTuner, fieldAfter(*line, "tuner "), host);
      add(kProfile, fieldAfter(*line, ", profile "), host);
      add(kDigest, firstWord(fieldAfter(*line, ", digest ")), host);
    }
  } else if (message.starts_with("All ") && !facts_.contains(kNetwork)) {
    // With two networks, `braid try` prints the first one's table.
    add(kNetwork, fieldAfter(message, " ranks used the network "), host);
  } else if (message.starts_with("Braid carried ")) {
    add(kTransport, fieldAfter(message, " messages over "), host);
  }
}

void Evidence::add(std::string_view fact, std::string_view value, std::string_view host) {
  value = trim(value);
  if (value.empty()) return;
  Hosts& hosts = facts_[std::string(fact)][std::string(value)];
  if (!host.empty()) hosts.emplace(host);
}

const Evidence::Values& Evidence::valuesOf(const std::string& fact) const {
  static const Values none;
  const auto found = facts_.find(fact);
  return found == facts_.end() ? none : found->second;
}

Evidence::Hosts Evidence::hostsOf(const std::string& fact) const {
  Hosts all;
  for (const auto& [value, hosts] : valuesOf(fact)) all.insert(hosts.begin(), hosts.end());
  return all;
}

std::string Evidence::textOf(const std::string& fact) const {
  std::string text;
  for (const auto& [value, hosts] : valuesOf(fact)) text += (text.empty() ? "" : " and ") + value;
  return text;
}

}  // namespace braid::results
