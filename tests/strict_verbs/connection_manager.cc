#include "tests/strict_verbs/connection_manager.h"

#include <arpa/inet.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace strict_verbs {
namespace {

constexpr Nanoseconds kReplyTimeout = 10 * kSecond;
constexpr int kIbNoListener = 8;
constexpr int kIbRejectedByPeer = 28;

bool isIwarp(const ConnectionId& id) { return deviceOf(id.verbs).isIwarp(); }

QueuePair* queuePairOf(const ConnectionId& id) { return lookUp(nic().queuePairs, id.queuePair); }

Packet packetFrom(const ConnectionId& id, PacketType type, const rdma_conn_param& param = {}) {
  const Device& device = deviceOf(id.verbs);
  const auto* data = static_cast<const char*>(param.private_data);
  Packet packet{{.type = type,
                 .to = id.peer,
                 .from = id.number,
                 .path = {device.config.kind, true, false, device.lid()},
                 .waitsForReceive = param.rnr_retry_count == 7,
                 .queuePair = id.queuePair,
                 .reason = kIbRejectedByPeer,
                 .readsIssued = param.initiator_depth,
                 .readsServed = param.responder_resources},
                {data, data + (data ? param.private_data_len : 0)}};
  // InfiniBand's messages have a fixed size, so the length does not survive.
  if (!device.isIwarp()) packet.payload.resize(privateDataLimit(id, type));
  return packet;
}

void bringUp(ConnectionId& id, const Header& mine, const Header& theirs) {
  id.stage = Stage::kConnected;
  QueuePair* qp = queuePairOf(id);
  if (!qp || qp->state == IBV_QPS_ERR) return;
  qp->state = IBV_QPS_RTS;
  qp->peer = theirs.queuePair;
  qp->path = theirs.path;
  qp->access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  qp->readsIssued = mine.readsIssued;
  qp->readsServed = mine.readsServed;
  qp->waitsForReceive = theirs.waitsForReceive;
  qp->mustHearFirst = isIwarp(id) && mine.type == PacketType::kAccept;
  schedule(*qp);
}

void breakQueuePair(const ConnectionId& id) {
  QueuePair* qp = queuePairOf(id);
  if (!qp) return;
  // What came before the goodbye is still delivered.
  respond(*qp);
  landEverything(*qp);
  enterError(*qp);
}

void end(ConnectionId& id, rdma_cm_event_type type, int status = 0, const Packet& cause = {}) {
  id.stage = Stage::kOver;
  report(id, type, status, cause);
}

void refused(ConnectionId& id, int ibReason, const Packet& cause = {}) {
  end(id, RDMA_CM_EVENT_REJECTED, isIwarp(id) ? -ECONNREFUSED : ibReason, cause);
}

void peerLeft(ConnectionId& id) {
  if (id.stage == Stage::kConnected) end(id, RDMA_CM_EVENT_DISCONNECTED);
  if (id.stage == Stage::kConnecting) end(id, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
  if (id.stage == Stage::kRequested) id.stage = Stage::kOver;
}

}  // namespace

void Channel::push(Event* event) {
  if (events.empty()) eventfd_write(fd, 1);
  events.push_back(event);
}

Event* Channel::pop() {
  if (events.empty()) return nullptr;
  Event* event = events.front();
  events.pop_front();
  eventfd_t ignored = 0;
  if (events.empty()) eventfd_read(fd, &ignored);
  return event;
}

std::list<Event*> Channel::takeEventsOf(const ConnectionId* id) {
  std::list<Event*> taken;
  for (size_t left = events.size(); left > 0; --left) {
    Event* event = pop();
    if (event->owner() == id) {
      taken.push_back(event);
    } else {
      push(event);
    }
  }
  return taken;
}

size_t privateDataLimit(const ConnectionId& id, PacketType type) {
  if (isIwarp(id)) return UINT8_MAX;
  if (type == PacketType::kConnect) return 56;
  if (type == PacketType::kAccept) return 196;
  return type == PacketType::kReject ? 148 : 0;
}

void report(ConnectionId& id, rdma_cm_event_type type, int status, const Packet& cause,
            ConnectionId* listener) {
  if (!nic().handles.contains(id.channel)) misuse("an event channel was destroyed before its ids");
  auto* event = new Event{{&id, listener, type, status}, cause.payload};
  rdma_conn_param& param = event->param.conn;
  param.private_data = cause.payload.empty() ? nullptr : event->privateData.data();
  param.private_data_len = cause.payload.size();
  param.responder_resources = cause.header.readsIssued;
  param.initiator_depth = cause.header.readsServed;
  param.qp_num = cause.header.queuePair;
  static_cast<Channel*>(id.channel)->push(event);
}

ConnectionManager& ConnectionManager::get() {
  if (!nic().connections) nic().connections = new ConnectionManager;
  return *static_cast<ConnectionManager*>(nic().connections);
}

ConnectionId* ConnectionManager::create(rdma_event_channel* channel, void* context) {
  const uint32_t number = nic().takeNumber();
  if (number == 0) return nullptr;
  return ids_[number] = adopt(new ConnectionId{
             {.channel = channel, .context = context, .ps = RDMA_PS_TCP, .qp_type = IBV_QPT_RC}, number});
}

// A listener takes with it the requests that nobody has seen.
void ConnectionManager::destroy(ConnectionId* id) {
  if (!nic().handles.contains(id->channel)) misuse("an event channel was destroyed before its ids");
  for (Event* event : static_cast<Channel*>(id->channel)->takeEventsOf(id)) {
    if (event->listen_id) destroy(static_cast<ConnectionId*>(event->id));
    delete event;
  }
  if (id->stage == Stage::kRequested) reject(*id, nullptr, 0);
  if (id->peer != 0 && id->stage != Stage::kOver) nic().fabric.send(packetFrom(*id, PacketType::kAbandon));
  if (id->portClaim >= 0) nic().fabric.release(id->portClaim);
  ids_.erase(id->number);
  deadlines_.erase(id->number);
  nic().numbers.erase(id->number);
  retire(id);
}

void ConnectionManager::connect(ConnectionId& id, const rdma_conn_param& param) {
  Packet packet = packetFrom(id, PacketType::kConnect, param);
  packet.header.port = ntohs(id.route.addr.dst_sin.sin_port);
  id.request = packet.header;
  id.stage = Stage::kConnecting;
  if (!nic().fabric.sendToPort(packet.header.port, packet)) return refused(id, kIbNoListener);
  nic().progressBy(deadlines_[id.number] = now() + kReplyTimeout);
}

void ConnectionManager::accept(ConnectionId& id, const rdma_conn_param& param) {
  const Packet packet = packetFrom(id, PacketType::kAccept, param);
  bringUp(id, packet.header, id.request);
  nic().fabric.send(packet);
  report(id, RDMA_CM_EVENT_ESTABLISHED);
}

void ConnectionManager::reject(ConnectionId& id, const void* data, uint8_t bytes) {
  id.stage = Stage::kOver;
  nic().fabric.send(packetFrom(id, PacketType::kReject, {data, bytes}));
}

void ConnectionManager::disconnect(ConnectionId& id) {
  breakQueuePair(id);
  if (id.stage != Stage::kConnected) return;
  nic().fabric.send(packetFrom(id, PacketType::kDisconnect));
  end(id, RDMA_CM_EVENT_DISCONNECTED);
}

void ConnectionManager::onConnect(const Packet& packet) {
  const Header& header = packet.header;
  const auto found = std::find_if(ids_.begin(), ids_.end(), [&](const auto& entry) {
    return entry.second->stage == Stage::kListening &&
           ntohs(entry.second->route.addr.src_sin.sin_port) == header.port;
  });
  ConnectionId* listener = found == ids_.end() ? nullptr : found->second;
  const bool heard = listener && loopbackContext && deviceOf(loopbackContext).config.kind == header.path.kind;
  ConnectionId* id = heard ? create(listener->channel, listener->context) : nullptr;
  if (!id)
    return nic().fabric.send({{.type = PacketType::kReject, .to = header.from, .reason = kIbNoListener}});
  id->verbs = loopbackContext;
  id->port_num = 1;
  id->route.addr.src_sin = {AF_INET, htons(header.port), {htonl(INADDR_LOOPBACK)}};
  id->route.addr.dst_sin = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  id->stage = Stage::kRequested;
  id->peer = header.from;
  id->request = header;
  nic().fabric.send(packetFrom(*id, PacketType::kConnectSeen));
  report(*id, RDMA_CM_EVENT_CONNECT_REQUEST, 0, packet, listener);
}

void ConnectionManager::onPacket(const Packet& packet) {
  const Header& header = packet.header;
  if (header.type == PacketType::kConnect) return onConnect(packet);
  ConnectionId* id = lookUp(ids_, header.to);
  if (header.type == PacketType::kConnectSeen) {
    const bool wanted = id && id->stage == Stage::kConnecting;
    if (wanted) id->peer = header.from;
    // Either way this opens a link, through which the listener's death is noticed.
    const PacketType reply = wanted ? PacketType::kConnectHeld : PacketType::kAbandon;
    return nic().fabric.send({{.type = reply, .to = header.from, .from = header.to}});
  }
  if (!id || id->peer != header.from) return;
  if (header.type == PacketType::kAccept && id->stage == Stage::kConnecting) {
    bringUp(*id, id->request, header);
    report(*id, RDMA_CM_EVENT_ESTABLISHED, 0, packet);
  } else if (header.type == PacketType::kReject && id->stage == Stage::kConnecting) {
    refused(*id, header.reason, packet);
  } else if (header.type == PacketType::kDisconnect || header.type == PacketType::kAbandon) {
    if (header.type == PacketType::kDisconnect && isIwarp(*id)) breakQueuePair(*id);
    peerLeft(*id);
  }
}

void ConnectionManager::onNodeLost(uint32_t node) {
  for (const auto& [number, id] : ids_) {
    if (id->peer != 0 && nodeOf(id->peer) == node) peerLeft(*id);
  }
}

Nanoseconds ConnectionManager::expire() {
  Nanoseconds next = kNever;
  const Nanoseconds time = now();
  std::erase_if(deadlines_, [&](const auto& entry) {
    ConnectionId& id = *ids_[entry.first];
    if (id.stage == Stage::kConnecting && entry.second <= time) {
      if (id.peer != 0) nic().fabric.send(packetFrom(id, PacketType::kAbandon));
      end(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    }
    if (id.stage != Stage::kConnecting) return true;
    next = std::min(next, entry.second);
    return false;
  });
  return next;
}

}  // namespace strict_verbs
