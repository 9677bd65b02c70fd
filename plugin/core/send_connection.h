#pragma once

#include "plugin/base/pool.h"
#include "plugin/core/connection.h"
#include "plugin/core/send_log.h"
#include "plugin/core/striper.h"

namespace braid {

struct SendRequest : Request {
  enum class State : uint8_t { kFree, kOpen, kDelivered };

  const std::byte* data = nullptr;
  const Region* region = nullptr;
  uint32_t size = 0;
  int tag = 0;
  State state = State::kFree;
  uint16_t unsettledChunks = 0;
  // Of an eager message:
  uint32_t sequence = 0;
  uint64_t settledAt = 0;
  std::byte* copy = nullptr;
};

// Opens a connection's bulk lanes once it turns out to need them.
class BulkLaneSource {
 public:
  virtual ~BulkLaneSource() = default;

  // Adds the lanes that have become ready. False once no more will come.
  virtual bool poll(std::vector<OpenedLane>& ready) = 0;
};

class SendConnection final : public Connection {
 public:
  static constexpr size_t kMostRequests = kMostSlots;

  SendConnection(Rail& rail, std::string peer, wire::EagerLimits limits,
                 std::unique_ptr<BulkLaneSource> bulkSource);

  // Null means that all requests are in use.
  Result<Request*> send(const std::byte* data, size_t size, int tag, const Region* region);
  Result<bool> test(Request& request, int* sizes) override;
  void close() override;

 private:
  // The in-place message whose chunks are being queued.
  struct Cut {
    SendRequest* request = nullptr;
    Target target;
  };

  Status advance(bool tending) override;
  bool hasOpenRequestIn(const Region* region) override;
  void releaseMemory() override { log_.releaseMemory(); }

  bool done(const SendRequest& request) const;
  Status exchange(bool tending);
  Status dispatch();
  bool mayGoEagerly(const SendRequest& request);
  void sendEager(SendRequest& request);
  Status sendInPlace(SendRequest& request, wire::Grant grant);
  void queueChunks();
  void steerGrants();
  void adoptBulkLanes();
  Status flush();
  void finishEager();
  Status pollLanes();

  bool wantsMore() const override { return true; }
  Result<std::byte*> placePacket(const Label& label, uint32_t size) override;
  Status packetLanded(const Label& label, uint32_t size) override;
  std::byte* locateChunk(uint16_t /*slot*/, uint32_t /*offset*/, uint32_t /*size*/) override {
    return nullptr;
  }
  Status chunkLanded(uint16_t /*slot*/, uint32_t /*size*/) override {
    return malformed("a chunk for a sender");
  }

  bool justPosted_ = false;
  bool starved_ = false;  // all that waits, waits for a grant or credit
  bool grantsWanted_ = true;
  bool carriesBulk_ = false;
  bool bulkLanesToCome_;
  uint32_t mostEagerBytes_;
  uint32_t eagerInARow_ = 0;
  uint32_t openInPlace_ = 0;
  size_t batchBytes_ = 0;
  uint64_t messagesSent_ = 0;
  uint64_t bytesSent_ = 0;
  Cut cut_;
  Striper striper_;
  std::unique_ptr<BulkLaneSource> bulkSource_;
  Ring<SendRequest*, kMostRequests> waiting_;
  Ring<SendRequest*, kMostRequests> unsettled_;
  SendLog log_;
  Pool<SendRequest, kMostRequests> requests_;
  std::array<std::byte, wire::kMostReportBytes> report_{};
};

}  // namespace braid
