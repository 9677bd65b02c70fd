// What all the lanes of a rail share: one endpoint, its buffers, and the sorting of what arrives.
// Callers hold mutex(), except for open() and onTick().
#pragma once

#include <mutex>

#include "net_ib/fabric/cells.h"
#include "net_ib/fabric/operations.h"

namespace braid::ofi {

class Channel;

// Another endpoint, or this one.
struct Peer {
  fi_addr_t address;
  std::vector<Channel*> unacknowledged;  // the channels on which it has sent something new
  Time ackDue = Time::max();             // set by the first look at what is owed
};

class Exchange {
 public:
  static Result<std::shared_ptr<Exchange>> open(fi_info& nic, bool ll128Excluded);
  Exchange(std::unique_ptr<Endpoint> endpoint, const fi_info& nic);
  ~Exchange();

  std::mutex& mutex() { return mutex_; }
  // While failure() is not ok, nothing may be asked of the provider.
  Endpoint& endpoint() { return *endpoint_; }
  const Status& failure() const { return failure_; }
  uint32_t cellBytes() const { return cells_.bufferBytes(); }
  uint32_t pieceBytes() const { return staging_.bufferBytes(); }

  Result<LaneKey> join(Channel& channel);
  // The channel's operations carry on without it.
  void leave(LaneKey key, Peer* peer, Channel& channel);
  Result<Peer*> peerNamed(std::span<const std::byte> name);

  // Lets the provider and every channel move on. False if nothing had completed.
  bool progress();
  // For the progress thread, which leaves a busy exchange to its users. False once it has long been quiet.
  bool onTick();
  // Has progress() call the channel's advance().
  void schedule(Channel& channel);

  // Posts a cell whose records `fill` writes between two pointers, returning their end. False is "try again".
  template <class Fill>
  Result<bool> sendCell(Peer& peer, CellHeader header, OperationOwner* owner, Fill fill) {
    auto cell = cells_.take(Operation::Kind::kCellOut, owner);
    BRAID_TRY(cell.status());
    const Range& buffer = (*cell)->buffer;
    const std::byte* end = fill(beginCell(peer, header, buffer.data), buffer.data + buffer.size);
    return postCell(peer, header.acks, **cell, end - buffer.data);
  }
  void acknowledge(Peer& peer, Channel& channel, bool atOnce);

  // These give false for "try again". A staged piece lands in the operation's own buffer.
  Result<bool> sendPiece(Peer& peer, const Range& piece, uint64_t tag, uint32_t chunk, OperationOwner* owner);
  Result<bool> receivePiece(const Range& piece, bool staged, uint64_t tag, uint32_t slot,
                            OperationOwner* owner);
  // Asks the provider to give up the owner's receives into NCCL's memory. What was meant for them is dropped.
  void cancelReceives(const OperationOwner& owner);

  // For GPU memory: these write and read through the NIC, and wait for it.
  Status deposit(const std::byte* from, const Range& to);
  Status fetch(const Range& from);

  // Closes the endpoint, which fails every channel.
  void shutDown(const Status& cause);
  // libfabric is about to be torn down under threads that still run.
  void freeze();

 private:
  OperationPool& poolOf(const Operation& operation);
  std::byte* beginCell(Peer& peer, CellHeader& header, std::byte* start);
  Result<bool> postCell(Peer& peer, size_t acks, Operation& cell, size_t size);
  Result<bool> keepIfTaken(Operation& operation, Result<bool> taken);
  Status postReceives();
  void dispatch(const Completion& completion);
  bool isOperation(const fi_context2* context);
  void sort(std::span<const std::byte> cell);
  Status copy(const Range& from, const Range& to);
  void sendDueAcks();
  void dropExpiredReceives(Time now);
  void closeEndpoint();
  void failChannels(const Status& cause);

  std::mutex mutex_;
  std::unique_ptr<Endpoint> endpoint_;
  Status failure_;
  OperationPool cells_;
  OperationPool staging_;
  OperationPool bare_;
  const size_t postedCells_;
  size_t receivesMissing_;
  const bool closingMayCrash_;
  const bool failsRepeatedly_;
  std::vector<uint64_t> tagsToDrop_;
  std::unordered_map<LaneKey, Channel*> channels_;
  std::unordered_map<std::string, Peer> peers_;
  std::vector<Peer*> owed_;
  bool acksAreUrgent_ = false;
  uint32_t busyPasses_ = 0;
  std::vector<Channel*> scheduled_;
  std::vector<Channel*> advancing_;

  std::atomic<bool> polled_{false};
  Time lastNews_{};
  Time lastPolled_{};  // only the progress thread's
  Time nextExpiry_ = Time::max();
};

}  // namespace braid::ofi
