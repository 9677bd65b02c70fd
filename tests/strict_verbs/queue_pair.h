// Reliable-connection queue pairs and their completion queues. Everything here needs the lock.
#pragma once

#include <list>

#include "tests/strict_verbs/nic.h"
#include "tests/strict_verbs/region.h"

namespace strict_verbs {

inline constexpr uint32_t kSequenceMask = 0xffffff;

struct Completion {
  ibv_wc wc;
  QueuePair* owner;
  bool ofReceive;
  uint64_t ringEnd;  // Polling frees the send ring up to here.
};

struct CompletionQueue : ibv_cq {
  std::list<Completion> entries;
  std::atomic<bool> hasEntries = false;
  int users = 0;
};

struct SendRequest {
  ibv_send_wr wr;  // Its pointers are stale.
  Sges sges;
  std::vector<char> inlineBytes;
  uint32_t length;
  uint64_t ringEnd;
  bool doomed;
};

struct ReceiveRequest {
  uint64_t id;
  Sges sges;
};

// A request that has begun to land. Its completion waits for the late bytes and for earlier requests.
struct Landing {
  Packet packet;
  Sges target;
  unsigned access = 0;
  size_t lateBegin = 0;
  size_t lateEnd = 0;
  Nanoseconds dueAt = 0;
};

struct QueuePair : ibv_qp {
  Device& device() const { return deviceOf(context); }

  ibv_qp_cap cap{};
  bool signalsAll = false;
  size_t pinnedBytes = 0;

  uint32_t peer = 0;
  Path path{};
  unsigned access = 0;
  uint8_t readsIssued = 0;
  uint8_t readsServed = 0;
  Nanoseconds patience = kSecond;
  bool waitsForReceive = false;
  bool mustHearFirst = false;

  // In requests, or in 32-byte blocks on eRDMA.
  uint64_t ringSize = 0;
  uint64_t ringHead = 0;
  uint64_t ringTail = 0;
  std::list<SendRequest> unsent;
  std::list<SendRequest> sent;
  uint64_t bytesInFlight = 0;
  uint32_t sendSequence = 0;

  std::list<ReceiveRequest> receives;
  uint32_t unpolledReceives = 0;
  size_t claimedReceives = 0;
  std::list<Packet> arrived;
  std::list<Landing> landing;
  uint32_t receiveSequence = 0;
};

inline bool hasImmediate(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}
inline bool isSend(ibv_wr_opcode opcode) { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }

// queue_pair.cc
void schedule(QueuePair& qp, Nanoseconds time = 0);
void enterError(QueuePair& qp);

// completion_queue.cc
void completeSend(QueuePair& qp, const SendRequest& request, ibv_wc_status status);
void completeOldestReceive(QueuePair& qp, ibv_wc wc);
void dropCompletions(QueuePair& qp);
int pollCompletions(ibv_cq* cq, int most, ibv_wc* found);

// posting.cc
int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad);
int postReceive(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad);

// requester.cc
void transmit(QueuePair& qp);
void takeResponse(const Packet& packet);
void failOldestSend(QueuePair& qp, ibv_wc_status status);

// responder.cc
void takeRequest(Packet packet);
// Gives the time at which to call again.
Nanoseconds respond(QueuePair& qp);
void landEverything(QueuePair& qp);
void abandonRequests(QueuePair& qp);

}  // namespace strict_verbs
