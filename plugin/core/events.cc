#include "plugin/core/events.h"

#include <cinttypes>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/wire/packets.h"

namespace braid {
namespace {

int64_t wholeSeconds(Duration duration) { return std::chrono::ceil<std::chrono::seconds>(duration).count(); }

std::string wordsFor(const Event& event) {
  const auto& [kind, peer, path, other, cause, limit] = event;
  switch (kind) {
    case Event::Kind::kPathLost:
      return "lost " + path + ", so " + other + " carries the traffic to " + peer;
    case Event::Kind::kPathRestored:
      return path + " works again, and carries the traffic to " + peer;
    case Event::Kind::kMemberMissing:
      return "going on without " + path + " for " + peer;
    case Event::Kind::kReconnected:
      return "reconnected " + path + " for " + peer;
    case Event::Kind::kOutage:
      return peer + " is unreachable on every rail; trying " +
             (limit == Duration::zero() ? "for ever"
                                        : format("for up to %" PRId64 " s", wholeSeconds(limit)));
    case Event::Kind::kFewerBulkLanes:
      return "going on with fewer bulk lanes to " + peer + " for now";
    case Event::Kind::kNoAnswer:
      return peer + " took the connection but does not answer; is the peer stopped?";
    case Event::Kind::kStillConnecting:
      return peer + " is unreachable; still trying";
    case Event::Kind::kOtherRoute:
      return "cannot reach " + path + "; using " + other +
             ". Check the routes, and net.ipv4.conf.*.rp_filter on both hosts";
    case Event::Kind::kOtherRail:
      return "going on without " + path + ", over " + other;
    case Event::Kind::kSlowLane:
      return "still connecting " + path + " to " + peer;
  }
  return {};
}

}  // namespace

void tell(const Event& event, bool isNews) {
  const std::string text = wordsFor(event) + (event.cause.ok() ? "" : ": " + event.cause.message());
  // Alerts are bounded for each line of source, so each kind counts as a line of its own.
  const int line = __LINE__ + static_cast<int>(event.kind);
  isNews ? log::alert(text, __FILE__, line) : log::detail(text);
}

namespace errors {

Status linkDown(const std::string& rail) { return {Blame::kSystem, rail + " is down", Code::kLinkDown}; }

Status reset() { return {Blame::kPeer, "the connection was reset", Code::kReset}; }

Status silent() { return {Blame::kPeer, "packets go unanswered", Code::kSilent}; }

Status largePacketsLost(uint32_t packetBytes) {
  return {Blame::kPeer,
          format("packets of %u bytes go unanswered while small ones pass; check that the MTU of the hosts "
                 "fits that of the switches",
                 packetBytes),
          Code::kSilent};
}

Status returnLaneEnded(bool inOrder) {
  return inOrder ? Status(Blame::kPeer, "the peer closed the connection", Code::kClosed)
                 : Status(Blame::kPeer, "the receiver's end was reset", Code::kReset);
}

Status senderMoved() { return {Blame::kPeer, "the sender opened new lanes"}; }

Status shortOfSockets() {
  return {Blame::kSystem,
          "the remaining descriptors and ports are kept for new connections (see `ulimit -n` and "
          "net.ipv4.ip_local_port_range)",
          Code::kShortage};
}

Status noAnswer(bool inSetup) {
  return {Blame::kPeer, inSetup ? "a test message got no answer" : "no answer", Code::kSilent};
}

Status otherSubnet(const Subnet& own, const IpAddress& peers) {
  return {Blame::kPeer,
          format("the peer's port has %s, which is not in %s/%d, and NCCL_IB_SUBNET_AWARE_ROUTING is 1",
                 peers.text().c_str(), own.address.text().c_str(), own.prefix)};
}

Status heldBack() { return {Blame::kPeer, "it failed a moment ago"}; }

Status unknownListener() {
  return {Blame::kPeer, "Braid answers there, but the listener is closed or belongs to another process",
          Code::kRefused};
}

Status controlSocketLost() { return {Blame::kPeer, "the control socket was reset", Code::kReset}; }

Status laneGivenUp() { return {Blame::kPeer, "the lane does not work; the peer's log says why"}; }

Status tunersDiffer(const TunerDigest& senders, const TunerDigest& receivers) {
  return {Blame::kUsage,
          "the ranks' tuners differ. Give all the same rule file and tuner settings, or "
          "NCCL_BRAID_TUNER=off. The sender has " +
              senders.summary + "; the receiver has " + receivers.summary};
}

Status noCommonFabric(const std::string& senders, const std::string& receivers) {
  return {Blame::kUsage, "the sender uses " + senders + " and the receiver " + receivers +
                             ", and NCCL_BRAID_TRANSPORT allows nothing that both have. Give every rank the "
                             "same value"};
}

Status lostByNic() {
  return {
      Blame::kSystem,
      "the peer's NIC acknowledged a message and then lost it, so it cannot be sent again; see `dmesg` there",
      Code::kPeerFailed};
}

Status aborted() {
  return {Blame::kPeer, "aborted: memory was deregistered with a request open", Code::kAborted};
}

Status closed(const Status& reason) {
  const std::string words = "the connection was closed";
  return {reason.ok() ? Blame::kPeer : reason.blame(), reason.ok() ? words : words + ": " + reason.message(),
          Code::kConnectionClosed};
}

Status reportedByPeer(Blame blame, Code code, const std::string& text) {
  const Status reported(wire::checkedBlame(blame), "the peer reports: " + text, code);
  return isFinal(reported) ? reported : Status(reported.blame(), reported.message(), Code::kPeerFailed);
}

Status peerClosed() {
  return {Blame::kPeer, "the peer's process has ended: it closed its sockets and answers no call",
          Code::kPeerEnded};
}

Status peerRefuses() {
  return {Blame::kPeer, "the peer's process has ended: its host resets and refuses all connections",
          Code::kPeerEnded};
}

Status unreachable(Duration timeout, const Status& cause) {
  return {Blame::kPeer,
          format("the peer was unreachable on every rail for %" PRId64 " s (NCCL_BRAID_PEER_TIMEOUT): %s",
                 wholeSeconds(timeout), cause.ok() ? "" : cause.message().c_str()),
          Code::kUnreachable};
}

Status cannotConnect(const std::string& tried, Code why) {
  const char* cure = why == Code::kRefused  ? ". The peer's process has ended, or a firewall rejects the port"
                     : why == Code::kSilent ? ". Check NCCL_SOCKET_IFNAME, the routes and the security group"
                                            : "";
  return {Blame::kPeer, "cannot connect to " + tried + cure, why};
}

Status withTries(const Status& cause, const std::string& tried) {
  if (tried.empty()) return cause;
  return {Blame::kPeer, (cause.ok() ? "" : cause.message() + "; ") + "tried " + tried, cause.code()};
}

Status oversized(uint32_t size, uint32_t capacity, int tag) {
  return {Blame::kUsage,
          format("a send of %u bytes (tag %d) is larger than its receive of %u bytes; every rank "
                 "must make the same NCCL calls with the same sizes and NCCL_ settings",
                 size, tag, capacity)};
}

}  // namespace errors
}  // namespace braid
