#pragma once

#include "plugin/base/util/pool.h"
#include "plugin/core/connection/connection.h"
#include "plugin/core/datapath/batcher.h"
#include "plugin/core/datapath/send_log.h"
#include "plugin/core/datapath/striper.h"
#include "plugin/core/peer/path_selector.h"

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
  uint64_t settledAt = 0;     // the message lane's count with its packet
  std::byte* copy = nullptr;  // of an eager message

  bool inPlace() const { return copy == nullptr; }
  void keepCopy() {
    if (!std::exchange(copied, true)) std::copy_n(data, size, copy);
  }
};

class SendConnection final : public Connection {
 public:
  static constexpr size_t kMaxRequests = kMaxSlots;

  SendConnection(PeerPaths peerPaths, wire::EagerLimits limits, uint32_t bulkLanes);
  // The lane is on the first path. A commit that failed may have arrived all the same, and recovery knows
  // what to do either way.
  void start(Result<OpenedLane> lane);

  // Null means that all requests are in use.
  Result<Request*> send(const std::byte* data, size_t size, int tag, const Registration* memory);
  Result<bool> test(Request& request, int* sizes) override;
  void close() override;
  bool holdsOnlyCopy() override;

  // The receiver has found a fault in the lanes of this epoch, on this rail of its own.
  void onReconnectRequest(uint32_t epoch, uint8_t rail, Hello::Condition condition, const Status& cause);

 private:
  // The in-place message whose chunks are being queued.
  struct Cut {
    SendRequest* request = nullptr;
    Target target;
    bool claims = false;
  };

  // What has happened since the path selector last ran, in this order.
  struct News {
    bool resumed = false;
    std::optional<PathFault> resumedAfter;
    std::optional<PathFault> lost;
    bool lostWithoutProgress = false;
  };

  Status advance(bool inTick) override;
  Next recover(std::unique_lock<QuickLock>& lock, Time now) override;
  void lose(QueuedLane& lane, PathFault fault) override;
  bool pending() const override {
    return openRequests_ > 0 || log_.holdsData() || (state() == State::kResuming && !released_);
  }
  uint32_t landed() override { return log_.landedOrConfirmed(); }
  bool hasOpenRequestIn(const Registration* memory) override;
  void releaseMemory() override { log_.releaseMemory(); }
  const char* waitingFor() override {
    return starved_ && openInPlace_ == 0 ? "the peer to post a receive" : "the peer to take data";
  }

  static bool done(const SendRequest& request);
  Status exchange(bool inTick);
  Status dispatch();
  bool mayGoEagerly(const SendRequest& request);
  void sendEager(SendRequest& request);
  Status sendInPlace(SendRequest& request, const wire::Grant& grant, bool claims);
  bool spreads(const SendRequest& request) const;
  QueuedLane& stripeLane(size_t index) { return index == 0 ? lanes_.messages : lanes_.bulk[index - 1]; }
  void queueChunks();
  void steerGrants();
  Status flush();
  void finishEager();
  void finishConfirmed();
  void deliver(SendRequest& request);
  Status pollLanes(bool all = true);
  Status addGrants(const wire::Report& report);
  Status noteBulkLanes(const wire::Report& report);
  void acknowledge(uint32_t landed);

  QueuedLane& laneTo(uint8_t peerRail);
  void dropLanes();
  PathSelector::Goal goal() const;
  void adopt(Time now);
  void endWith(const CloseRecord& closeRecord);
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
  bool receiverUsesGpu_ = false;
  bool carriesBulk_ = false;
  bool spansPairs_ = false;
  // A receiver may be waiting: it has asked for lanes, or it has never been heard from and may be in accept.
  bool receiverWaits_ = true;
  std::optional<uint8_t> lostPeerRail_;
  const uint32_t maxEagerBytes_;
  const uint8_t eagerFlags_;
  const bool isNear_;
  uint32_t eagerInARow_ = 0;
  uint32_t openInPlace_ = 0;
  Batcher batcher_;
  Cut cut_;
  Striper striper_;
  News news_;
  Time newLanesAt_{};
  PathSelector pathSelector_;  // only the background thread's
  // For a bond that needs them: the windows of its second member for each slot, then those of its third...
  std::vector<Window> furtherWindows_;
  Ring<SendRequest*, kMaxRequests> waiting_;
  Ring<SendRequest*, kMaxRequests> unsettled_;
  std::array<std::byte, wire::kMaxReportBytes> report_{};
  SendLog log_;
  Pool<SendRequest, kMaxRequests> requests_;
};

}  // namespace braid
