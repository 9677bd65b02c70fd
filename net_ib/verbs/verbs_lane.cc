#include "net_ib/verbs/verbs_lane.h"

#include <arpa/inet.h>
#include <sched.h>

#include <numeric>

#include "net_ib/verbs/region.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/util/bytes.h"
#include "plugin/transport/linger.h"

namespace braid::verbs {
namespace {

// A completion comes only at the end of a chain, so a long one is given the time that it needs at this rate.
constexpr uint64_t kSlowestBytesPerMs = 20'000;

}  // namespace

Result<std::unique_ptr<VerbsLane>> VerbsLane::open(const Port& port, const ConnectorFactory& connectors,
                                                   Side side) {
  auto lane = std::make_unique<VerbsLane>(port);
  auto cq = port.device->createCq(kSendDepth + kCells);  // after an error every request completes
  BRAID_TRY(cq.status());
  lane->cq_ = std::move(*cq);
  auto connector = connectors(side, queuePairOn(lane->cq_.get(), kSendDepth, kCells));
  BRAID_TRY(connector.status());
  lane->connector_ = std::move(*connector);
  return lane;
}

VerbsLane::~VerbsLane() {
  if (!socket_ || broken_) return;
  linger([this](Duration maxWait) {
    for (const Time start = timing::now(); queue_->awaitsCompletion() && drain(nullptr).ok(); sched_yield()) {
      if (timing::now() - start >= maxWait) return false;
    }
    return true;
  });
}

Status VerbsLane::meet(const Address& peers, int trafficClass, const LaneStyle& style) {
  style_ = style;
  reader_ = CellReader(style.staged);
  const Side peer = style.side == Side::kSender ? Side::kReceiver : Side::kSender;
  auto receiveCells = port_.device->pin(size_t{kCells} * postedCellBytes(style.role, peer, style.staged));
  BRAID_TRY(receiveCells.status());
  receiveCells_ = std::move(*receiveCells);
  auto sendCells = port_.device->pin(size_t{kCells} * builtCellBytes(style.role, style.side));
  BRAID_TRY(sendCells.status());
  sendCells_ = std::move(*sendCells);
  return connector_->meet(peers, trafficClass, [this](ibv_qp* qp) {
    std::array<uint32_t, kCells> all{};
    std::iota(all.begin(), all.end(), 0);
    return postReceives(qp, all);
  });
}

void VerbsLane::start() {
  queue_.emplace(connector_->qp(), connector_->inlineBytes(), std::move(sendCells_));
}

Status VerbsLane::probe(const Window& peersScratch) {
  reader_.peersScratch = peersScratch;
  // A device without immediates refuses the post itself.
  queue_->addWrite({}, peersScratch, 0, SendQueue::Notice::kImmediate);
  immediates_ = queue_->post(0, false) == 0;
  queue_->addRecord(
      {.kind = Record::Kind::kScratch, .label = std::bit_cast<Label>(port_.device->scratchWindow())});
  queue_->addRead(port_.device->scratch(), peersScratch);
  const int error = queue_->post(0, true);
  if (error == 0) return {};
  BRAID_TRY(drain(nullptr).status());  // the first request may have failed already
  return failure("cannot post", error);
}

Result<bool> VerbsLane::probeReturned() {
  BRAID_TRY(drain(nullptr).status());
  return !queue_->awaitsCompletion();
}

void VerbsLane::watchPeerThrough(Fd socket) {
  if (style_.role != LaneRole::kMessages) return;
  socket_ = std::move(socket);
  tcp::stopKeepalive(socket_);
}

Result<size_t> VerbsLane::send(std::span<const Frame> frames) {
  size_t taken = 0;
  bool hasPacket = false;
  for (; taken < frames.size(); ++taken) {
    const Frame& frame = frames[taken];
    if (frame.kind == Frame::Kind::kPacket) {
      if (!queue_->addRecord({Record::Kind::kPacket, 0, frame.size, frame.label}, frame.data)) break;
      hasPacket = true;
    } else if (frame.region == nullptr) {
      return Status(Blame::kUsage, "RDMA needs the memory handle that regMr gave");
    } else if (!addChunk(frame)) {
      break;
    }
  }
  framesTaken_ += taken;
  // In iWARP a send may complete once it is queued. A read returns only after all before it has arrived.
  if (hasPacket && port_.device->isIwarp() && reader_.peersScratch)
    queue_->addRead(port_.device->scratch(), *reader_.peersScratch);
  BRAID_TRY(postChain(taken > 0));
  return taken;
}

// False if part of it has to wait.
bool VerbsLane::addChunk(const Frame& frame) {
  using Notice = SendQueue::Notice;
  const uint32_t stagedBytes =
      (postedCellBytes(style_.role, style_.side, true) - kCellOverhead) / kLineBytes * kLineBytes;
  const Target& target = frame.target;
  while (firstChunkPosted_ < frame.size) {
    const uint32_t size =
        std::min(frame.size - firstChunkPosted_, style_.staged ? stagedBytes : Immediate::kMaxBytes);
    const uint32_t offset = target.offset + firstChunkPosted_;
    const ibv_sge source =
        static_cast<const VerbsRegion*>(frame.region)->piece(frame.data + firstChunkPosted_, size);
    const Notice notice = !immediates_                        ? Notice::kRecord
                          : size > style_.separateNoticeBytes ? Notice::kSeparateImmediate
                                                              : Notice::kImmediate;
    const bool added = style_.staged
                           ? queue_->addGathered({Record::Kind::kStaged, target.slot, size, {offset}}, source)
                           : queue_->addWrite(source, {target.window.address + offset, target.window.key},
                                              target.slot, notice);
    if (!added) return false;
    firstChunkPosted_ += size;
  }
  firstChunkPosted_ = 0;
  return true;
}

Status VerbsLane::postChain(bool signal) {
  if (!queue_->hasChain()) return {};
  const int error = queue_->post(framesTaken_, signal);
  if (error == 0) return {};
  return explained({Blame::kPeer,
                    failure("the queue pair takes no more work; the peer may have closed", error).message()});
}

Status VerbsLane::postReceives(ibv_qp* qp, std::span<const uint32_t> cells) {
  if (cells.empty()) return {};
  const auto cellBytes = static_cast<uint32_t>(receiveCells_->pages.size() / kCells);
  std::array<ibv_sge, kCells> pieces;
  std::array<ibv_recv_wr, kCells> chain;
  for (size_t i = 0; i < cells.size(); ++i) {
    pieces[i] = receiveCells_->piece(size_t{cells[i]} * cellBytes, cellBytes);
    chain[i] = {kFirstReceiveId + cells[i], i + 1 < cells.size() ? &chain[i + 1] : nullptr, &pieces[i], 1};
  }
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp, chain.data(), &refused);
  return error == 0 ? Status() : failure("cannot post a receive", error);
}

