#pragma once

#include <deque>
#include <vector>

#include "plugin/base/net/tcp.h"
#include "plugin/core/wire/hello.h"

namespace braid {

// The process's listening sockets: one or two for each address, whatever the number of connections.
class ListenSockets {
 public:
  explicit ListenSockets(const Host& host) : host_(host) {}

  // Opens what is not open yet, and gives the listen addresses for a handle, those of this interface first.
  Result<std::array<ListenAddress, 4>> describe(size_t interface);

  // As describe(), for each rail of a device.
  Result<std::vector<RailList::Entry>> list(const Device& device);

  // Only ever grows, and keeps its entries in place.
  const std::deque<Fd>& sockets() const { return sockets_; }
  size_t interfaceOf(size_t socket) const { return interfaces_[socket]; }

 private:
  struct Entry {
    size_t interface;
    ListenAddress listenAddress;
  };

  Status openOn(size_t interface);

  const Host& host_;
  std::vector<Entry> entries_;
  std::deque<Fd> sockets_;
  std::vector<size_t> interfaces_;  // of each socket
};

}  // namespace braid
