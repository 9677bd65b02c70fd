#include "plugin/base/name_filter.h"

#include <algorithm>

#include "plugin/base/text.h"

namespace braid {

Result<NameFilter> NameFilter::parse(const std::string& text) {
  NameFilter filter;
  std::string_view list = text;
  filter.exclude_ = list.starts_with('^');
  if (filter.exclude_) list.remove_prefix(1);
  filter.exact_ = list.starts_with('=');
  if (filter.exact_) list.remove_prefix(1);

  for (const std::string& entry : split(list, ',')) {
    if (const auto subnet = Subnet::parse(entry)) {
      filter.entries_.push_back({.subnet = subnet});
    } else if (entry.find('/') != std::string::npos) {
      return Status(Blame::kUsage, entry + " is not a subnet; write one like 10.0.0.0/8 or fd00::/64");
    } else {
      const std::vector<std::string> fields = split(entry, ':');
      filter.entries_.push_back({.name = entry.substr(0, entry.find(':')),
                                 .port = fields.size() > 1 ? parseInteger(fields[1]) : std::nullopt});
    }
  }
  return filter;
}

bool NameFilter::matchesName(const Entry& entry, const std::string& name) const {
  return exact_ ? name == entry.name : name.starts_with(entry.name);
}

bool NameFilter::admits(const std::string& name, const IpAddress& address) const {
  const bool listed = std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.subnet ? entry.subnet->contains(address) : matchesName(entry, name);
  });
  return empty() || listed != exclude_;
}

bool NameFilter::admits(const std::string& name, int port) const {
  const bool listed = std::ranges::any_of(entries_, [&](const Entry& entry) {
    return !entry.subnet && matchesName(entry, name) && (entry.port.value_or(-1) == -1 || entry.port == port);
  });
  return empty() || listed != exclude_;
}

}  // namespace braid
