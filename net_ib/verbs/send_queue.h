#pragma once

#include <array>

#include "net_ib/verbs/library.h"
#include "plugin/base/util/ring.h"
#include "plugin/transport/region.h"

namespace braid::verbs {

// Builds a chain of work requests and posts it with one doorbell, within the queue's depth.
class SendQueue {
 public:
  static constexpr uint64_t kSignalled = 1;  // the wr_id of a chain's last request

  // Room comes back only with a completion, so one is asked for after `maxUnsignalled` requests.
  SendQueue(ibv_qp* qp, uint32_t inlineBytes, uint32_t depth, uint32_t maxUnsignalled)
      : qp_(qp), inlineBytes_(inlineBytes), depth_(depth), maxUnsignalled_(maxUnsignalled) {}

  // With one more to spare, for a read at the end of the chain.
  bool hasRoom(uint32_t requests) const {
    return length_ + requests < kMaxChained && added_.requests - done_.requests + requests < depth_;
  }
  // Only Braid's `own` memory may go inline: the CPU must not read a GPU's.
  ibv_send_wr& add(ibv_wr_opcode opcode, const ibv_sge& data, bool own, const Window& remote = {});
  // The last request of the chain if it is a SEND from one buffer.
  ibv_send_wr* openSend();
  void countPayload(uint32_t bytes) { added_.bytes += bytes; }

  bool hasChain() const { return length_ > 0; }
  // settled() reaches `frames` on this chain's completion or a later one's. Gives 0 or the provider's error.
  int post(uint64_t frames, bool signal);
  void completed();

  uint64_t settled() const { return done_.frames; }
  bool awaitsCompletion() const { return !marks_.empty(); }
  uint32_t completedRequests() const { return done_.requests; }
  uint64_t bytesAdded() const { return added_.bytes; }
  uint64_t bytesCompleted() const { return done_.bytes; }

 private:
  static constexpr uint32_t kMaxChained = 32;
  static constexpr uint32_t kMaxSignalled = 128;

  // Running totals at the end of a chain.
  struct Mark {
    uint32_t requests = 0;
    uint64_t frames = 0;
    uint64_t bytes = 0;  // of chunks, as they travel
  };

  ibv_qp* qp_;
  uint32_t inlineBytes_;
  uint32_t depth_;
  uint32_t maxUnsignalled_;
  Mark added_;
  Mark done_;
  uint32_t unsignalled_ = 0;
  Ring<Mark, kMaxSignalled> marks_;

  uint32_t length_ = 0;
  std::array<ibv_send_wr, kMaxChained> chain_;
  std::array<std::array<ibv_sge, 2>, kMaxChained> pieces_;
};

}  // namespace braid::verbs
