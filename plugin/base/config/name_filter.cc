#include "plugin/base/config/name_filter.h"

#include <algorithm>
#include <cstdlib>

#include "plugin/base/util/text.h"

namespace braid {
namespace {

// Takes the next field off what follows a name. An empty or missing one is -1.
int takeNumber(std::string_view& fields) {
  if (fields.empty()) return -1;
  const std::string field(fields.substr(1, fields.find(':', 1) - 1));
  fields.remove_prefix(1 + field.size());
  return field.empty() ? -1 : static_cast<int>(std::strtol(field.c_str(), nullptr, 10));
}

}  // namespace

NameFilter::NameFilter(const std::string& text) {
  std::string_view list = text;
  exclude_ = list.starts_with('^');
  if (exclude_) list.remove_prefix(1);
  exact_ = list.starts_with('=');
  if (exact_) list.remove_prefix(1);

  for (const std::string& entry : split(list, ',')) {
    if (const auto subnet = Subnet::parse(entry)) {
      entries_.push_back({.subnet = subnet});
    } else if (entry.find('/') != std::string::npos) {
      entries_.push_back({.name = entry});
    } else if (const std::string name = entry.substr(0, entry.find(':')); !name.empty()) {
      std::string_view fields = std::string_view(entry).substr(name.size());
      entries_.push_back(
          {.name = name, .port = takeNumber(fields), .place = {takeNumber(fields), takeNumber(fields)}});
    }
  }
}

Status NameFilter::check() const {
  for (const Entry& entry : entries_) {
    if (entry.name.find('/') != std::string::npos)
      return {Blame::kUsage, entry.name + " is not a subnet; write one like 10.0.0.0/8 or fd00::/64"};
  }
  return {};
}

bool NameFilter::names(const std::string& name) const {
  return selects() && std::ranges::count(entries_, name, &Entry::name) != 0;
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
  return empty() || (find(name, port) != nullptr) != exclude_;
}

RailAndPlane NameFilter::placeOf(const std::string& name, int port) const {
  const Entry* entry = find(name, port);
  return entry == nullptr ? RailAndPlane() : entry->place;
}

const NameFilter::Entry* NameFilter::find(const std::string& name, int port) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return !entry.subnet && matchesName(entry, name) && (entry.port == -1 || entry.port == port);
  });
  return found == entries_.end() ? nullptr : &*found;
}

}  // namespace braid
