#include "net_socket/late_acks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace braid::socket {
namespace {

constexpr uint32_t kSingleSendsBeforeDelaying = 4;
// The kernel stops delaying by itself once its timer has had to acknowledge.
constexpr uint32_t kSingleSendsForEachRenewal = 16;

// Values of TCP_QUICKACK. Any but 0 sends what is owed, and if something was, an even one goes back to
// delaying.
enum Mode { kDelay = 0, kStopDelaying = 1, kSendAndDelay = 2 };

void set(const Fd& socket, int mode) {
  setsockopt(socket.get(), IPPROTO_TCP, TCP_QUICKACK, &mode, sizeof mode);
}

}  // namespace

void LateAcks::update(const Fd& socket, uint32_t frames, bool moved) {
  const bool alone = std::exchange(wasIdle_, !moved) && frames == 1;
  if (!moved) {
    set(socket, kSendAndDelay);
    if (singleSends_ % kSingleSendsForEachRenewal == kSingleSendsBeforeDelaying) set(socket, kDelay);
  } else if (alone) {
    ++singleSends_;
  } else if (std::exchange(singleSends_, 0) >= kSingleSendsBeforeDelaying) {
    set(socket, kStopDelaying);
  }
  owed_ = moved && singleSends_ >= kSingleSendsBeforeDelaying;
}

}  // namespace braid::socket
