#pragma once

#include "plugin/core/connection/connection.h"
#include "plugin/core/datapath/matcher.h"

namespace braid {

struct FlushRequest : Request {
  const Registration* memory = nullptr;
  const std::byte* data = nullptr;
  MemoryRegistry::FlushTickets tickets{};
};

class RecvConnection final : public Connection {
 public:
  explicit RecvConnection(PeerPaths peerPaths);

  // A lane of a later epoch fences all others, and one of an earlier epoch is closed.
  void attach(OpenedLane opened);
  // For one that NCCL never gets. Its sender tries again.
  void discard();

  // Null means that all requests are in use. A `standing` receive may wait for ever without being a stall.
  Result<Request*> receive(std::span<const RecvBuffer> buffers, bool standing = false);
  Result<bool> test(Request& request, int* sizes) override;
  // Once it is done, the GPU sees all that has landed. Null means that it is done already.
  Result<Request*> flush(const Registration& memory, const std::byte* data);
  void close() override;

 private:
  Status advance(bool inTick) override;
  Next recover(std::unique_lock<QuickLock>& lock, Time now) override;
  void lose(QueuedLane& lane, PathFault fault) override;
  bool pending() const override { return openRequests_ > 0; }
  uint32_t landed() override { return matcher_.landed(); }
  bool hasOpenRequestIn(const Registration* memory) override { return matcher_.hasOpenSlotIn(memory); }
  void releaseMemory() override { matcher_.releaseMemory(); }
  const char* waitingFor() override {
    return matcher_.awaitsChunks() ? "the rest of a message" : "the peer to send";
  }

  bool done(const RecvRequest& request);
  Result<bool> testFlush(FlushRequest& request);
  void beginEpoch();
  void retire(QueuedLane& lane);
  void failAfterDraining(const Status& cause);
  void stopReporting();
  std::optional<DialRequest> reconnectRequest(Time now) const;
  PathSearch::Outcome pursue(const std::optional<DialRequest>& request, Time now);
  Status pollBulkLanes();
  void drainMessageLane();
  void finishInPlace();
  void report(bool idle);
  bool grantsDue();
  bool reportDue(bool idle);
  void sendReport(bool granting);
  std::byte* addGrant(std::byte* end, const Slot& slot);

  bool wantsMore() const override { return inTick_ || matcher_.awaitsAnything(); }
  Result<std::byte*> placePacket(const Label& label, uint32_t size) override;
  Status packetLanded(const Label& label, uint32_t size) override;
  std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size) override;
  Status chunkLanded(uint16_t slot, uint32_t size) override;
  Status claimed(uint16_t slot, uint32_t size) override;

  bool inTick_ = false;
  uint32_t grantFromBytes_ = 0;
  bool senderWaits_ = false;  // for news of chunks
  bool owesEagerAck_ = false;
  bool senderListens_ = false;
  wire::Kind nextReport_ = wire::Kind::kReport;
  uint64_t reports_ = 0;
  uint64_t settledReports_ = 0;
  uint64_t receives_ = 0;
  uint64_t groupedReceives_ = 0;
  // These three are only the background thread's.
  DialRequest request_;
  Time nextRequest_{};
  std::unique_ptr<PathSearch> search_;
  wire::Report reported_{};
  wire::BulkLaneSet bulkLanes_ = 0;
  uint32_t* polledBulkTotal_ = nullptr;
  std::array<uint32_t, kMaxBulkLanes> bulkTotals_{};
  std::array<std::byte, wire::kMaxReportBytes> report_{};
  Matcher matcher_{this, registry_};
  Pool<FlushRequest, kMaxSlots / kMaxBuffersInReceive> flushes_;
};

}  // namespace braid
