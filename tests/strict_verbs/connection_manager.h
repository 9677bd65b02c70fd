// librdmacm's state and its handshake. Everything here needs the lock.
#pragma once

#include <rdma/rdma_cma.h>

#include "tests/strict_verbs/queue_pair.h"

namespace strict_verbs {

enum class Stage : uint8_t {
  kIdle,
  kListening,
  kAddressed,
  kRouted,
  kConnecting,
  kRequested,
  kConnected,
  kOver
};

struct ConnectionId : rdma_cm_id {
  uint32_t number = 0;
  Stage stage = Stage::kIdle;
  int portClaim = -1;
  uint32_t peer = 0;
  uint32_t queuePair = 0;
  Header request{};  // The connect packet, on both sides.
  int unacknowledged = 0;
};

struct Event : rdma_cm_event {
  // A connection request belongs to its listener.
  ConnectionId* owner() const { return static_cast<ConnectionId*>(listen_id ? listen_id : id); }

  std::vector<char> privateData;
};

// Its descriptor is readable while it holds events.
struct Channel : rdma_event_channel {
  void push(Event* event);
  Event* pop();
  std::list<Event*> takeEventsOf(const ConnectionId* id);

  std::list<Event*> events;
};

class ConnectionManager final : public ConnectionListener {
 public:
  static ConnectionManager& get();

  ConnectionId* create(rdma_event_channel* channel, void* context);
  void destroy(ConnectionId* id);
  void connect(ConnectionId& id, const rdma_conn_param& param);
  void accept(ConnectionId& id, const rdma_conn_param& param);
  void reject(ConnectionId& id, const void* data, uint8_t bytes);
  void disconnect(ConnectionId& id);

  void onPacket(const Packet& packet) override;
  void onNodeLost(uint32_t node) override;
  Nanoseconds expire() override;

  // Opened once and never closed, as in librdmacm.
  std::map<ibv_device*, ibv_context*> contexts;
  ibv_context* loopbackContext = nullptr;

 private:
  void onConnect(const Packet& packet);

  std::map<uint32_t, ConnectionId*> ids_;
  std::map<uint32_t, Nanoseconds> deadlines_;
};

void report(ConnectionId& id, rdma_cm_event_type type, int status = 0, const Packet& cause = {},
            ConnectionId* listener = nullptr);
size_t privateDataLimit(const ConnectionId& id, PacketType type);

}  // namespace strict_verbs
