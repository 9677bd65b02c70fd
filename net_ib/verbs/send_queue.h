#pragma once

#include "net_ib/verbs/cells.h"
#include "net_ib/verbs/device.h"
#include "plugin/base/util/ring.h"

namespace braid::verbs {

// Builds a chain of work requests and posts it with one doorbell. It keeps within the queue's depth, and
// within the receives that the peer has posted: on eRDMA a missing one may end the connection.
//
// Each add gives false, and adds nothing, if there is no room now.
class SendQueue {
 public:
  static constexpr uint64_t kSignalled = 1;  // the wr_id of a chain's last request

  SendQueue(ibv_qp* qp, uint32_t inlineBytes, std::unique_ptr<PinnedBuffer> cells);

  // Packs the record into the chain's last cell if it fits there.
  bool addRecord(const Record& record, const std::byte* payload = nullptr);
  // A cell of one record, whose payload the NIC reads from registered memory.
  bool addGathered(const Record& record, const ibv_sge& payload);
  // A write and what tells the peer of it: an immediate, perhaps on an empty write of its own, or a record.
  enum class Notice { kImmediate, kSeparateImmediate, kRecord };
  bool addWrite(const ibv_sge& source, const Window& target, uint16_t slot, Notice notice);
  // There is always room for one at the end of a chain.
  void addRead(const ibv_sge& destination, const Window& source);

  void creditsArrived(uint32_t count) { credits_ += count; }
  void receivesPosted(uint32_t count) { creditsOwed_ += count; }
  bool creditsAreSound() const { return credits_ <= kCells; }
  // Adds an empty cell if the peer would otherwise run short.
  void addCreditsIfDue();

  bool hasChain() const { return length_ > 0; }
  // `frames` is the lane's count, which settled() reaches on this chain's completion or a later one's.
  // Gives 0 or the provider's error.
  int post(uint64_t frames, bool signal);
  void completed();

  uint64_t settled() const { return done_.frames; }
  bool awaitsCompletion() const { return !marks_.empty(); }
  uint32_t completedRequests() const { return done_.requests; }
  uint64_t bytesAwaited() const { return added_.bytes - done_.bytes; }

 private:
  static constexpr uint32_t kMaxChained = 32;

  // Running totals at the end of a chain.
  struct Mark {
    uint32_t requests = 0;
    uint32_t cells = 0;
    uint64_t frames = 0;
    uint64_t bytes = 0;  // of chunks
  };

  bool hasRoom(uint32_t requests, uint32_t cells, uint32_t credits) const;
  ibv_send_wr& addRequest(ibv_wr_opcode opcode, const ibv_sge& data);
  void openCell();
  void append(const Record& record, const std::byte* payload);

  ibv_qp* qp_;
  uint32_t inlineBytes_;
  std::unique_ptr<PinnedBuffer> cells_;
  uint32_t cellBytes_;
  uint32_t credits_ = kCells;
  uint32_t creditsOwed_ = 0;
  Mark added_;
  Mark done_;
  uint32_t unsignalled_ = 0;
  Ring<Mark, kSendDepth> marks_;

  uint32_t length_ = 0;
  ibv_sge* openCell_ = nullptr;
  std::array<ibv_send_wr, kMaxChained> chain_;
  std::array<std::array<ibv_sge, 2>, kMaxChained> pieces_;
};

}  // namespace braid::verbs
