#pragma once

#include "plugin/core/connection/connection.h"
#include "plugin/core/datapath/matcher.h"

namespace braid {

class RecvConnection final : public Connection {
 public:
  explicit RecvConnection(Reach reach);

  // Whether a lane on this rail could reach the connection's memory.
  Status admit(size_t rail);
  // A lane of a later epoch fences all others, and one of an earlier epoch is closed.
  void attach(OpenedLane opened);
  // It has had the lanes that a connection needs.
  bool established() const { return established_; }

  // Null means that all requests are in use. A `standing` receive may wait for ever without being a stall.
  Result<Request*> receive(std::span<const RecvBuffer> buffers, bool standing = false);
  Result<bool> test(Request& request, int* sizes) override;
  // On return the GPU sees all that has landed.
  Status flush(const Registration& memory, const std::byte* data);
  void close() override;

 private:
  Status advance(bool tending) override;
  Status mend(Time now) override;
  void lose(QueuedLane& lane, Breach breach) override;
  const PathSearch* search() const override { return complaint_.get(); }
  bool pending() const override { return openRequests_ > 0; }
  uint32_t landed() override { return matcher_.landed(); }
  bool hasOpenRequestIn(const Registration* memory) override { return matcher_.hasOpenSlotIn(memory); }
  void releaseMemory() override { matcher_.releaseMemory(); }
  void stopCalling() override { complaint_.reset(); }
  const char* waitingFor() override {
    return matcher_.awaitsChunks() ? "the rest of a message" : "the peer to send";
  }

  bool done(const RecvRequest& request);
  void beginEpoch(uint32_t epoch);
  void noteBreach(Breach breach);
  void complain(Time start);
  Status pollBulkLanes();
  void drainMessageLane();
  bool grantsDue();
  bool reportDue(bool idle);
  void sendReport(bool granting);
  std::byte* addGrant(std::byte* end, const Slot& slot);

  bool wantsMore() const override { return tending_ || matcher_.awaitsAnything(); }
  Result<std::byte*> placePacket(const Label& label, uint32_t size) override;
  Status packetLanded(const Label& label, uint32_t size) override;
  std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size) override;
  Status chunkLanded(uint16_t slot, uint32_t size) override;

  bool tending_ = false;
  bool grantsWanted_ = true;
  bool senderWaits_ = false;  // for news of chunks
  bool senderListens_ = false;
  bool epochIsOpening_ = true;
  std::atomic<bool> established_{false};
  wire::Kind nextReport_ = wire::Kind::kReport;
  uint32_t epoch_ = 0;
  uint64_t reports_ = 0;
  uint64_t settledReports_ = 0;
  uint64_t receives_ = 0;
  uint64_t groupedReceives_ = 0;
  Time complainFrom_{};
  std::unique_ptr<PathSearch> complaint_;
  wire::Report reported_{};
  wire::BulkLaneSet bulkLanes_ = 0;
  uint32_t* polledBulkTotal_ = nullptr;
  Matcher matcher_{this, registry_};
  std::array<uint32_t, kMostBulkLanes> bulkTotals_{};
  std::array<std::byte, wire::kMostReportBytes> report_{};
};

}  // namespace braid
