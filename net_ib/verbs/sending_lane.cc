#include "net_ib/verbs/sending_lane.h"

#include <arpa/inet.h>

#include "net_ib/verbs/region.h"
#include "plugin/base/config/timing.h"

namespace braid::verbs {

// eRDMA refuses a queue pair without room for a receive.
SendingLane::SendingLane(const Port& port, const LaneStyle& style)
    : VerbsLane(port, {.sends = 128, .maxUnsignalled = 8, .receives = 1}),
      gate_(style.compression, codec::Gate::Mover::kNic) {}

Status SendingLane::meet(const Address& peers, int trafficClass, const LaneStyle& style) {
  style_ = style;
  auto cells =
      port_.device->pin(ringRoom(style.role) + size_t{kCells} * builtCellBytes(style.role), kPeerMayWrite);
  BRAID_TRY(cells.status());
  resources_->cells = std::move(*cells);
  ring_ = std::make_unique<RingReader>(resources_->cells->pages.data(), style.role);
  return connector().meet(peers, trafficClass, [inUse = resources_](ibv_qp* /*qp*/) { return Status(); });
}

Status SendingLane::start(const Window& peersScratch) {
  startQueue();
  startedAt_ = timing::now();
  peersScratch_ = peersScratch;
  // A device without immediates refuses the post itself.
  queue().add(IBV_WR_RDMA_WRITE_WITH_IMM, {}, false, peersScratch);
  immediates_ = queue().post(0, false) == 0;
  credits_ -= immediates_ ? 1 : 0;
  addRecord({.kind = Record::Kind::kScratch, .label = std::bit_cast<Label>(port_.device->scratchWindow())});
  addRecord({.kind = Record::Kind::kRing, .label = std::bit_cast<Label>(resources_->cells->window())});
  queue().add(IBV_WR_RDMA_READ, port_.device->scratch(), false, peersScratch);
  const int error = queue().post(0, true);
  if (error == 0) return {};
  BRAID_TRY(takeCompletions());  // the first request may have failed already
  return failure("cannot post", error);
}

Result<bool> SendingLane::hasStarted() {
  if (!queue().awaitsCompletion()) return true;
  BRAID_TRY(takeCompletions());
  roundTrip_ = timing::now() - startedAt_;
  // A software iWARP device may overlook what comes just as it accepts, until more follows.
  if (queue().awaitsCompletion() && roundTrip_ > timing::kRdmaProbeInterval &&
      !std::exchange(askedAgain_, true)) {
    queue().add(IBV_WR_RDMA_READ, port_.device->scratch(), false, peersScratch_.value_or(Window()));
    (void)queue().post(0, true);  // a broken queue pair shows in the completions
  }
  return !queue().awaitsCompletion();
}

Result<size_t> SendingLane::send(std::span<const Frame> frames) {
  const uint64_t bytesBefore = queue().bytesAdded();
  uint64_t packetBytes = 0;
  size_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    const Frame& frame = frames[taken];
    const bool isPacket = frame.kind == Frame::Kind::kPacket;
    auto added = isPacket ? addRecord({Record::Kind::kPacket, 0, frame.size, frame.label}, frame.data)
                          : addChunk(frame);
    BRAID_TRY(added.status());
    if (!*added) break;
    packetBytes += isPacket ? frame.size : 0;
  }
  framesTaken_ += taken;
  BRAID_TRY(postChain(taken > 0));
  if (counters_ != nullptr)
    counters_->bytes.fetch_add(queue().bytesAdded() - bytesBefore + packetBytes, std::memory_order_relaxed);
  return taken;
}

// False if part of it has to wait.
Result<bool> SendingLane::addChunk(const Frame& frame) {
  if (frame.region == nullptr) return Status(Blame::kUsage, "RDMA needs the memory handle that regMr gave");
  const bool mayShrink = frame.size >= codec::kMinFrameBytes && !frame.region->onGpu() && !frame.target.onGpu;
  for (bool shrinks = mayShrink; partOffset_ < frame.size;) {
    if (!hasRoom(2)) return false;
    shrinks = shrinks && compresses(frame) && addPiece(frame);
    if (!shrinks && !addPart(frame)) return false;
    // The NIC sends this piece while the next is coded. The chain that ends the call must not be empty.
    if (shrinks && partOffset_ < frame.size && credits_ > 1 && queue().hasRoom(2))
      BRAID_TRY(postChain(false));
  }
  partOffset_ = 0;
  if (mayShrink) gate_.noteSent(queue().bytesAdded());
  return true;
}

bool SendingLane::addPart(const Frame& frame) {
  if (!hasRoom(2)) return false;
  const uint32_t size =
      std::min(frame.size - partOffset_, style_.staged ? kStagedBytes : Immediate::kMaxBytes);
  const ibv_sge source = static_cast<const VerbsRegion*>(frame.region)->sge(frame.data + partOffset_, size);
  const Target& target = frame.target;
  const Window place{target.window.address + target.offset + partOffset_, target.window.key};
  if (style_.staged) {
    ibv_send_wr& request = openCell();
    addRecord(recordOf(Record::Kind::kStaged, frame, size));
    request.sg_list[request.num_sge++] = source;
  } else if (!immediates_) {
    queue().add(IBV_WR_RDMA_WRITE, source, false, place);
    addRecord(recordOf(Record::Kind::kWritten, frame, size));
  } else {
    const bool isSeparate = size > style_.separateNoticeBytes;
    if (isSeparate) queue().add(IBV_WR_RDMA_WRITE, source, false, place);
    const bool claims = frame.claims && partOffset_ == 0;
    const Immediate notice{size, claims, ring_->takeCredits(1), target.slot};
    queue().add(IBV_WR_RDMA_WRITE_WITH_IMM, isSeparate ? ibv_sge{} : source, false, place).imm_data =
        htonl(std::bit_cast<uint32_t>(notice));
    --credits_;
  }
  queue().countPayload(size);
  partOffset_ += size;
  return true;
}

