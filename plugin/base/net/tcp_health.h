// What the kernel knows of how a TCP connection fares.
#pragma once

#include <optional>

#include "plugin/base/config/timing.h"
#include "plugin/base/net/health.h"
#include "plugin/base/os/fd.h"

namespace braid::tcp {

uint32_t retransmits(const Fd& socket);
// Sent or queued, and not acknowledged by the peer's kernel.
size_t unacknowledgedBytes(const Fd& socket);
// The same, or 0 for a single segment, whose acknowledgement the peer may be delaying.
size_t backlog(const Fd& socket);

struct Delivery {
  uint64_t acknowledgedBytes;
  Duration minRoundTrip;
  uint64_t bytesPerSecond;  // 0 before Linux 4.9
};
// Empty where the kernel does not tell.
std::optional<Delivery> deliveryOf(const Fd& socket);

// Asks whether the peer's kernel still answers. It sends no data, so it suits either end of a stream.
class Keepalive {
 public:
  // With `probing`, and until a call without it, the kernel asks every second.
  Health health(const Fd& socket, bool probing);
  void setIdleTime(const Fd& socket, std::chrono::seconds idle);

 private:
  void apply(const Fd& socket, std::chrono::seconds idle, std::chrono::seconds interval);

  std::chrono::seconds usualIdle_ = timing::kDataKeepalive;
  std::chrono::seconds idle_ = timing::kDataKeepalive;
  std::chrono::seconds interval_ = timing::kSlowKeepalive;
};

}  // namespace braid::tcp
