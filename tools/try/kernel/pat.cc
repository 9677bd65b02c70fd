// A block is named by its distance: how far its owner lies ahead of this rank. Each distance but 0 crosses
// one link, that of its lowest bit, and at the link's other end it is the distance without that bit.
#include "tools/try/kernel/pat.h"

#include <bit>
#include <map>

namespace braid::tools::rig {
namespace {

using Message = std::vector<unsigned>;  // Distances, in the order of the slot.

int linkOf(unsigned distance) { return std::countr_zero(distance); }
unsigned parentOf(unsigned distance) { return distance & (distance - 1); }

// The messages of each link. NCCL's proxy counts them, so blocks are grouped as NCCL groups them.
std::vector<std::vector<Message>> messagesOf(bool gathers, const Share& share, unsigned ranks) {
  const unsigned maxTrees = std::bit_ceil(ranks / 2);
  const size_t fitInSlot = std::bit_floor(std::max<size_t>(share.chunkBytes / (share.end - share.begin), 1));
  const unsigned perMessage = std::min<size_t>(fitInSlot, maxTrees);
  const unsigned trees = std::min<unsigned>(perMessage * Link::kSlots, maxTrees);
  const unsigned span = std::bit_ceil(ranks);
  const unsigned treeSize = span / trees;

  std::vector<std::map<std::pair<unsigned, unsigned>, Message>> groups(std::bit_width(ranks - 1));
  for (unsigned distance = 1; distance < ranks; ++distance) {
    // Blocks that lie a stride apart travel together: neighbours in all-gather, far ones in reduce-scatter.
    const unsigned stride = std::max(treeSize, 2U << linkOf(distance));
    const unsigned index = distance / stride;
    const unsigned group = gathers ? index / perMessage : index % std::max(span / stride / perMessage, 1U);
    groups[linkOf(distance)][{distance % stride, group}].push_back(distance);
  }
  std::vector<std::vector<Message>> messages(groups.size());
  for (size_t link = 0; link < groups.size(); ++link) {
    for (auto& [key, message] : groups[link]) messages[link].push_back(std::move(message));
    if (!gathers) std::ranges::reverse(messages[link]);
  }
  return messages;
}

// One chunk of every block. Sends go out as early as they can, and a receive waits until one needs it.
class Round {
 public:
  struct Plan {
    bool gathers;
    const Share& share;
    unsigned rank, ranks;
    std::vector<std::vector<Message>> messages;
    char* partials;  // Room for a chunk of each even distance.
  };

  Round(const Plan& plan, size_t at, Lane& lane)
      : plan_(plan),
        at_(at),
        bytes_(bytesLeft(at, plan.share.end, plan.share.chunkBytes)),
        lane_(lane),
        received_(plan.messages.size()),
        arrived_(plan.ranks),
        written_(plan.ranks) {}

  void add() {
    const int links = static_cast<int>(plan_.messages.size());
    for (int turn = 0; turn < links; ++turn) sendAll(plan_.gathers ? links - 1 - turn : turn);
    if (plan_.gathers) {
      lane_.add({.receives = false, .sends = false, .input = source(0), .output = home(0), .bytes = bytes_});
    }
    for (unsigned distance = 1; distance < plan_.ranks; ++distance) await(distance);
  }

 private:
  size_t offsetOf(unsigned distance) const {
    return (plan_.rank + distance) % plan_.ranks * plan_.share.blockBytes + at_;
  }
  char* home(unsigned distance) const {
    if (plan_.gathers) return plan_.share.output + offsetOf(distance);
    return distance == 0 ? plan_.share.output + at_ : plan_.partials + distance / 2 * bytes_;
  }
  const char* source(unsigned distance) const {
    if (written_[distance]) return home(distance);
    return plan_.share.input + (plan_.gathers ? at_ : offsetOf(distance));
  }

  void sendAll(int link) {
    const std::vector<Message>& messages = plan_.messages[link];
    for (size_t index = 0; index < messages.size(); ++index) {
      // Every rank does the same, so the peer makes room only where this one does.
      while (received_[link] + Link::kSlots <= index) receiveNext(link);
      for (const unsigned distance : messages[index]) awaitSourcesOf(distance);
      addMessage(messages[index], [&](unsigned distance) {
        return Move{.receives = false, .input = source(plan_.gathers ? parentOf(distance) : distance)};
      });
    }
  }

  void awaitSourcesOf(unsigned distance) {
    if (plan_.gathers) return await(parentOf(distance));
    for (int link = 0; link < linkOf(distance); ++link) await(distance + (1U << link));
  }

  void await(unsigned distance) {
    while (distance != 0 && distance < plan_.ranks && !arrived_[distance]) receiveNext(linkOf(distance));
  }

  void receiveNext(int link) {
    addMessage(plan_.messages[link][received_[link]++], [&](unsigned distance) {
      const unsigned target = plan_.gathers ? distance : parentOf(distance);
      const Move move{
          .sends = false, .input = plan_.gathers ? nullptr : source(target), .output = home(target)};
      arrived_[distance] = written_[target] = true;
      return move;
    });
  }

  template <class MoveOf>
  void addMessage(const Message& message, const MoveOf& moveOf) {
    for (size_t i = 0; i < message.size(); ++i) {
      Move move = moveOf(message[i]);
      move.bytes = bytes_;
      move.link = linkOf(message[i]);
      move.slotOffset = i * bytes_;
      move.endsStep = i + 1 == message.size();
      lane_.add(move);
    }
  }

  const Plan& plan_;
  size_t at_;
  size_t bytes_;
  Lane& lane_;
  std::vector<size_t> received_;  // Messages, by link.
  std::vector<bool> arrived_;     // By distance, as is the next.
  std::vector<bool> written_;
};

}  // namespace

std::vector<int> patPeers(int rank, int ranks, int side) {
  std::vector<int> peers;
  for (int distance = 1; distance < ranks; distance *= 2) {
    peers.push_back((rank + side * distance + ranks) % ranks);
  }
  return peers;
}

void addPatMoves(Pattern pattern, const Share& share, int rank, int ranks, Lane& lane) {
  if (share.begin == share.end) return;
  const bool gathers = pattern == Pattern::kAllGather;
  const size_t partialBytes = gathers ? 0 : bytesLeft(share.begin, share.end, share.chunkBytes);
  const Round::Plan plan{gathers,
                         share,
                         static_cast<unsigned>(rank),
                         static_cast<unsigned>(ranks),
                         messagesOf(gathers, share, ranks),
                         lane.allocate(divideUp(ranks, 2) * partialBytes)};
  for (size_t at = share.begin; at < share.end; at += share.chunkBytes) Round(plan, at, lane).add();
}

}  // namespace braid::tools::rig
