#include "tools/reducer/admission_server.h"

#include <bit>
#include <thread>

#include "plugin/base/util/log.h"
#include "plugin/base/net/tcp.h"

namespace braid::tools::reducer {
namespace {

using namespace std::chrono_literals;
using collnet::Decision;

constexpr Duration kTimeToApply = 10s;
constexpr int kMostAcceptedAtOnce = 64;

}  // namespace

Status Reception::serveUntil(const Fd& stop) {
  BRAID_TRY(epoll_.status());
  BRAID_TRY(epoll_.watch(stop.get(), EPOLLIN, kStopKey));
  BRAID_TRY(epoll_.watch(listener_.get(), EPOLLIN, kListenerKey));
  for (std::array<epoll_event, 64> room;;) {
    const bool assembling = roster_.tend();
    for (const epoll_event& event : epoll_.wait(room, assembling ? 1 : 100)) {
      const uint64_t key = event.data.u64;
      if (key == kStopKey) return {};
      if (key == kListenerKey) acceptCallers();
      if (const auto caller = callers_.find(key); caller != callers_.end()) hear(caller);
    }
    // Callers that have proved nothing may not take the descriptors that groups need.
    const size_t most = std::min<size_t>(descriptorLimit() / 4, collnet::kMostMembers);
    while (!callers_.empty() &&
           (callers_.size() > most || Clock::now() - callers_.begin()->second.since > kTimeToApply)) {
      dismiss(callers_.begin(), "");
    }
  }
}

void Reception::acceptCallers() {
  for (int count = 0; count < kMostAcceptedAtOnce; ++count) {
    Endpoint from;
    auto socket = tcp::accept(listener_, from);
    if (!socket.ok()) {
      log::warn(socket.status().message());
      std::this_thread::sleep_for(1s);  // the port would ring without end
    }
    if (!socket.ok() || !*socket) return;
    Caller caller{collnet::Dialogue(std::move(*socket)), from, Clock::now()};
    auto nonce = collnet::randomNonce();
    if (!nonce.ok()) return log::warn(nonce.status().message());
    collnet::Challenge& challenge = caller.dialogue.hearing().challenge;
    challenge.nonce = *nonce;
    auto said = caller.dialogue.say(challenge);  // a new socket has room for all that is said here
    if (said.ok() && *said && epoll_.watch(caller.dialogue.socket().get(), EPOLLIN, ++lastKey_).ok())
      callers_.emplace(lastKey_, std::move(caller));
  }
}

void Reception::hear(Callers::iterator caller) {
  collnet::Dialogue& dialogue = caller->second.dialogue;
  auto heard = dialogue.hear(dialogue.hearing().application);
  if (!heard.ok()) return dismiss(caller, "");  // such as a health probe
  if (!*heard) return;
  epoll_.forget(dialogue.socket().get());
  const Status status = decide(caller->second);
  dismiss(caller, status.ok() ? "" : status.message());
}

Status Reception::decide(Caller& caller) {
  collnet::Hearing& hearing = caller.dialogue.hearing();
  Decision& decision = hearing.decision;
  if (!collnet::sameDigest(hearing.application.proof, secret_.proveApplication(hearing))) {
    decision.verdict = Decision::Verdict::kWrongSecret;
    (void)caller.dialogue.say(decision);
    return {Blame::kPeer, "wrong secret"};
  }
  auto seat = roster_.admit(hearing.application, caller.from);
  decision.verdict = seat.ok() ? Decision::Verdict::kAdmitted : Decision::Verdict::kRefused;
  if (seat.ok()) decision.address = seat->address;
  if (!seat.ok()) seat.status().message().copy(decision.reason.data(), decision.reason.size());
  decision.proof = secret_.proveDecision(hearing);
  (void)caller.dialogue.say(decision);  // the group sees by the socket if the worker has gone
  if (seat.ok()) *seat->lifeline = std::move(caller.dialogue.socket());
  return seat.status();
}

void Reception::dismiss(Callers::iterator caller, const std::string& why) {
  // The lines thin out, so that a stranger cannot fill the log.
  if (!why.empty() && (++dismissed_ <= 64 || std::has_single_bit(dismissed_)))
    log::warn("refused " + caller->second.from.address.text() + ": " + why);
  callers_.erase(caller);
}

}  // namespace braid::tools::reducer