// The buffers for it are made when it first seems to pay.
bool SendingLane::compresses(const Frame& frame) {
  if (frame.size - partOffset_ < codec::kMinFrameBytes || !gate_.isOpen()) return false;
  if (!std::exchange(askedForPieceBuffer_, true)) {
    resources_->pieces = port_.device->pinIfSpare(kPieceBufferBytes);
    if (resources_->pieces) addRecord({.kind = Record::Kind::kWantsPieceBuffer});
  }
  return resources_->pieces && peersPieceBuffer_;
}

// False if it does not shrink.
bool SendingLane::addPiece(const Frame& frame) {
  const std::span payload(frame.data + partOffset_,
                          std::min<size_t>(frame.size - partOffset_, codec::kPieceBytes));
  const size_t place = pieces_ % kCells * kPlaceBytes;
  const codec::Piece piece = codec::encodePiece(payload, resources_->pieces->pages.data() + place, counters_);
  if (piece.codedBytes == 0) return false;
  const Window buffer = peersPieceBuffer_.value_or(Window());
  queue().add(IBV_WR_RDMA_WRITE, resources_->pieces->sge(place, piece.codedBytes), false,
              {buffer.address + place, buffer.key});
  addRecord(recordOf(Record::Kind::kCompressed, frame, payload.size(), piece));
  queue().countPayload(piece.codedBytes);
  if (counters_ != nullptr) counters_->codedPayloadBytes.fetch_add(payload.size(), std::memory_order_relaxed);
  ++pieces_;
  partOffset_ += payload.size();
  return true;
}

Record SendingLane::recordOf(Record::Kind kind, const Frame& frame, uint32_t size,
                             const codec::Piece& piece) const {
  const Part part{frame.target.offset + partOffset_, frame.claims && partOffset_ == 0 ? frame.size : 0,
                  piece.codedBytes, piece.checksum};
  return {kind, frame.target.slot, size, std::bit_cast<Label>(part)};
}

// It joins the chain's last cell if it fits there.
bool SendingLane::addRecord(const Record& record, const std::byte* payload) {
  const uint32_t bytes = sizeof record + (payload == nullptr ? 0 : padded(record.size));
  ibv_send_wr* request = queue().openSend();
  if (request == nullptr || request->sg_list->length + bytes > builtCellBytes(style_.role)) {
    if (!hasRoom(1)) return false;
    request = &openCell();
  }
  ibv_sge& cell = *request->sg_list;
  auto* end = reinterpret_cast<std::byte*>(cell.addr) + std::exchange(cell.length, cell.length + bytes);
  std::memcpy(end, &record, sizeof record);
  if (payload != nullptr) std::memcpy(end + sizeof record, payload, record.size);
  return true;
}

ibv_send_wr& SendingLane::openCell() {
  const size_t offset = ringRoom(style_.role) + size_t{cells_++ % kCells} * builtCellBytes(style_.role);
  const CellHeader header{ring_->takeCredits(kRingQuarters)};
  std::memcpy(resources_->cells->pages.data() + offset, &header, sizeof header);
  --credits_;
  return queue().add(IBV_WR_SEND, resources_->cells->sge(offset, sizeof header), true);
}

Status SendingLane::poll(LaneSink& sink) {
  const Status completions = takeCompletions();
  BRAID_TRY(readRing(sink));
  BRAID_TRY(completions);
  if (ring_->creditsOwed() >= kRingQuarters / 2 && credits_ > 0 && queue().hasRoom(1)) {
    openCell();
    BRAID_TRY(postChain(false));
  }
  if (gate_.wantsProgress()) gate_.noteProgress({{queue().bytesCompleted(), roundTrip_}}, timing::now());
  return checkPeer();
}

Status SendingLane::takeCompletions() {
  const uint64_t bytesBefore = queue().bytesCompleted();
  std::array<ibv_wc, kCells> completions;
  auto count = pollCompletions(completions);
  BRAID_TRY(count.status());
  for (const ibv_wc& completion : std::span(completions).first(*count)) {
    if (completion.status != IBV_WC_SUCCESS) return explained(failureOf(completion));
  }
  if (*count == 0) return {};
  codec::countMovedByNic(queue().bytesCompleted() - bytesBefore);
  gate_.noteDelivered(queue().bytesCompleted());
  return {};
}

Status SendingLane::readRing(LaneSink& sink) {
  while (const RingEntry* entry = ring_->next()) {
    credits_ += entry->cellCredits;
    if (credits_ > kCells) return malformed("more receives returned than were used");
    if (entry->kind == RingEntry::Kind::kPieceBuffer) peersPieceBuffer_ = std::bit_cast<Window>(entry->label);
    if (entry->kind != RingEntry::Kind::kPacket) continue;
    auto place = sink.placePacket(entry->label, entry->size);
    BRAID_TRY(place.status());
    std::copy_n(ring_->payload(), entry->size, *place);
    BRAID_TRY(sink.packetLanded(entry->label, entry->size));
  }
  return {};
}

}  // namespace braid::verbs
