#pragma once

#include <string>
#include <vector>

#include "plugin/base/net/address.h"
#include "plugin/base/util/status.h"

namespace braid {

// Where the user has told NCCL that a port is cabled. -1 is unknown.
struct RailAndPlane {
  int rail = -1;
  int plane = -1;

  bool operator==(const RailAndPlane&) const = default;
};

// NCCL's list syntax, `[^][=]name[:port[:rail[:plane]]],...`, where an entry may also be a subnet such as
// 10.0.0.0/8.
class NameFilter {
 public:
  NameFilter() = default;
  explicit NameFilter(const std::string& text);

  // Fails if an entry looks like a subnet and is none. It matches nothing.
  Status check() const;

  bool empty() const { return entries_.empty(); }
  // Whether the list says what to use, and not what to avoid.
  bool selects() const { return !empty() && !exclude_; }
  // Whether it selects this whole name, and not by a prefix.
  bool names(const std::string& name) const;

  bool admits(const std::string& name, const IpAddress& address) const;
  bool admits(const std::string& name, int port) const;
  RailAndPlane placeOf(const std::string& name, int port) const;

 private:
  struct Entry {
    std::string name;
    std::optional<Subnet> subnet;
    int port = -1;
    RailAndPlane place;
  };

  bool matchesName(const Entry& entry, const std::string& name) const;
  const Entry* find(const std::string& name, int port) const;

  bool exclude_ = false;
  bool exact_ = false;
  std::vector<Entry> entries_;
};

}  // namespace braid
