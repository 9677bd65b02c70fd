#include "net_ib/verbs/send_queue.h"

#include <span>
#include <utility>

namespace braid::verbs {

ibv_send_wr& SendQueue::add(ibv_wr_opcode opcode, const ibv_sge& data, bool own, const Window& remote) {
  pieces_[length_][0] = data;
  ibv_send_wr& request = chain_[length_];
  request = {.sg_list = pieces_[length_].data(),
             .num_sge = data.length == 0 ? 0 : 1,
             .opcode = opcode,
             .send_flags = own ? unsigned{IBV_SEND_INLINE} : 0};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  if (length_ > 0) chain_[length_ - 1].next = &request;
  ++length_;
  ++added_.requests;
  return request;
}

ibv_send_wr* SendQueue::openSend() {
  ibv_send_wr* last = length_ == 0 ? nullptr : &chain_[length_ - 1];
  return last != nullptr && last->opcode == IBV_WR_SEND && last->num_sge == 1 ? last : nullptr;
}

int SendQueue::post(uint64_t frames, bool signal) {
  const uint32_t length = std::exchange(length_, 0);
  for (ibv_send_wr& request : std::span(chain_).first(length)) {
    if (request.num_sge != 1 || request.sg_list->length > inlineBytes_) request.send_flags = 0;
  }
  unsignalled_ += length;
  signal |= unsignalled_ >= maxUnsignalled_;
  if (signal) {
    chain_[length - 1].send_flags |= IBV_SEND_SIGNALED;
    chain_[length - 1].wr_id = kSignalled;
  }
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(qp_, chain_.data(), &refused)) {
    added_.requests -= length;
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
