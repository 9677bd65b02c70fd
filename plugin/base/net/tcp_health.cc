#include "plugin/base/net/tcp_health.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "plugin/base/net/tcp.h"

namespace braid::tcp {
namespace {

tcp_info infoOf(const Fd& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return info;
}

}  // namespace

uint32_t retransmits(const Fd& socket) { return infoOf(socket).tcpi_total_retrans; }

size_t unacknowledgedBytes(const Fd& socket) {
  int bytes = 0;
  ioctl(socket.get(), TIOCOUTQ, &bytes);
  return bytes;
}

size_t backlog(const Fd& socket) {
  const size_t bytes = unacknowledgedBytes(socket);
  return bytes > 0 && bytes > infoOf(socket).tcpi_snd_mss ? bytes : 0;
}

std::optional<Delivery> deliveryOf(const Fd& socket) {
  // The kernel's tcp_info goes on where that of older C libraries ends.
  struct Info {
    std::array<std::byte, 120> earlier;
    uint64_t bytesAcked;
    std::array<std::byte, 20> between;
    uint32_t minRtt;
    std::array<std::byte, 8> segments;
    uint64_t deliveryRate;
  } info{};
  socklen_t length = sizeof info;
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
      length < offsetof(Info, segments) || info.bytesAcked == 0)
    return std::nullopt;
  return Delivery{info.bytesAcked, std::chrono::microseconds(info.minRtt), info.deliveryRate};
}

Health Keepalive::health(const Fd& socket, bool probing) {
  using std::chrono::microseconds;
  using std::chrono::milliseconds;
  constexpr int kFastProbes = 32;
  const tcp_info info = infoOf(socket);
  const bool fast = (probing || usualIdle_ < timing::kDataKeepalive) && info.tcpi_probes < kFastProbes;
  apply(socket, probing ? timing::kFastKeepalive : usualIdle_,
        fast ? timing::kFastKeepalive : timing::kSlowKeepalive);

  Health health{.ended = info.tcpi_state == TCP_CLOSE,
                .retries = std::max(info.tcpi_retransmits, info.tcpi_probes),
                .sinceHeard = milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)),
                .roundTrip = microseconds(info.tcpi_rtt)};
  if (info.tcpi_retransmits > 0) {
    health.overdue = health.sinceHeard;
  } else if (info.tcpi_probes > 0) {
    // The quiet may have begun long before the first probe.
    const Duration probed = (info.tcpi_probes - 1) * Duration(timing::kFastKeepalive) * 3 / 2;
    health.overdue = std::min<Duration>(health.sinceHeard - timing::kFastKeepalive, probed);
  }
  // What the host's own link refuses counts as probes.
  if (health.retries > 0)
    health.packetBytes = std::min<size_t>(info.tcpi_snd_mss, unacknowledgedBytes(socket));
  return health;
}

void Keepalive::setIdleTime(const Fd& socket, std::chrono::seconds idle) {
  usualIdle_ = idle;
  apply(socket, idle, timing::kFastKeepalive);
}

void Keepalive::apply(const Fd& socket, std::chrono::seconds idle, std::chrono::seconds interval) {
  if (std::exchange(interval_, interval) != interval)
    setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, static_cast<int>(interval.count()));
  if (std::exchange(idle_, idle) != idle)
    setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(idle.count()));
}

}  // namespace braid::tcp
