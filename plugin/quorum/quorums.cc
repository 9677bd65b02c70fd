#include "plugin/quorum/quorums.h"

#include "plugin/base/util/log.h"

namespace braid::quorum {
namespace {

using namespace std::chrono_literals;

constexpr int kBusyTickMs = 50;
constexpr int kIdleTickMs = 1000;
// Agreeing takes milliseconds once the first collective is set up. A short wait at the early checkpoints
// makes the outcome the same in every run. It passes in vain if that collective is in the same group.
constexpr Duration kWaitAtCheckpoint = 1s;
constexpr uint64_t kLastCallWorthAWait = kCheckpoints[1];
constexpr Duration kMaxWaitForVotes = 120s;

}  // namespace

CommunicatorId Quorums::open(uint64_t ncclsId) {
  const std::lock_guard lock(mutex_);
  uint32_t& use = uses_[ncclsId];
  if (const auto latest = entries_.find({ncclsId, use}); latest == entries_.end() || latest->second.joined)
    ++use;
  const CommunicatorId id{ncclsId, use};
  ++entries_.try_emplace(id, id, terms_, epoll_).first->second.users;
  return id;
}

void Quorums::addPeer(CommunicatorId id, const Route& route) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  found->second.quorum.addPeer(route);
  advance(found->second);
}

bool Quorums::answer(Fd& socket, const Hello& hello) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(communicatorOf(hello));
  if (found == entries_.end()) return false;
  const bool alike = hello.tuner.digest == terms_.digest;
  const Hello reply{.kind = alike ? Hello::Kind::kAccepted : Hello::Kind::kDeclined,
                    .tuner = {terms_.digest, terms_.summary},
                    .name = processName()};
  // A new socket's buffer always has room for it.
  if (!tcp::sendSome(socket, reply.encode()).ok()) return true;
  alike ? found->second.quorum.addLink(std::move(socket)) : found->second.quorum.ballot().standDown();
  advance(found->second);
  return true;
}

std::optional<CommunicatorId> Quorums::join(uint64_t ncclsId) {
  const std::lock_guard lock(mutex_);
  const auto use = uses_.find(ncclsId);
  const auto found = use == uses_.end() ? entries_.end() : entries_.find({ncclsId, use->second});
  if (found == entries_.end()) return std::nullopt;
  found->second.joined = true;
  ++found->second.users;
  return found->first;
}

void Quorums::release(CommunicatorId id) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(id);
  if (--entry.users == 0 && !entry.quorum.hasLinks()) entries_.erase(id);
}

Result<std::optional<uint64_t>> Quorums::consult(const Rank& rank, uint64_t call, uint64_t fingerprint) {
  std::unique_lock lock(mutex_);
  Entry& entry = entries_.at(rank.communicator);
  Ballot& ballot = entry.quorum.ballot();
  const auto isDecided = [&] { return ballot.outcome().has_value(); };
  if (call == 0) {
    ballot.enter(rank.id, fingerprint ^ terms_.digest, rank.ranks);
    entry.quorum.start(rank.sharesNode);
    advance(entry);
    BRAID_TRY(startServing());
  } else if (call <= kLastCallWorthAWait && std::ranges::binary_search(kCheckpoints, call)) {
    decided_.wait_until(lock, entry.deadlines.emplace(call, Clock::now() + kWaitAtCheckpoint).first->second,
                        isDecided);
  }
  if (ballot.isBound(rank.id) && !decided_.wait_for(lock, kMaxWaitForVotes, isDecided)) {
    return Status(Blame::kPeer,
                  "a rank died or was cut off while the tuners agreed; its log, or its host's, says why");
  }
  if (isDecided()) return ballot.outcome();

  ballot.pass(rank.id);
  if (isDecided()) {
    log::alert(
        "the tuner leaves every choice to NCCL, because it has not heard from all ranks. Check that all "
        "load Braid's tuner, and that those of one node share a network namespace");
    advance(entry);
  }
  return ballot.outcome();
}

void Quorums::leave(const Rank& rank) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(rank.communicator);
  entry.quorum.ballot().leave(rank.id);
  advance(entry);
}

Status Quorums::startServing() {
  if (threadRuns_) return {};
  BRAID_TRY(startThread("braid quorum", [this] { serve(); }));
  threadRuns_ = true;
  return {};
}

void Quorums::advance(Entry& entry) {
  entry.quorum.advance();
  if (entry.quorum.ballot().outcome()) decided_.notify_all();
  if (entry.quorum.hasLinks()) (void)startServing();  // a rank that needs it reports the failure
}

// Few quorums have links at once, so an event serves them all.
void Quorums::serve() {
  std::array<epoll_event, 64> room;
  const bool woken = !epoll_.wait(room, tickMs_).empty();
  const std::lock_guard lock(mutex_);
  tickMs_ = kIdleTickMs;
  for (auto& [id, entry] : entries_) {
    if (woken || entry.quorum.hasLinks()) advance(entry);
    if (entry.quorum.hasLinks()) tickMs_ = kBusyTickMs;
  }
  std::erase_if(entries_,
                [](const auto& one) { return one.second.users == 0 && !one.second.quorum.hasLinks(); });
}

}  // namespace braid::quorum
