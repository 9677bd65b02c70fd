#include "net_ib/verbs/receiving_lane.h"

#include <arpa/inet.h>
#include <sched.h>

#include <numeric>

#include "plugin/base/config/timing.h"
#include "plugin/base/util/bytes.h"

namespace braid::verbs {
namespace {

constexpr uint64_t kFirstReceiveId = 1 << 8;

size_t offsetOfCell(const LaneStyle& style, size_t index) {
  return ringRoom(style.role) + index * postedCellBytes(style.role, style.staged);
}

}  // namespace

// Like stock NCCL, the main lane seldom asks for the completion of a grant, and so needs a deep queue.
ReceivingLane::ReceivingLane(const Port& port, LaneRole role)
    : VerbsLane(port, role == LaneRole::kBulk ? Depths{32, 16, kCells} : Depths{448, 384, kCells}) {}

Status ReceivingLane::meet(const Address& peers, int trafficClass, const LaneStyle& style) {
  style_ = style;
  reader_ = CellReader(style.staged);
  auto cells = port_.device->pin(offsetOfCell(style, kCells));
  BRAID_TRY(cells.status());
  resources_->cells = std::move(*cells);
  ring_ = std::make_unique<RingWriter>(resources_->cells->pages.data(), style.role);
  return connector().meet(peers, trafficClass, [resources = resources_, style](ibv_qp* qp) {
    std::array<uint32_t, kCells> all{};
    std::iota(all.begin(), all.end(), 0);
    return postReceives(qp, *resources->cells, style, all);
  });
}

Status ReceivingLane::start(const Window& /*peersScratch*/) {
  startQueue();
  return {};
}

Status ReceivingLane::postReceives(ibv_qp* qp, const PinnedBuffer& cells, const LaneStyle& style,
                                   std::span<const uint32_t> indices) {
  std::array<ibv_sge, kCells> sges;
  std::array<ibv_recv_wr, kCells> chain;
  for (size_t i = 0; i < indices.size(); ++i) {
    sges[i] = cells.sge(offsetOfCell(style, indices[i]), postedCellBytes(style.role, style.staged));
    chain[i] = {kFirstReceiveId + indices[i], i + 1 < indices.size() ? &chain[i + 1] : nullptr, &sges[i], 1};
  }
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp, chain.data(), &refused);
  return error == 0 ? Status() : failure("cannot post a receive", error);
}

// Core waits only for the first packet to settle. The others do so at the next probe.
Result<size_t> ReceivingLane::send(std::span<const Frame> frames) {
  size_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    const Frame& frame = frames[taken];
    if (!addEntry({.kind = RingEntry::Kind::kPacket,
                   .size = static_cast<uint16_t>(frame.size),
                   .label = frame.label},
                  frame.data))
      break;
  }
  const bool isFirst = std::exchange(framesTaken_, framesTaken_ + taken) == 0;
  BRAID_TRY(postChain(isFirst));
  return taken;
}

bool ReceivingLane::addEntry(RingEntry entry, const std::byte* payload) {
  if (!reader_.peersRing || !queue().hasRoom(1)) return false;
  entry.cellCredits = creditsOwed_;
  const auto range = ring_->add(entry, payload);
  if (!range) return false;
  creditsOwed_ = 0;
  queue().add(IBV_WR_RDMA_WRITE, resources_->cells->sge(range->offset, range->size), true,
              {reader_.peersRing->address + range->offset, reader_.peersRing->key});
  return true;
}

Status ReceivingLane::poll(LaneSink& sink) {
  auto count = takeCompletions(sink);
  BRAID_TRY(count.status());
  BRAID_TRY(failure_);
  if (reader_.wantsPieceBuffer) offerPieceBuffer();
  if (creditsOwed_ >= kCells / 2) addEntry({.kind = RingEntry::Kind::kCredits});
  (void)postChain(false);  // a broken queue pair shows in the completions, after what has arrived
  return *count == 0 ? checkPeer() : Status();
}

// Without one the sender goes on as before.
void ReceivingLane::offerPieceBuffer() {
  std::unique_ptr<PinnedBuffer>& buffer = resources_->pieces;
  if (!buffer) buffer = port_.device->pinIfSpare(kPieceBufferBytes, kPeerMayWrite);
  if (buffer) reader_.pieceBuffer = buffer->pages.data();
  reader_.wantsPieceBuffer = buffer && !addEntry({.kind = RingEntry::Kind::kPieceBuffer,
                                                  .label = std::bit_cast<Label>(buffer->window())});
}

// Once every receive has completed, the NIC has acknowledged nothing that has not been seen here.
Status ReceivingLane::drain(LaneSink& sink) {
  const Status stopping = stopQueuePair(*connector().qp());
  stopped_ = true;
  const bool isDead = port_.device->events().isDead();
  for (const Time start = timing::now(); posted_ > 0; sched_yield()) {
    auto count = takeCompletions(sink);
    if (!count.ok() || (*count == 0 && (isDead || timing::now() - start > timing::kDrainTime))) break;
  }
  if (refused_) return failure_;
  if (stopping.ok() || posted_ == 0 || isDead) return {};
  return stopping.within("data could still land from a lane that has failed on " + port_.name());
}

Result<int> ReceivingLane::takeCompletions(LaneSink& sink) {
  std::array<ibv_wc, kCells> completions;
  auto count = pollCompletions(completions);
  BRAID_TRY(count.status());
  std::array<uint32_t, kCells> emptied;
  uint32_t cells = 0;
  for (const ibv_wc& completion : std::span(completions).first(*count)) {
    const bool isReceive = completion.wr_id >= kFirstReceiveId;
    posted_ -= isReceive ? 1 : 0;
    if (completion.status != IBV_WC_SUCCESS) {
      if (failure_.ok()) failure_ = explained(failureOf(completion));
    } else if (isReceive && !refused_) {
      const Status status = received(completion, sink);
      refused_ = !status.ok();
      if (refused_) failure_ = status;
      emptied[cells++] = completion.wr_id - kFirstReceiveId;
    }
  }
  if (cells > 0 && !stopped_ && failure_.ok() &&
      postReceives(connector().qp(), *resources_->cells, style_, std::span(emptied).first(cells)).ok()) {
    posted_ += cells;
    creditsOwed_ += cells;
  }
  return count;
}

Status ReceivingLane::received(const ibv_wc& completion, LaneSink& sink) {
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    const auto notice = std::bit_cast<Immediate>(ntohl(completion.imm_data));
    if (!ring_->creditsArrived(notice.ringCredits))
      return malformed("credit for reports that were never sent");
    if (notice.claims != 0) BRAID_TRY(sink.claimed(notice.slot, notice.size));
    return notice.size == 0 ? Status() : sink.chunkLanded(notice.slot, notice.size);
  }
  std::span<const std::byte> rest(
      resources_->cells->pages.data() + offsetOfCell(style_, completion.wr_id - kFirstReceiveId),
      std::min(completion.byte_len, postedCellBytes(style_.role, style_.staged)));
  CellHeader header{};
  if (!takeFrom(rest, header) || !ring_->creditsArrived(header.ringCredits))
    return malformed("an RDMA message without a proper header");
  BRAID_TRY(reader_.read(rest, sink));
  peersScratch_ = reader_.peersScratch;
  return {};
}

}  // namespace braid::verbs
