#include "tools/reducer/admission_server.h"

#include <bit>
#include <thread>

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/log.h"

namespace braid::tools::reducer {
namespace {

using namespace std::chrono_literals;
using collnet::Decision;

constexpr Duration kTimeToApply = 10s;
constexpr int kMaxAcceptedAtOnce = 64;

}  // namespace

Status AdmissionServer::serveUntil(const Fd& stop) {
  BRAID_TRY(epoll_.status());
  BRAID_TRY(epoll_.watch(stop.get(), EPOLLIN, kStopKey));
  BRAID_TRY(epoll_.watch(listener_.get(), EPOLLIN, kListenerKey));
  for (std::array<epoll_event, 64> room;;) {
    const bool assembling = sessionTable_.onTick();
    for (const epoll_event& event : epoll_.wait(room, assembling ? 1 : 100)) {
      const uint64_t key = event.data.u64;
      if (key == kStopKey) return {};
      if (key == kListenerKey) acceptCallers();
      if (const auto caller = callers_.find(key); caller != callers_.end()) hear(caller);
    }
    // Callers that have proved nothing may not take the descriptors that groups need.
    const size_t maximum = std::min<size_t>(descriptorLimit() / 4, collnet::kMaxMembers);
    while (!callers_.empty() &&
           (callers_.size() > maximum || Clock::now() - callers_.begin()->second.since > kTimeToApply)) {
      drop(callers_.begin(), "");
    }
  }
}

void AdmissionServer::acceptCallers() {
  for (int count = 0; count < kMaxAcceptedAtOnce; ++count) {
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
    collnet::Challenge& challenge = caller.dialogue.transcript().challenge;
    challenge.nonce = *nonce;
    auto said = caller.dialogue.say(challenge);  // a new socket has room for all that is said here
    if (said.ok() && *said && epoll_.watch(caller.dialogue.socket().get(), EPOLLIN, ++lastKey_).ok())
      callers_.emplace(lastKey_, std::move(caller));
  }
}

void AdmissionServer::hear(Callers::iterator caller) {
  collnet::Dialogue& dialogue = caller->second.dialogue;
  auto heard = dialogue.hear(dialogue.transcript().application);
  if (!heard.ok()) return drop(caller, "");  // such as a health probe
  if (!*heard) return;
  epoll_.forget(dialogue.socket().get());
  const Status status = decide(caller->second);
  drop(caller, status.ok() ? "" : status.message());
}

Status AdmissionServer::decide(Caller& caller) {
  collnet::AuthTranscript& transcript = caller.dialogue.transcript();
  Decision& decision = transcript.decision;
  if (!collnet::sameDigest(transcript.application.proof, secret_.proveApplication(transcript))) {
    decision.verdict = Decision::Verdict::kWrongSecret;
    (void)caller.dialogue.say(decision);
    return {Blame::kPeer, "wrong secret"};
  }
  auto seat = sessionTable_.admit(transcript.application, caller.from);
  decision.verdict = seat.ok() ? Decision::Verdict::kAdmitted : Decision::Verdict::kRefused;
  if (seat.ok()) decision.address = seat->address;
  if (!seat.ok()) seat.status().message().copy(decision.reason.data(), decision.reason.size());
  decision.proof = secret_.proveDecision(transcript);
  (void)caller.dialogue.say(decision);  // the group sees by the socket if the worker has gone
  if (seat.ok()) *seat->controlSocket = std::move(caller.dialogue.socket());
  return seat.status();
}

void AdmissionServer::drop(Callers::iterator caller, const std::string& why) {
  // The lines thin out, so that an unknown caller cannot fill the log.
  if (!why.empty() && (++dismissed_ <= 64 || std::has_single_bit(dismissed_)))
    log::warn("refused " + caller->second.from.address.text() + ": " + why);
  callers_.erase(caller);
}

}  // namespace braid::tools::reducer