Status VerbsLane::poll(LaneSink& sink) {
  auto completions = drain(&sink);
  BRAID_TRY(completions.status());
  if (*completions == 0) return checkPeer();
  queue_->addCreditsIfDue();
  (void)postChain(false);  // a broken queue pair shows in the completions, after what has arrived
  return {};
}

// The peer's NIC answers a read without its process.
Health VerbsLane::health(Attention attention, Time now) {
  Health health;
  if (attention == Attention::kIdle) {
    probedAt_.reset();
    return health;
  }
  connector_->describeRetries(health);
  if (std::exchange(probedAt_, queue_->completedRequests()) != queue_->completedRequests()) quietSince_ = now;
  const bool awaited = std::exchange(awaitedAtProbe_, queue_->awaitsCompletion());
  if (queue_->awaitsCompletion() && !awaited) quietSince_ = now;
  if (queue_->awaitsCompletion()) {
    health.overdue =
        now - quietSince_ - std::chrono::milliseconds(queue_->bytesAwaited() / kSlowestBytesPerMs);
  } else if (attention == Attention::kProbing && reader_.peersScratch &&
             now - quietSince_ >= timing::kRdmaProbeInterval) {
    quietSince_ = now;
    awaitedAtProbe_ = true;
    queue_->addRead(port_.device->scratch(), *reader_.peersScratch);
    health.ended = !postChain(true).ok();
  }
  return health;
}

void VerbsLane::abandon() {
  broken_ = true;
  if (socket_) tcp::resetOnClose(socket_);
}

// With no sink, what arrives is dropped.
Result<int> VerbsLane::drain(LaneSink* sink) {
  std::array<ibv_wc, kCells> completions;
  const int count = ibv_poll_cq(cq_.get(), completions.size(), completions.data());
  if (count < 0) return explained(failure("cannot poll for completions", count));
  std::array<uint32_t, kCells> emptied;
  size_t cells = 0;
  Status refused;  // the send queue's completions that follow still count
  for (const ibv_wc& completion : std::span(completions).first(count)) {
    if (completion.status != IBV_WC_SUCCESS) {
      const Status failed = explained(failureOf(completion));
      return refused.ok() ? failed : refused;
    }
    if (completion.wr_id == SendQueue::kSignalled) queue_->completed();
    if (completion.wr_id < kFirstReceiveId || sink == nullptr || !refused.ok()) continue;
    refused = received(completion, *sink);
    emptied[cells++] = completion.wr_id - kFirstReceiveId;
  }
  BRAID_TRY(refused);
  if (postReceives(connector_->qp(), std::span(emptied).first(cells)).ok()) queue_->receivesPosted(cells);
  return count;
}

Status VerbsLane::received(const ibv_wc& completion, LaneSink& sink) {
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    const uint32_t packed = ntohl(completion.imm_data);
    return Immediate::sizeOf(packed) == 0
               ? Status()
               : sink.chunkLanded(Immediate::slotOf(packed), Immediate::sizeOf(packed));
  }
  const size_t cellBytes = receiveCells_->pages.size() / kCells;
  std::span<const std::byte> rest(
      receiveCells_->pages.data() + (completion.wr_id - kFirstReceiveId) * cellBytes,
      std::min<size_t>(completion.byte_len, cellBytes));
  CellHeader header{};
  if (!takeFrom(rest, header) || header.credits > kCells)
    return malformed("an RDMA message without a proper header");
  queue_->creditsArrived(header.credits);
  if (!queue_->creditsAreSound()) return malformed("more receives returned than were used");
  return reader_.read(rest, sink);
}

// The verdict comes one check late, so that whatever the peer sent last has been polled.
Status VerbsLane::checkPeer() {
  const Time now = timing::now();
  if (!socket_ || now < nextPeerCheck_) return {};
  nextPeerCheck_ = now + timing::kRdmaSocketInterval;
  if (!peerGone_.ok()) return explained(peerGone_);
  std::byte none{};
  peerGone_ = tcp::receiveSome(socket_, {&none, 1}).status();
  return {};
}

Status VerbsLane::explained(const Status& cause) {
  broken_ = true;
  return port_.isActive()
             ? cause
             : Status(Blame::kSystem, port_.name() + " is down; " + cause.message(), Code::kLinkDown);
}

}  // namespace braid::verbs
