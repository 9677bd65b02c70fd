#include "plugin/collnet/bootstrap/bootstrap_tree.h"

#include <thread>

#include "plugin/base/util/text.h"
#include "plugin/collnet/schedule/operation.h"

namespace braid::collnet {
namespace {

using namespace std::chrono_literals;

constexpr int kBranches = 8;
constexpr std::chrono::seconds kTimeout = 120s;  // NCCL calls `connect` on all members at about the same time
constexpr Duration kTimeForBetterCause = 2s;
constexpr Duration kNewsInterval = 20ms;
constexpr Duration kPollInterval = 200us;
constexpr uint32_t kMaxMessagesOfMember = 128;

// A parent's first message. It starts with the version in every version.
struct ChildHello {
  uint32_t version = kVersion;
  Digest terms;
  Address address;
};

int parentOf(int rank) { return (rank - 1) / kBranches; }

bool isBelow(int rank, int ancestor) {
  while (rank > ancestor) rank = parentOf(rank);
  return rank == ancestor;
}

template <class T>
std::span<std::byte> bytesIn(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

BootstrapTree::BootstrapTree(const Site& site, int members, int rank)
    : members_(members), rank_(rank), deadline_(Clock::now() + kTimeout) {
  for (int child = rank * kBranches + 1; child < members && parentOf(child) == rank; ++child) {
    children_.push_back(child);
    channels_.push_back(std::make_unique<Channel>(site, nameOfNode(child)));
  }
  if (rank > 0) channels_.push_back(std::make_unique<Channel>(site, nameOfNode(parentOf(rank))));
}

// Every edge is tried even after a failure, because only an open one can carry the news.
Status BootstrapTree::connect(std::span<const Address> addresses, uint64_t listener, const Digest& terms) {
  Status first;
  if (rank_ > 0) {
    channels_.back()->adoptListener(listener);
    first = joinParent(*channels_.back(), terms);
  }
  for (size_t index = 0; index < children_.size(); ++index) {
    channels_[index]->aimAt(addresses[children_[index]]);
    const Status status = inviteChild(*channels_[index], terms);
    if (first.ok()) first = status;
  }
  convened_ = true;
  return first;
}

Status BootstrapTree::joinParent(Channel& parent, const Digest& terms) {
  BRAID_TRY(poll(parent.peer(), [&] { return parent.accept(); }));
  ChildHello childHello;
  BRAID_TRY(hear(parent, bytesIn(childHello)));
  parent.aimAt(childHello.address);
  BRAID_TRY(poll(parent.peer(), [&] { return parent.dial(); }));
  if (childHello.version != kVersion) {
    return {Blame::kUsage, format("%s has CollNet version %u and node %d version %u; install one release",
                                  parent.peer().c_str(), childHello.version, rank_, kVersion)};
  }
  if (childHello.terms == terms) return {};
  return {Blame::kUsage, format("NCCL_BRAID_REDUCERS differs between %s and node %d; give every rank the "
                                "same list in the same order",
                                parent.peer().c_str(), rank_)};
}

Status BootstrapTree::inviteChild(Channel& child, const Digest& terms) {
  BRAID_TRY(poll(child.peer(), [&] { return child.dial(); }));
  auto address = child.listen();
  BRAID_TRY(address.status());
  ChildHello childHello{.terms = terms, .address = *address};
  BRAID_TRY(tell(child, bytesIn(childHello)));
  return poll(child.peer(), [&] { return child.accept(); });
}

Result<std::vector<AddressMessage>> BootstrapTree::exchange(std::vector<AddressMessage> messages) {
  for (size_t index = 0; index < children_.size(); ++index)
    BRAID_TRY(receiveMessages(*channels_[index], messages));
  if (rank_ > 0) {
    BRAID_TRY(sendMessages(*channels_.back(), messages));
    messages.clear();
    BRAID_TRY(receiveMessages(*channels_.back(), messages));
  }
  for (size_t index = 0; index < children_.size(); ++index) {
    std::vector<AddressMessage> theirs;
    std::ranges::copy_if(messages, std::back_inserter(theirs), [&](const AddressMessage& message) {
      return isBelow(message.to, children_[index]);
    });
    BRAID_TRY(sendMessages(*channels_[index], theirs));
  }
  std::erase_if(messages, [&](const AddressMessage& message) { return message.to != rank_; });
  return messages;
}

Status BootstrapTree::await(const std::string& what, const std::function<Result<bool>()>& step) {
  Time nextCheck = Clock::now() + kNewsInterval;
  return poll(what, [&]() -> Result<bool> {
    auto done = step();
    if (!done.ok() || *done || Clock::now() < nextCheck) return done;
    nextCheck = Clock::now() + kNewsInterval;
    const Status news = convened_ ? checkNeighbours() : Status();
    if (news.ok()) return false;
    // A parent closes as soon as it has given its verdict, which may have come since the step.
    done = step();
    return done.ok() && *done ? done : news;
  });
}

// A lost connection, or a reducer's report of one, is often only the effect of a failure elsewhere, whose
// cause is still on its way.
Status BootstrapTree::abort(const Status& cause) {
  Status best = cause;
  const Time end = Clock::now() + kTimeForBetterCause;
  for (; cause.blame() == Blame::kPeer && Clock::now() < end; std::this_thread::sleep_for(kPollInterval)) {
    if (const Status news = checkNeighbours(); Channel::isRelayed(news)) {
      best = news;
      break;
    }
  }
  Channel::abandon(channels_, best);
  return best;
}

Status BootstrapTree::poll(const std::string& what, const std::function<Result<bool>()>& step) {
  for (;; std::this_thread::sleep_for(kPollInterval)) {
    auto done = step();
    if (!done.ok() || *done) return done.status();
    if (Clock::now() > deadline_) {
      return {Blame::kPeer,
              format("gave up waiting for %s after %d s", what.c_str(), static_cast<int>(kTimeout.count()))};
    }
  }
}

Status BootstrapTree::checkNeighbours() {
  Status worst;
  for (const auto& channel : channels_) {
    Status status = channel->checkPeer();
    if (Channel::isRelayed(status)) return status;
    if (worst.ok()) worst = status;
  }
  return worst;
}

Status BootstrapTree::tell(Channel& channel, std::span<std::byte> bytes) {
  auto& [copy, regions] = messages_.emplace_back(std::vector(bytes.begin(), bytes.end()), Regions{});
  auto registered = channel.registerMemory(copy);
  BRAID_TRY(registered.status());
  regions = std::move(*registered);
  auto request = channel.send(copy, 0, &regions);
  BRAID_TRY(request.status());
  return poll(channel.peer(), [&] { return channel.test(*request); });
}

Status BootstrapTree::hear(Channel& channel, std::span<std::byte> room) {
  auto& [copy, regions] = messages_.emplace_back(std::vector<std::byte>(room.size()), Regions{});
  auto registered = channel.registerMemory(copy);
  BRAID_TRY(registered.status());
  regions = std::move(*registered);
  auto request = channel.receive(copy, 0, &regions);
  BRAID_TRY(request.status());
  BRAID_TRY(await(channel.peer(), [&] { return channel.test(*request); }));
  std::ranges::copy(copy, room.begin());
  return {};
}

Status BootstrapTree::sendMessages(Channel& channel, std::vector<AddressMessage>& messages) {
  auto count = static_cast<uint32_t>(messages.size());
  BRAID_TRY(tell(channel, bytesIn(count)));
  return count == 0 ? Status() : tell(channel, std::as_writable_bytes(std::span(messages)));
}

// Appends them.
Status BootstrapTree::receiveMessages(Channel& channel, std::vector<AddressMessage>& messages) {
  uint32_t count = 0;
  BRAID_TRY(hear(channel, bytesIn(count)));
  if (count > members_ * kMaxMessagesOfMember)
    return {Blame::kPeer, format("%s announced %u addresses", channel.peer().c_str(), count)};
  messages.resize(messages.size() + count);
  return count == 0 ? Status() : hear(channel, std::as_writable_bytes(std::span(messages).last(count)));
}

}  // namespace braid::collnet
