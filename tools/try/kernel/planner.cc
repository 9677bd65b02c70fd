#include "tools/try/kernel/planner.h"

#include <algorithm>
#include <string>

#include "tools/try/fatal.h"
#include "tools/try/kernel/pat.h"

namespace braid::tools::rig {
namespace {

constexpr size_t kMaxChildren = 3;
constexpr size_t kDirectChunkBytes = size_t{1} << 30;
constexpr size_t kSendRecvPartUnit = 4096;

// A float of five exponent and three mantissa bits.
size_t decodeChunkBytes(size_t code) { return code < 8 ? code : (8 + code % 8) << (code / 8 - 1); }

size_t reverseBits(size_t value, size_t powerOfTwo) {
  size_t reversed = 0;
  for (size_t bit = 1; bit < powerOfTwo; bit *= 2) reversed = reversed * 2 + ((value & bit) != 0);
  return reversed;
}

}  // namespace

Planner::Planner(const KernelLayout& layout, const char* comm, int channelId)
    : layout_(layout),
      comm_(comm),
      channel_(layout.comm.channels.target(comm) + channelId * layout.channel.bytes),
      channelId_(channelId),
      rank_(layout.comm.rank.intOf(comm)),
      ranks_(layout.comm.nRanks.intOf(comm)),
      ring_(layout.channel.ringUserRanks.target<int>(channel_)) {}

size_t Planner::slotBytes(Protocol protocol) const {
  return layout_.comm.buffSizes.in<int>(comm_)[static_cast<int>(protocol)] / Link::kSlots;
}

Links Planner::links(Direction direction, std::span<const int> peers, Protocol protocol, bool registered,
                     Connection connection) const {
  const Field& side = direction == Direction::kSend ? layout_.peer.send : layout_.peer.recv;
  Links found;
  for (const int peer : peers) {
    if (peer < 0) break;
    const char* connections = side.in(layout_.channel.peers.target<char*>(channel_)[peer]);
    found.emplace_back(layout_, connections + connection * layout_.conn.bytes, protocol, slotBytes(protocol),
                       registered);
  }
  return found;
}

Share Planner::buffersOf(const Function& function, const char* work) const {
  const Combine combine = combineFor(function, layout_.coll.redOpArg.of(work));
  return {.protocol = function.protocol,
          .combine = combine,
          .input = layout_.coll.sendbuff.target(work),
          .output = layout_.coll.recvbuff.target(work),
          .elementBytes = traitsOf(function.type).bytes};
}

Share Planner::shareOf(const Function& function, const char* work) const {
  const auto& coll = layout_.coll;
  const int first = coll.channelLo.intOf(work);
  const int last = coll.channelHi.intOf(work);
  const int position = channelId_ == first ? 0 : channelId_ == last ? 2 : 1;
  Share share = buffersOf(function, work);
  const auto bytesAt = [&](int where) { return coll.count[where].of(work) * share.elementBytes; };
  share.blockBytes = bytesAt(0) + bytesAt(1) * std::max(last - first - 1, 0) + bytesAt(2);
  share.begin = position == 0 ? 0 : bytesAt(0) + bytesAt(1) * (channelId_ - first - 1);
  share.end = share.begin + bytesAt(position);
  share.chunkBytes = coll.chunkGrains[position].of(work) * grainBytes(function.protocol);
  return share;
}

uint64_t Planner::planCollective(const Function& function, const char* work, std::vector<Lane>& lanes) const {
  switch (function.algorithm) {
    case Algorithm::kTree:
      planTree(shareOf(function, work), lanes);
      break;
    case Algorithm::kRing:
      lanes.push_back(planRing(function, work, shareOf(function, work)));
      break;
    case Algorithm::kPat:
      lanes.push_back(planPat(function.pattern, shareOf(function, work)));
      break;
    case Algorithm::kCollNetChain:
    case Algorithm::kCollNetDirect:
      planCollNet(function, work, lanes);
      break;
    default:
      fatal(std::string("NCCL chose ") + nameOf(function.algorithm) +
            ", which is not played; pass --algo ring");
  }
  return playedBit(function, lanes.back().isDirect());
}

Lane Planner::planPat(Pattern pattern, const Share& share) const {
  const int side = pattern == Pattern::kAllGather ? 1 : -1;
  Lane lane = share.lane(links(Direction::kReceive, patPeers(rank_, ranks_, side), share.protocol),
                         links(Direction::kSend, patPeers(rank_, ranks_, -side), share.protocol));
  addPatMoves(pattern, share, rank_, ranks_, lane);
  return lane;
}

void Planner::planTree(const Share& share, std::vector<Lane>& lanes) const {
  using enum Direction;
  const std::span<const int> parent(layout_.channel.treeUp.in<int>(channel_), 1);
  const std::span<const int> children(layout_.channel.treeDown.in<int>(channel_), kMaxChildren);
  const auto addLane = [&](std::span<const int> from, std::span<const int> to, bool adds, bool keeps) {
    lanes.push_back(
        share.pipe(links(kReceive, from, share.protocol), links(kSend, to, share.protocol), adds, keeps));
  };
  if (parent[0] < 0) {
    addLane(children, children, true, true);
  } else {
    addLane(children, parent, true, false);
    addLane(parent, children, false, true);
  }
}

Lane Planner::planRing(const Function& function, const char* work, Share share) const {
  using enum Pattern;
  const Pattern pattern = function.pattern;
  const bool simple = share.protocol == Protocol::kSimple;
  const bool registered =
      simple && layout_.coll.netRegUsed.of(work) != 0 && pattern != kReduce && pattern != kReduceScatter;
  const auto neighbour = [&](Direction direction, const Field& peer) {
    return links(direction, {peer.in<int>(channel_), 1}, share.protocol, registered);
  };
  Links from = neighbour(Direction::kReceive, layout_.channel.ringPrev);
  Links to = neighbour(Direction::kSend, layout_.channel.ringNext);

  // A chain along the ring: broadcast starts at the root, and reduce ends there.
  if (pattern == kBroadcast || pattern == kReduce) {
    const int root = layout_.coll.root.intOf(work);
    const bool reduces = pattern == kReduce;
    const bool starts = root == (reduces ? ring_[ranks_ - 1] : rank_);
    const bool ends = root == (reduces ? rank_ : ring_[1]);
    if (starts) from.clear();
    if (ends) to.clear();
    return share.pipe(std::move(from), std::move(to), starts || reduces, ends || !reduces);
  }

  Lane lane = share.lane(std::move(from), std::move(to));
  if (registered && pattern == kAllGather && layout_.coll.isOneRPN.of(work) != 0) {
    share.chunkBytes = kDirectChunkBytes;
  } else if (simple) {
    lane.sliceChunks(share.elementBytes, slotBytes(share.protocol));
  }
  if (pattern == kAllReduce) {
    addAllReduce(share, lane);
  } else if (pattern == kAllGather) {
    addAllGather(share, lane);
  } else if (pattern == kReduceScatter) {
    addReduceScatter(share, lane);
  } else {
    fatal("NCCL chose AllGatherV, which is not played; set NCCL_ALLGATHERV_ENABLE=0");
  }
  return lane;
}

// In each round, one chunk per rank goes round the ring to be summed and round again to be stored.
void Planner::addAllReduce(const Share& share, Lane& lane) const {
  const int index = layout_.channel.ringIndex.intOf(channel_);
  const int hops = 2 * ranks_ - 1;
  for (size_t round = share.begin; round < share.end; round += ranks_ * share.chunkBytes) {
    size_t chunkBytes = share.chunkBytes;
    if (const size_t left = share.end - round; left < ranks_ * chunkBytes) {
      chunkBytes = roundUp(divideUp(left / share.elementBytes, ranks_) * share.elementBytes, 16);
    }
    for (int hop = 0; hop < hops; ++hop) {
      const size_t at = round + (index + hops - hop) % ranks_ * chunkBytes;
      lane.add({.receives = hop > 0,
                .sends = hop < hops - 1,
                .input = hop < ranks_ ? share.input + at : nullptr,
                .output = hop >= ranks_ - 1 ? share.output + at : nullptr,
                .place = share.output + at,
                .bytes = bytesLeft(at, share.end, chunkBytes)});
    }
  }
}

void Planner::addAllGather(const Share& share, Lane& lane) const {
  for (size_t at = share.begin; at < share.end; at += share.chunkBytes) {
    for (int hop = 0; hop < ranks_; ++hop) {
      char* place = share.output + ring_[(ranks_ - hop) % ranks_] * share.blockBytes + at;
      lane.add({.receives = hop > 0,
                .sends = hop < ranks_ - 1,
                .input = hop == 0 ? share.input + at : nullptr,
                .output = place,
                .place = place,
                .bytes = bytesLeft(at, share.end, share.chunkBytes)});
    }
  }
}

void Planner::addReduceScatter(const Share& share, Lane& lane) const {
  for (size_t at = share.begin; at < share.end; at += share.chunkBytes) {
    for (int hop = 0; hop < ranks_; ++hop) {
      const bool isLast = hop == ranks_ - 1;
      lane.add({.receives = hop > 0,
                .sends = !isLast,
                .input = share.input + ring_[ranks_ - 1 - hop] * share.blockBytes + at,
                .output = isLast ? share.output + at : nullptr,
                .bytes = bytesLeft(at, share.end, share.chunkBytes)});
    }
  }
}

uint64_t Planner::planSendRecv(const char* work, std::vector<Lane>& lanes) const {
  const uint64_t sent = planSide(Direction::kSend, work, lanes);
  return sent | planSide(Direction::kReceive, work, lanes);
}

uint64_t Planner::planSide(Direction direction, const char* work, std::vector<Lane>& lanes) const {
  const auto& p2p = layout_.p2p;
  const bool sends = direction == Direction::kSend;
  const KernelLayout::P2pSide& side = sends ? p2p.send : p2p.recv;

  const size_t channels = p2p.nP2pChannels.of(work);
  size_t part = (channelId_ - p2p.channelBase.of(work)) & (channels - 1);
  if (p2p.partsAreBitReversed) part = reverseBits(part, channels);
  const size_t parts = side.channels.of(work);
  if (parts == 0 || part >= parts) return 0;

  const size_t totalBytes = side.bytes.of(work);
  const size_t partBytes = roundUp(divideUp(totalBytes, parts), kSendRecvPartUnit);
  const size_t begin = std::min(part * partBytes, totalBytes);
  const size_t end = std::min(begin + partBytes, totalBytes);
  char* data = side.addr.target(work);
  const int peer = side.rank.intOf(work);
  if (peer == rank_) {
    if (!sends) return 0;
    lanes.emplace_back(Protocol::kSimple, Links{}, Links{})
        .add({.input = data + begin, .output = p2p.recv.addr.target(work) + begin, .bytes = end - begin});
    return 0;
  }

  const Protocol protocol = side.protoLL.of(work) != 0 ? Protocol::kLL : Protocol::kSimple;
  const bool registered = side.netReg.of(work) != 0;
  const size_t chunkBytes = registered ? kDirectChunkBytes : decodeChunkBytes(side.chunkSize.of(work));
  const Links link = links(direction, {&peer, 1}, protocol, registered, kSecond);
  Lane& lane = lanes.emplace_back(protocol, sends ? Links{} : link, sends ? link : Links{});
  size_t at = begin;
  do {  // Even an empty part makes one move.
    lane.add({.input = sends ? data + at : nullptr,
              .output = sends ? nullptr : data + at,
              .place = data + at,
              .bytes = bytesLeft(at, end, chunkBytes)});
    at += chunkBytes;
  } while (at < end);
  return playedBit({.protocol = protocol}, lane.isDirect());
}

}  // namespace braid::tools::rig
