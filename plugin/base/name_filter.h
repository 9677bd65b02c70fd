#pragma once

#include <string>
#include <vector>

#include "plugin/base/address.h"
#include "plugin/base/status.h"

namespace braid {

// NCCL's list syntax, `[^][=]name[:port],...`, where an entry may also be a subnet such as 10.0.0.0/8.
class NameFilter {
 public:
  static Result<NameFilter> parse(const std::string& text);

  bool empty() const { return entries_.empty(); }
  // Whether the list says what to use, and not what to avoid.
  bool selects() const { return !empty() && !exclude_; }

  bool admits(const std::string& name, const IpAddress& address) const;
  bool admits(const std::string& name, int port) const;

 private:
  struct Entry {
    std::string name;
    std::optional<Subnet> subnet;
    std::optional<int64_t> port;
  };

  bool matchesName(const Entry& entry, const std::string& name) const;

  bool exclude_ = false;
  bool exact_ = false;
  std::vector<Entry> entries_;
};

}  // namespace braid
