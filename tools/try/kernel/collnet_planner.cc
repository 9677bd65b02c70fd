// CollNet. The network is the peer after the last rank, and only the heads of a node talk to it. Channels
// take chunks in turn, in whole rounds, so a chunk past the end still takes its step.
#include "tools/try/fatal.h"
#include "tools/try/kernel/planner.h"

namespace braid::tools::rig {
namespace {

constexpr size_t kMaxDirectPeers = 7;

}  // namespace

struct Planner::Deal {
  Share share;  // From 0 to the end of all channels' data.
  size_t channel;
  size_t channels;

  // Where the channel's chunks start, if each of its turns is `width` chunks wide and this is the `index`th.
  std::vector<size_t> chunks(size_t width = 1, size_t index = 0) const {
    std::vector<size_t> starts;
    for (size_t round = 0; round < share.end; round += channels * width * share.chunkBytes) {
      starts.push_back(round + (channel * width + index) * share.chunkBytes);
    }
    return starts;
  }

  Lane pipe(const std::vector<size_t>& starts, Links from, Links to, bool upwards) const {
    Lane lane = share.lane(std::move(from), std::move(to));
    for (const size_t at : starts) lane.add(share.moveAt(at, upwards, !upwards));
    return lane;
  }

  // A rail is one block from each node, end to end. This lane takes its chunks from or to ranks' blocks.
  Lane railPipe(const std::vector<int>& rankOnNode, Links from, Links to, bool upwards) const {
    Lane lane = share.lane(std::move(from), std::move(to));
    for (const size_t start : chunks()) {
      const size_t stop = start + bytesLeft(start, share.end, share.chunkBytes);
      if (start == stop) lane.add({});
      for (size_t at = start; at < stop;) {
        const size_t inBlock = at % share.blockBytes;
        const size_t offset = rankOnNode[at / share.blockBytes] * share.blockBytes + inBlock;
        const size_t bytes = std::min(stop - at, share.blockBytes - inBlock);
        lane.add({.input = upwards ? share.input + offset : nullptr,
                  .output = upwards ? nullptr : share.output + offset,
                  .bytes = bytes,
                  .slotOffset = at - start,
                  .endsStep = at + bytes == stop});
        at += bytes;
      }
    }
    return lane;
  }

