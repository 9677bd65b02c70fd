#include "plugin/base/net/netlink.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cstring>
#include <functional>
#include <span>
#include <vector>

#include "plugin/base/os/fd.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

using Bytes = std::span<const char>;
using Attributes = std::map<uint16_t, Bytes>;

template <class T>
T valueOf(Bytes bytes) {
  T value{};
  if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

Bytes after(Bytes bytes, size_t length) {
  return bytes.subspan(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
}

Attributes attributesOf(Bytes bytes) {
  Attributes attributes;
  for (;;) {
    const auto header = valueOf<rtattr>(bytes);
    if (header.rta_len < sizeof header || header.rta_len > bytes.size()) return attributes;
    attributes[header.rta_type & NLA_TYPE_MASK] = after(bytes.first(header.rta_len), sizeof header);
    bytes = after(bytes, header.rta_len);
  }
}

// Asks for all objects of one type, whose messages start with a `Body`.
template <class Body>
void dump(uint16_t type, const std::function<void(const Body&, Attributes)>& visit) {
  auto socket =
      Fd::open("netlink", [] { return ::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE); });
  const struct {
    nlmsghdr header;
    Body body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}, {}};
  if (!socket.ok() || ::send(socket->get(), &request, sizeof request, 0) < 0) return;

  std::vector<char> buffer(size_t{64} << 10);
  for (;;) {
    const ssize_t length = ::recv(socket->get(), buffer.data(), buffer.size(), 0);
    if (length < 0 && errno == EINTR) continue;
    if (length <= 0) return;
    for (Bytes rest(buffer.data(), length); !rest.empty();) {
      const auto header = valueOf<nlmsghdr>(rest);
      if (header.nlmsg_type < NLMSG_MIN_TYPE || header.nlmsg_len < sizeof header)
        return;  // done, or an error
      const Bytes body = after(rest.first(std::min<size_t>(header.nlmsg_len, rest.size())), sizeof header);
      visit(valueOf<Body>(body), attributesOf(after(body, sizeof(Body))));
      rest = after(rest, header.nlmsg_len);
    }
  }
}

}  // namespace

std::map<unsigned, LinkFacts> linkFacts() {
  std::map<unsigned, LinkFacts> links;
  dump<ifinfomsg>(RTM_GETLINK, [&](const ifinfomsg& link, Attributes attributes) {
    links[link.ifi_index] = {.kind = printable(attributesOf(attributes[IFLA_LINKINFO])[IFLA_INFO_KIND]),
                             .master = valueOf<unsigned>(attributes[IFLA_MASTER])};
  });
  dump<rtmsg>(RTM_GETROUTE, [&](const rtmsg& route, Attributes attributes) {
    const bool leadsOut = route.rtm_dst_len == 0 || attributes.contains(RTA_GATEWAY);
    if (route.rtm_type == RTN_UNICAST && leadsOut)
      links[valueOf<unsigned>(attributes[RTA_OIF])].hasGateway = true;
  });
  return links;
}

}  // namespace braid
