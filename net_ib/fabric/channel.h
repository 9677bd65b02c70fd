// One lane's traffic on the shared endpoint. Any thread that makes the exchange progress may run it, so all
// calls hold the exchange's mutex, and what arrives waits in an inbox for the lane's own poll.
#pragma once

#include <map>

#include "net_ib/fabric/exchange.h"
#include "plugin/base/util/ring.h"

namespace braid::ofi {

class Channel final : public OperationOwner {
 public:
  Channel(Exchange& exchange, Side side) : exchange_(exchange), side_(side) {}

  // Set-up, in this order.
  Result<LaneKey> join();
  Status meet(std::span<const std::byte> peersName, LaneKey peersKey);
  // Chunks are located through it.
  void deliverTo(LaneSink& sink) { sink_ = &sink; }

  // Stops all new work. Once usesMemory() is false, or the endpoint is closed, it may leave.
  void halt();
  bool usesMemory() const { return piecesInMemory_ > 0; }
  void leave() { exchange_.leave(key_, peer_, *this); }

  // As Lane::send, but a failure is kept for failure().
  size_t send(std::span<const Frame> frames);
  // Needs no lock.
  uint64_t settled() const { return settled_.load(std::memory_order_acquire); }
  // Sends an empty cell, unless something else is unanswered.
  void probe();
  // Nobody is left to miss what is unacknowledged.
  void peerEnded();

  bool awaitsAck() const { return acknowledged_ != sent_ || probeDue_; }
  bool awaitsPeer() const { return awaitsAck() || refused_ || piecesComing_ > 0 || !outgoing_.empty(); }
  // Changes whenever something that was awaited comes.
  uint64_t answers() const { return answers_; }
  const Status& failure() const { return failure_; }

  // kPacket and kLanded records.
  std::vector<std::byte>& inbox() { return inbox_; }

  // For the exchange.
  Ack ack() const { return {peersKey_, received_}; }
  void ackLeft() { packetsSinceAck_ = 0; }
  void acknowledged(uint32_t cells);
  void arrived(const CellHeader& header, std::span<const std::byte> records);
  void advance();
  void completed(const Operation& operation, const Completion& completion) override;
  void fail(const Status& cause);

 private:
  // How many frames and chunks had been taken once a cell was sent.
  struct Mark {
    uint64_t frames;
    uint32_t chunks;
  };
  struct Outgoing {
    Range unsent;
    size_t unfinished;
  };
  struct Incoming {
    Range unasked;
    uint16_t slot;
  };

  bool working() const { return failure_.ok() && !halted_; }
  template <class Fill>
  bool sendCell(bool urgent, Fill fill);
  std::optional<Range> sourceOf(const Frame& chunk);
  static std::byte* addFrame(const Frame& frame, std::byte* at, const std::byte* end);
  void settle();

  Status read(std::span<const std::byte> records);
  Status keep(Record::Kind kind, std::span<const std::byte> body);
  Status expectChunk(const ChunkNotice& notice);
  Status askForPieces();
  Status sendPieces();

  Exchange& exchange_;
  const Side side_;
  LaneKey key_ = 0;
  LaneKey peersKey_ = 0;
  Peer* peer_ = nullptr;
  LaneSink* sink_ = nullptr;
  Status failure_;
  bool halted_ = false;
  bool probeDue_ = false;
  bool refused_ = false;  // the provider said "try again" to the last cell
  uint64_t answers_ = 0;
  uint32_t piecesInMemory_ = 0;

  // Cells that go.
  uint32_t sent_ = 0;
  uint32_t acknowledged_ = 0;
  uint64_t framesTaken_ = 0;
  std::atomic<uint64_t> settled_{0};
  Ring<Mark, kMaxOpenCells> marks_;

  // Cells that come. Providers match in order, but may complete in any.
  uint32_t received_ = 0;
  uint32_t packetsSinceAck_ = 0;
  std::map<uint32_t, std::vector<std::byte>> early_;
  std::vector<std::byte> inbox_;

  // Chunks that go.
  Ring<Outgoing, kMaxOpenChunks> outgoing_;
  uint32_t chunksFinished_ = 0;
  uint32_t chunksPosted_ = 0;
  Ring<PieceWanted, kMaxOpenPieces> wanted_;

  // Chunks that come.
  Ring<Incoming, kMaxOpenChunks> incoming_;
  uint32_t piecesComing_ = 0;
  Ring<PieceWanted, kMaxOpenPieces> untold_;
};

}  // namespace braid::ofi