  // Moves only what each chunk of the rail has of this node's block, at the start of the slot.
  Lane ownBlockPipe(size_t node, Links from, Links to, bool upwards) const {
    Lane lane = share.lane(std::move(from), std::move(to));
    const size_t first = node * share.blockBytes;
    const auto inBlock = [&](size_t at) { return std::clamp(at, first, first + share.blockBytes) - first; };
    for (const size_t start : chunks()) {
      Move move = share.moveAt(inBlock(start), upwards, !upwards);
      move.bytes = inBlock(start + share.chunkBytes) - inBlock(start);
      lane.add(move);
    }
    return lane;
  }
};

void Planner::planCollNet(const Function& function, const char* work, std::vector<Lane>& lanes) const {
  const auto& coll = layout_.coll;
  if (coll.netRegUsed.of(work) != 0)
    fatal("CollNet on registered buffers is not played; leave out --register");
  const bool isAllReduce = function.pattern == Pattern::kAllReduce;
  Share share = buffersOf(function, work);
  share.blockBytes = coll.collNetCount.of(work) * share.elementBytes;
  share.end = share.blockBytes * (isAllReduce ? 1 : layout_.comm.nNodes.of(comm_));
  share.chunkBytes = coll.collNetChunkCount.of(work) * share.elementBytes;
  const size_t first = coll.channelLo.of(work);
  const Deal deal{share, channelId_ - first, coll.channelHi.of(work) - first + 1};

  if (function.algorithm == Algorithm::kCollNetChain) return planChain(deal, lanes);
  if (isAllReduce) return planDirectAllReduce(deal, lanes);
  planRails(function.pattern == Pattern::kAllGather, deal, lanes);
}

Links Planner::upwards(Direction direction, std::span<const int> peers) const {
  return links(direction, peers, Protocol::kSimple, false, kSecond);
}

Links Planner::downwards(Direction direction, std::span<const int> peers) const {
  return links(direction, peers, Protocol::kSimple);
}

void Planner::planChain(const Deal& deal, std::vector<Lane>& lanes) const {
  using enum Direction;
  const std::span<const int> above(layout_.channel.chainUp.in<int>(channel_), 1);
  const std::span<const int> below(layout_.channel.chainDown.in<int>(channel_), 1);
  if (!std::ranges::all_of(upwards(kSend, above), &Link::isConnected)) {
    fatal(
        "NCCL put a rank with no CollNet connection at the head of a chain, which releases before 2.30.7 do "
        "when GPUs share a fast NIC; use --algo collnet-direct, or --nics");
  }
  lanes.push_back(deal.pipe(deal.chunks(), upwards(kReceive, below), upwards(kSend, above), true));
  lanes.push_back(deal.pipe(deal.chunks(), downwards(kReceive, above), downwards(kSend, below), false));
}

// Each head reduces one chunk of a turn, for the whole node.
void Planner::planDirectAllReduce(const Deal& deal, std::vector<Lane>& lanes) const {
  using enum Direction;
  const auto& direct = layout_.direct;
  const int heads = direct.nHeads.intOf(channel_);
  const int* otherHead = direct.up.in<int>(channel_);
  for (int head = 0; head < heads; ++head) {
    const bool isMine = head == direct.headRank.intOf(channel_);
    const std::span<const int> above(isMine ? direct.out.in<int>(channel_) : otherHead++, 1);
    const std::span<const int> below(direct.down.in<int>(channel_), isMine ? kMaxDirectPeers : 0);
    const std::vector<size_t> starts = deal.chunks(heads, head);
    lanes.push_back(deal.pipe(starts, upwards(kReceive, below), upwards(kSend, above), true));
    lanes.push_back(deal.pipe(starts, downwards(kReceive, above), downwards(kSend, below), false));
  }
}

// Every rank is a head, and carries the rail of the ranks that have its place on their nodes.
void Planner::planRails(bool gathers, const Deal& deal, std::vector<Lane>& lanes) const {
  using enum Direction;
  const auto& direct = layout_.direct;
  const int rails = direct.nHeads.intOf(channel_);
  const int ownRail = direct.headRank.intOf(channel_);
  if (rails * layout_.comm.nNodes.intOf(comm_) != ranks_) {
    fatal("CollNetDirect gathers and scatters only if every GPU has a NIC of its own; see --nics");
  }
  const std::span<const int> network(direct.out.in<int>(channel_), 1);
  const std::span<const int> others(direct.heads.in<int>(channel_) + 1, rails - 1);  // From the next rail on.
  const auto ranksOf = [&](int rail) {
    const int* byNodeAndRail = layout_.comm.collNetDenseToUserRank.target<int>(comm_);
    std::vector<int> ranks;
    for (int dense = rail % rails; dense < ranks_; dense += rails) ranks.push_back(byNodeAndRail[dense]);
    return ranks;
  };

  const size_t node = layout_.comm.node.of(comm_);
  if (gathers) {
    lanes.push_back(deal.ownBlockPipe(node, {}, upwards(kSend, network), true));
    lanes.push_back(
        deal.railPipe(ranksOf(ownRail), downwards(kReceive, network), downwards(kSend, others), false));
  } else {
    lanes.push_back(
        deal.railPipe(ranksOf(ownRail), upwards(kReceive, others), upwards(kSend, network), true));
    lanes.push_back(deal.ownBlockPipe(node, downwards(kReceive, network), {}, false));
  }
  for (int i = 0; i < rails - 1; ++i) {
    const std::vector<int> ranks = ranksOf(ownRail + 1 + i);
    lanes.push_back(gathers ? deal.railPipe(ranks, downwards(kReceive, others.subspan(i, 1)), {}, false)
                            : deal.railPipe(ranks, {}, upwards(kSend, others.subspan(i, 1)), true));
  }
}

}  // namespace braid::tools::rig
