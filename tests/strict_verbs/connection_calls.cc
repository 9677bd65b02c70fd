// librdmacm's calls.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

#include "tests/strict_verbs/connection_manager.h"

using namespace strict_verbs;

namespace {

constexpr int kFirstEphemeralPort = 32768;
constexpr int kEphemeralPorts = 28000;

int failWith(int error) {
  errno = error;
  return -1;
}

ConnectionId& idOf(rdma_cm_id* id) { return *static_cast<ConnectionId*>(id); }

const sockaddr_in& ipv4(const sockaddr* address) { return *reinterpret_cast<const sockaddr_in*>(address); }

bool isLoopback(const sockaddr_in& address) { return ntohl(address.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET; }

void openDevices() { rdma_free_devices(rdma_get_devices(nullptr)); }

bool attachToDevice(ConnectionId& id) {
  id.verbs = ConnectionManager::get().loopbackContext;
  id.port_num = 1;
  return id.verbs != nullptr;
}

int bindTo(ConnectionId& id, sockaddr_in address) {
  if (address.sin_family != AF_INET) return failWith(EAFNOSUPPORT);
  if (id.stage != Stage::kIdle || id.portClaim >= 0) return failWith(EINVAL);
  if (address.sin_addr.s_addr != INADDR_ANY && !(isLoopback(address) && attachToDevice(id)))
    return failWith(ENODEV);
  const bool anyPort = address.sin_port == 0;
  for (int attempt = 0; attempt < (anyPort ? kEphemeralPorts : 1) && id.portClaim < 0; ++attempt) {
    if (anyPort) address.sin_port = htons(kFirstEphemeralPort + (id.number + attempt) % kEphemeralPorts);
    id.portClaim = nic().fabric.claimPort(ntohs(address.sin_port));
  }
  if (id.portClaim < 0) return failWith(EADDRINUSE);
  id.route.addr.src_sin = address;
  return 0;
}

// librdmacm would wait for ever.
void awaitAcknowledgements(rdma_cm_id* id) {
  for (const Nanoseconds deadline = now() + 5 * kSecond; now() < deadline; usleep(1000)) {
    const Call call(id);
    if (idOf(id).unacknowledged == 0) return;
  }
  misuse("an id was destroyed or migrated before its events were acknowledged");
}

// Resolves "as many READs as possible", and says whether the rest is in range.
bool prepare(ConnectionId& id, PacketType type, rdma_conn_param& param) {
  const uint32_t most = deviceOf(id.verbs).limits().reads;
  if (param.responder_resources == RDMA_MAX_RESP_RES) param.responder_resources = most;
  if (param.initiator_depth == RDMA_MAX_INIT_DEPTH) param.initiator_depth = most;
  if (!id.qp) id.queuePair = param.qp_num;
  return nic().queuePairs.contains(id.queuePair) && param.responder_resources <= most &&
         param.initiator_depth <= most && param.private_data_len <= privateDataLimit(id, type);
}

constexpr rdma_conn_param kDefaultParam{nullptr, 0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 0, 7, 7};

}  // namespace

ibv_context** rdma_get_devices(int* num_devices) {
  int count = 0;
  ibv_device** devices = ibv_get_device_list(&count);
  auto** list = count > 0 ? new ibv_context*[count + 1]() : nullptr;
  for (int i = 0; i < count; ++i) {
    const Call call;
    ibv_context*& context = ConnectionManager::get().contexts[devices[i]];
    if (!context) {
      context = openContext(devices[i]);
      ++static_cast<Context*>(context)->users;
    }
    list[i] = context;
    ConnectionManager::get().loopbackContext = list[0];
  }
  ibv_free_device_list(devices);
  if (num_devices) *num_devices = count;
  return list ? list : nullWith(ENODEV);
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
  openDevices();
  const Call call;
  if (!ConnectionManager::get().loopbackContext) return nullWith(ENODEV);
  const int fd = eventfd(0, EFD_CLOEXEC);
  return fd < 0 ? nullptr : adopt(new Channel{{fd}});
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const Call call(channel);
  if (!static_cast<Channel*>(channel)->events.empty())
    misuse("an event channel was destroyed before its ids");
  close(channel->fd);
  retire(static_cast<Channel*>(channel));
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space ps) {
  if (!channel || ps != RDMA_PS_TCP) return failWith(EOPNOTSUPP);
  const Call call(channel);
  *id = ConnectionManager::get().create(channel, context);
  return *id ? 0 : failWith(ENOMEM);
}

int rdma_destroy_id(rdma_cm_id* id) {
  awaitAcknowledgements(id);
  const Call call(id);
  ConnectionManager::get().destroy(&idOf(id));
  return 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  awaitAcknowledgements(id);
  const Call call(id);
  requireLive(channel);
  requireLive(id->channel);
  for (Event* event : static_cast<Channel*>(id->channel)->takeEventsOf(&idOf(id))) {
    event->id->channel = channel;
    static_cast<Channel*>(channel)->push(event);
  }
  id->channel = channel;
  return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const Call call(id);
  return bindTo(idOf(id), ipv4(addr));
}

int rdma_listen(rdma_cm_id* id, int /*backlog*/) {
  const Call call(id);
  ConnectionId& self = idOf(id);
  if (self.stage != Stage::kIdle) return failWith(EINVAL);
  if (self.portClaim < 0 && bindTo(self, {AF_INET}) != 0) return -1;
  nic().fabric.listenOn(self.portClaim);
  self.stage = Stage::kListening;
  return 0;
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return id->route.addr.src_sin.sin_port; }

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  const Call call(id);
  ConnectionId& self = idOf(id);
  if (dst_addr->sa_family != AF_INET) return failWith(EAFNOSUPPORT);
  if (self.stage != Stage::kIdle) return failWith(EINVAL);
  if (self.portClaim < 0 && bindTo(self, src_addr ? ipv4(src_addr) : sockaddr_in{AF_INET}) != 0) return -1;
  // Only listeners keep a descriptor.
  nic().fabric.release(std::exchange(self.portClaim, -1));
  const bool found = isLoopback(ipv4(dst_addr)) && attachToDevice(self);
  const Fault fault = found ? deviceOf(id->verbs).config.fault : Fault::kNone;
  if (!found || fault == Fault::kPortDown || fault == Fault::kNoGid) {
    report(self, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
    return 0;
  }
  id->route.addr.src_sin.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  id->route.addr.dst_sin = ipv4(dst_addr);
  self.stage = Stage::kAddressed;
  report(self, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  const Call call(id);
  if (idOf(id).stage != Stage::kAddressed) return failWith(EINVAL);
  idOf(id).stage = Stage::kRouted;
  report(idOf(id), RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (id->qp || !pd || pd->context != id->verbs) return failWith(EINVAL);
  ibv_qp* qp = ibv_create_qp(pd, qp_init_attr);
  if (!qp) return -1;
  const Call call(id);
  qp->state = IBV_QPS_INIT;
  id->qp = qp;
  id->pd = pd;
  idOf(id).queuePair = qp->qp_num;
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  ibv_destroy_qp(id->qp);
  const Call call(id);
  id->qp = nullptr;
  idOf(id).queuePair = 0;
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Call call(id);
  rdma_conn_param param = conn_param ? *conn_param : kDefaultParam;
  if (idOf(id).stage != Stage::kRouted || !prepare(idOf(id), PacketType::kConnect, param))
    return failWith(EINVAL);
  ConnectionManager::get().connect(idOf(id), param);
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Call call(id);
  rdma_conn_param param = conn_param ? *conn_param : kDefaultParam;
  if (idOf(id).stage == Stage::kOver) return failWith(ECONNRESET);
  if (idOf(id).stage != Stage::kRequested || !prepare(idOf(id), PacketType::kAccept, param))
    return failWith(EINVAL);
  ConnectionManager::get().accept(idOf(id), param);
  return 0;
}

int rdma_reject(rdma_cm_id* id, const void* private_data, uint8_t private_data_len) {
  const Call call(id);
  if (idOf(id).stage != Stage::kRequested ||
      private_data_len > privateDataLimit(idOf(id), PacketType::kReject)) {
    return failWith(EINVAL);
  }
  ConnectionManager::get().reject(idOf(id), private_data, private_data_len);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  const Call call(id);
  if (idOf(id).stage < Stage::kConnected) return failWith(EINVAL);
  ConnectionManager::get().disconnect(idOf(id));
  return 0;
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  for (;;) {
    nic().lendThread();
    if (const Call call(channel); Event* next = static_cast<Channel*>(channel)->pop()) {
      ++next->owner()->unacknowledged;
      *event = adopt(next);
      return 0;
    }
    if (fcntl(channel->fd, F_GETFL) & O_NONBLOCK) return failWith(EAGAIN);
    pollfd readable{channel->fd, POLLIN, 0};
    if (poll(&readable, 1, -1) < 0) return -1;
  }
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const Call call(event);
  --static_cast<Event*>(event)->owner()->unacknowledged;
  retire(static_cast<Event*>(event));
  return 0;
}

const char* rdma_event_str(rdma_cm_event_type event) {
  switch (event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return "RDMA_CM_EVENT_ADDR_RESOLVED";
    case RDMA_CM_EVENT_ADDR_ERROR:
      return "RDMA_CM_EVENT_ADDR_ERROR";
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return "RDMA_CM_EVENT_ROUTE_RESOLVED";
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      return "RDMA_CM_EVENT_CONNECT_REQUEST";
    case RDMA_CM_EVENT_UNREACHABLE:
      return "RDMA_CM_EVENT_UNREACHABLE";
    case RDMA_CM_EVENT_REJECTED:
      return "RDMA_CM_EVENT_REJECTED";
    case RDMA_CM_EVENT_ESTABLISHED:
      return "RDMA_CM_EVENT_ESTABLISHED";
    case RDMA_CM_EVENT_DISCONNECTED:
      return "RDMA_CM_EVENT_DISCONNECTED";
    default:
      return "UNKNOWN EVENT";
  }
}
