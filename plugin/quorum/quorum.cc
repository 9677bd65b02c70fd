#include "plugin/quorum/quorum.h"

#include <cinttypes>
#include <cstring>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/quorum/local_socket.h"

namespace braid::quorum {
namespace {

// Of the peers before the start and of those after it. Rings, trees and PAT need fewer.
constexpr size_t kMaxPeers = 32;
constexpr Duration kTimeToSpreadOutcome = std::chrono::seconds(10);

Hello helloFor(CommunicatorId id, const Terms& terms) {
  Hello hello{.kind = Hello::Kind::kQuorum, .epoch = id.use, .tuner = {terms.digest}};
  std::memcpy(hello.token.data(), &id.nccls, sizeof id.nccls);
  return hello;
}

// Every user can list these names, and the id admits a caller, so it is hashed.
std::string localNameOf(CommunicatorId id) {
  const char* hostId = std::getenv("NCCL_HOSTID");
  const std::string node = hostId != nullptr ? hostId : hostName();
  return format("braid-%zx",
                std::hash<std::string>()(format("%" PRIx64 " %u %s", id.nccls, id.use, node.c_str())));
}

}  // namespace

CommunicatorId communicatorOf(const Hello& hello) {
  CommunicatorId id{.use = hello.epoch};
  std::memcpy(&id.nccls, hello.token.data(), sizeof id.nccls);
  return id;
}

Quorum::Quorum(CommunicatorId id, const Terms& terms, Epoll& epoll)
    : id_(id), terms_(terms), epoll_(epoll), hello_(helloFor(id, terms)) {}

void Quorum::addPeer(const Route& route) {
  const auto isKnown = [&](const Route& known) {
    return known.destination.address == route.destination.address &&
           known.destination.port == route.destination.port;
  };
  if (ballot_.outcome() || peers_.size() == 2 * kMaxPeers || std::ranges::any_of(peers_, isKnown)) return;
  if (!started_ && peers_.size() == kMaxPeers) peers_.pop_front();
  peers_.push_back(route);
  if (started_) dial(route);
}

void Quorum::addLink(Fd accepted) {
  links_.emplace_back(std::move(accepted));
  decidedAt_.reset();
}

void Quorum::start(bool sharesNode) {
  if (std::exchange(started_, true)) return;
  for (const Route& route : peers_) dial(route);
  if (!sharesNode) return;
  const std::string name = localNameOf(id_);
  if (auto listener = listenLocally(name); listener.ok()) {
    if (epoll_.watch(listener->get(), EPOLLIN | EPOLLET, 0).ok()) localListener_ = std::move(*listener);
  } else {
    links_.emplace_back([name] { return connectLocally(name); }, nullptr);
  }
}

void Quorum::dial(const Route& route) {
  links_.emplace_back(
      [this, route] { return tcp::connect(route.source, route.destination, terms_.socketOptions); }, &hello_);
}

void Quorum::advance() {
  const Time now = Clock::now();
  while (Fd accepted = localListener_ ? acceptLocally(localListener_) : Fd()) addLink(std::move(accepted));
  for (Link& link : links_) {
    link.open(epoll_, now);
    link.read(ballot_);
    if (const Hello* refusal = link.refusal()) {
      ballot_.standDown();
      tellOfDifference(refusal->name + " has " + refusal->tuner.summary);
    }
  }
  if (ballot_.sawDifference()) tellOfDifference("another has other settings or made another first call");
  for (Link& link : links_) link.write(ballot_);

  if (ballot_.outcome() && !decidedAt_) decidedAt_ = now;
  const bool late = decidedAt_ && now - *decidedAt_ > kTimeToSpreadOutcome;
  links_.remove_if([&](const Link& link) { return late || link.isOver(); });
}

void Quorum::tellOfDifference(const std::string& peers) const {
  static std::atomic_flag told;
  if (told.test_and_set()) return;
  log::alert("the tuner leaves every choice to NCCL, because the ranks are not alike. This one has " +
             terms_.summary + "; " + peers);
}

}  // namespace braid::quorum
