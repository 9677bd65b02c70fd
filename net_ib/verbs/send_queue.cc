#include "net_ib/verbs/send_queue.h"

#include <arpa/inet.h>

#include <cstring>

namespace braid::verbs {
namespace {

// Room comes back only with a completion, so one is asked for at least this often.
constexpr uint32_t kMaxUnsignalled = kCells / 4;

}  // namespace

SendQueue::SendQueue(ibv_qp* qp, uint32_t inlineBytes, std::unique_ptr<PinnedBuffer> cells)
    : qp_(qp),
      inlineBytes_(inlineBytes),
      cells_(std::move(cells)),
      cellBytes_(cells_->pages.size() / kCells) {}

// One request is kept back for a read, and one credit for returning credits, or both ends could run dry.
bool SendQueue::hasRoom(uint32_t requests, uint32_t cells, uint32_t credits) const {
  return length_ + requests < kMaxChained && added_.requests - done_.requests + requests < kSendDepth &&
         added_.cells - done_.cells + cells <= kCells && credits < credits_;
}

bool SendQueue::addRecord(const Record& record, const std::byte* payload) {
  const uint32_t bytes = sizeof record + (payload == nullptr ? 0 : padded(record.size));
  if (openCell_ == nullptr || openCell_->length + bytes > cellBytes_) {
    if (!hasRoom(1, 1, 1)) return false;
    openCell();
  }
  append(record, payload);
  return true;
}

bool SendQueue::addGathered(const Record& record, const ibv_sge& payload) {
  if (!hasRoom(1, 1, 1)) return false;
  openCell();
  append(record, nullptr);
  ibv_send_wr& request = chain_[length_ - 1];
  request.sg_list[request.num_sge++] = payload;
  added_.bytes += payload.length;
  openCell_ = nullptr;
  return true;
}

bool SendQueue::addWrite(const ibv_sge& source, const Window& target, uint16_t slot, Notice notice) {
  if (!hasRoom(notice == Notice::kImmediate ? 1 : 2, notice == Notice::kRecord ? 1 : 0, 1)) return false;
  const auto write = [&](ibv_wr_opcode opcode, const ibv_sge& data) {
    ibv_send_wr& request = addRequest(opcode, data);
    request.wr.rdma = {target.address, static_cast<uint32_t>(target.key)};
    request.imm_data = htonl(Immediate::pack(slot, source.length));
  };
  added_.bytes += source.length;
  if (notice != Notice::kImmediate) write(IBV_WR_RDMA_WRITE, source);
  if (notice == Notice::kRecord) return addRecord({Record::Kind::kWritten, slot, source.length});
  write(IBV_WR_RDMA_WRITE_WITH_IMM, notice == Notice::kImmediate ? source : ibv_sge{});
  --credits_;
  return true;
}

void SendQueue::addRead(const ibv_sge& destination, const Window& source) {
  addRequest(IBV_WR_RDMA_READ, destination).wr.rdma = {source.address, static_cast<uint32_t>(source.key)};
}

void SendQueue::addCreditsIfDue() {
  if (creditsOwed_ >= kCells / 2 && hasRoom(1, 1, 0)) openCell();
}

ibv_send_wr& SendQueue::addRequest(ibv_wr_opcode opcode, const ibv_sge& data) {
  openCell_ = nullptr;
  pieces_[length_][0] = data;
  chain_[length_] = {
      .sg_list = pieces_[length_].data(), .num_sge = data.length == 0 ? 0 : 1, .opcode = opcode};
  if (length_ > 0) chain_[length_ - 1].next = &chain_[length_];
  ++added_.requests;
  return chain_[length_++];
}

void SendQueue::openCell() {
  const ibv_sge cell = cells_->piece(size_t{added_.cells++ % kCells} * cellBytes_, sizeof(CellHeader));
  const CellHeader header{std::exchange(creditsOwed_, 0)};
  std::memcpy(reinterpret_cast<void*>(cell.addr), &header, sizeof header);
  openCell_ = addRequest(IBV_WR_SEND, cell).sg_list;
  --credits_;
}

void SendQueue::append(const Record& record, const std::byte* payload) {
  auto* end = reinterpret_cast<std::byte*>(openCell_->addr) + openCell_->length;
  std::memcpy(end, &record, sizeof record);
  if (payload != nullptr) std::memcpy(end + sizeof record, payload, record.size);
  openCell_->length += sizeof record + (payload == nullptr ? 0 : padded(record.size));
}

int SendQueue::post(uint64_t frames, bool signal) {
  const uint32_t length = std::exchange(length_, 0);
  openCell_ = nullptr;
  for (ibv_send_wr& request : std::span(chain_).first(length)) {
    if (request.opcode == IBV_WR_SEND && request.num_sge == 1 && request.sg_list->length <= inlineBytes_) {
      request.send_flags = IBV_SEND_INLINE;
    }
  }
  unsignalled_ += length;
  signal |= unsignalled_ >= kMaxUnsignalled;
  if (signal) {
    chain_[length - 1].send_flags |= IBV_SEND_SIGNALED;
    chain_[length - 1].wr_id = kSignalled;
  }
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(qp_, chain_.data(), &refused)) {
    // Only a refused probe is survived, and that is one write with an immediate.
    added_.requests -= length;
    ++credits_;
    return error;
  }
  added_.frames = frames;
  if (signal) {
    marks_.push(added_);
    unsignalled_ = 0;
  }
  return 0;
}

void SendQueue::completed() {
  done_ = marks_.front();
  marks_.pop();
}

}  // namespace braid::verbs
