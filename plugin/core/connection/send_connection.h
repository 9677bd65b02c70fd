#pragma once

#include "plugin/base/util/pool.h"
#include "plugin/core/connection/connection.h"
#include "plugin/core/datapath/batcher.h"
#include "plugin/core/datapath/send_log.h"
#include "plugin/core/datapath/striper.h"
#include "plugin/core/path/path_selector.h"

namespace braid {

struct SendRequest : Request {
  enum class State : uint8_t { kFree, kOpen, kDelivered };

  const std::byte* data = nullptr;
  const Registration* memory = nullptr;
  uint32_t size = 0;
  int tag = 0;
  State state = State::kFree;
  bool copied = false;
  uint16_t unsettledChunks = 0;
  uint32_t sequence = 0;
  // Of an eager message:
  uint64_t settledAt = 0;
  std::byte* copy = nullptr;

  bool inPlace() const { return copy == nullptr; }
  void keepCopy() {
    if (!std::exchange(copied, true)) std::copy_n(data, size, copy);
  }
};

class SendConnection final : public Connection {
 public:
  static constexpr size_t kMaxRequests = kMaxSlots;

  // The lanes are on the first path. Without them it starts by recovering.
  SendConnection(PeerPaths peerPaths, Result<std::vector<OpenedLane>> lanes, wire::EagerLimits limits,
                 uint32_t bulkLanes);

  // Null means that all requests are in use.
  Result<Request*> send(const std::byte* data, size_t size, int tag, const Registration* memory);
  Result<bool> test(Request& request, int* sizes) override;
  void close() override;

  // The receiver has found a fault in the lanes of this epoch, on its rail `reconnectRequest.rail`.
  void onReconnectRequest(uint32_t epoch, const PathFault& reconnectRequest);

 private:
  // The in-place message whose chunks are being queued.
  struct Cut {
    SendRequest* request = nullptr;
    Target target;
  };

  Status advance(bool inTick) override;
  Status recover(Time now) override;
  void lose(QueuedLane& lane, PathFault pathFault) override;
  const PathSearch* search() const override { return pathSelector_.urgentSearch(); }
  bool pending() const override {
    return openRequests_ > 0 || !log_.empty() || (resuming_ && lanes_.messages);
  }
  uint32_t landed() override { return log_.landed(); }
  bool hasOpenRequestIn(const Registration* memory) override;
  void releaseMemory() override { log_.releaseMemory(); }
  void stopDialing() override { pathSelector_.stop(); }
  const char* waitingFor() override {
    return starved_ && openInPlace_ == 0 ? "the peer to post a receive" : "the peer to take data";
  }

  static bool done(const SendRequest& request);
  Status exchange(bool inTick);
  Status dispatch();
  bool mayGoEagerly(const SendRequest& request, const wire::Grant* grant) const;
  void sendEager(SendRequest& request);
  Status sendInPlace(SendRequest& request, const wire::Grant& grant, bool claims);
  void queueChunks();
  void steerGrants();
  Status flush();
  void finishEager();
  Status pollLanes();
  Status addGrants(const wire::Report& report);
  Status noteBulkLanes(const wire::Report& report);
  void acknowledge(uint32_t landed);

  void dropLanes();
  Status adopt(PathSelector::News news, Time now);
  void resume(const wire::Report& report);
  Status replay();

  bool wantsMore() const override { return true; }
  Result<std::byte*> placePacket(const Label& label, uint32_t size) override;
  Status packetLanded(const Label& label, uint32_t size) override;
  std::byte* locateChunk(uint16_t /*slot*/, uint32_t /*offset*/, uint32_t /*size*/) override {
    return nullptr;
  }
  Status chunkLanded(uint16_t /*slot*/, uint32_t /*size*/) override {
    return malformed("a chunk for a sender");
  }

  bool starved_ = false;  // all that waits, waits for a grant or credit
  bool grantsWanted_ = true;
  bool carriesBulk_ = false;
  bool resuming_ = false;  // until the receiver reports on the present lanes, if there are any
  bool reconnectRequested_ = false;
  bool heardFromReceiver_ = false;
  uint32_t maxEagerBytes_;
  uint32_t eagerInARow_ = 0;
  uint32_t openInPlace_ = 0;
  Batcher batcher_;
  Cut cut_;
  Striper striper_;
  PathSelector pathSelector_;
  // For a bond that needs them: the windows of its second member for each slot, then those of its third...
  std::vector<Window> furtherWindows_;
  Ring<SendRequest*, kMaxRequests> waiting_;
  Ring<SendRequest*, kMaxRequests> unsettled_;
  SendLog log_;
  Pool<SendRequest, kMaxRequests> requests_;
  std::array<std::byte, wire::kMaxReportBytes> report_{};
};

}  // namespace braid
