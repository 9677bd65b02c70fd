#pragma once

#include "plugin/core/connection.h"
#include "plugin/core/matcher.h"

namespace braid {

class RecvConnection final : public Connection {
 public:
  RecvConnection(Rail& rail, std::string peer);

  // Null means that all requests are in use.
  Result<Request*> receive(std::span<const RecvBuffer> buffers);
  Result<bool> test(Request& request, int* sizes) override;
  void close() override;

 private:
  Status advance(bool tending) override;
  bool hasOpenRequestIn(const Region* region) override { return matcher_.hasOpenSlotIn(region); }
  void releaseMemory() override { matcher_.releaseMemory(); }

  bool done(const RecvRequest& request);
  void pollBulkLanes();
  bool grantsDue();
  bool reportDue(bool idle);
  void sendReport(bool granting);

  bool wantsMore() const override { return tending_ || matcher_.awaitsAnything(); }
  Result<std::byte*> placePacket(const Label& label, uint32_t size) override;
  Status packetLanded(const Label& label, uint32_t size) override;
  std::byte* locateChunk(uint16_t slot, uint32_t offset, uint32_t size) override;
  Status chunkLanded(uint16_t slot, uint32_t size) override;

  bool tending_ = false;
  bool grantsWanted_ = true;
  bool senderWaits_ = false;  // for news of chunks
  bool senderListens_ = true;
  Status lostBulkLane_;
  uint64_t reports_ = 0;
  uint64_t receives_ = 0;
  uint64_t groupedReceives_ = 0;
  wire::Report reported_{};
  uint32_t* polledBulkTotal_ = nullptr;
  Matcher matcher_{this};
  std::array<uint32_t, kMostBulkLanes> bulkTotals_{};
  std::array<std::byte, wire::kMostReportBytes> report_{};
};

}  // namespace braid
