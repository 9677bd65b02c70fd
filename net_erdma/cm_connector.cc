#include "net_erdma/cm_connector.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include "net_erdma/cm_library.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/clock.h"
#include "plugin/base/util/text.h"

namespace braid::erdma {
namespace {

using verbs::failure;

constexpr int kResolveMs = 5000;
constexpr Duration kConnectTimeout = std::chrono::seconds(30);  // the driver's own limits add up to 20 s
constexpr int kBacklog = 1024;
constexpr int kPortTries = 32;

// Tells a listener which of its connectors a request is for. Only the checked peer knows it.
using Nonce = std::array<uint8_t, 16>;

struct CmAddress {
  Nonce nonce;
  IpAddress address;
  uint8_t unused;
  uint16_t port;
};
static_assert(sizeof(CmAddress) <= sizeof(verbs::Address));

class CmConnector;

// What a port's connectors share. Whoever polls hands every event to its owner, under `mutex`.
struct Exchange {
  Status openChannel();
  Status listen();
  void dispatch();

  std::shared_ptr<verbs::Device> device;
  IpAddress address;
  std::optional<PortRange> ports;
  std::mutex mutex;
  rdma_event_channel* channel = nullptr;  // these two last as long as the process
  rdma_cm_id* listener = nullptr;
  std::map<Nonce, CmConnector*> expected;
};

sockaddr_storage socketAddress(const IpAddress& address, uint16_t port) {
  sockaddr_storage storage{};
  Endpoint{address, port}.toSockaddr(storage, 0);
  return storage;
}

class CmConnector final : public verbs::Connector {
 public:
  CmConnector(std::shared_ptr<Exchange> exchange, Side side, const ibv_qp_init_attr& shape)
      : exchange_(std::move(exchange)), side_(side), shape_(shape), own_{.address = exchange_->address} {}

  ~CmConnector() override {
    const std::lock_guard lock(exchange_->mutex);
    exchange_->expected.erase(own_.nonce);
    if (id_ == nullptr) return;
    if (id_->qp != nullptr) {
      (void)verbs::stopQueuePair(*id_->qp);  // destroying can fail, and this call would not say so
      cm().destroyQp(id_);
    }
    cm().destroyId(id_);
  }

  verbs::Address address() const override { return verbs::repack<verbs::Address>(own_); }

  Status meet(const verbs::Address& peers, int /*trafficClass*/, Prime prime) override {
    const std::lock_guard lock(exchange_->mutex);
    peer_ = verbs::repack<CmAddress>(peers);
    prime_ = std::move(prime);
    started_ = Clock::now();
    BRAID_TRY(exchange_->openChannel());
    return side_ == Side::kSender ? resolve() : await();
  }

  // The receiver waits as long as the handshake's socket is open.
  Result<bool> ready() override {
    const std::lock_guard lock(exchange_->mutex);
    if (!established_) exchange_->dispatch();
    if (established_) return true;
    BRAID_TRY(failure_);
    if (side_ == Side::kSender && Clock::now() - started_ > kConnectTimeout)
      return Status(Blame::kPeer, "rdma_cm gets no answer");
    return false;
  }

  ibv_qp* qp() const override { return id_->qp; }
  uint32_t inlineBytes() const override { return shape_.cap.max_inline_data; }

  Duration maxWait() const override { return kConnectTimeout; }

  std::string pathAdvice() const override {
    return format(
        "%s connects %s with %s. Check that the security group allows the port, and that both hosts use the "
        "same eRDMA mode",
        exchange_->device->name().c_str(), own_.address.text().c_str(),
        (peer_.port == 0 ? peer_.address.text() : Endpoint{peer_.address, peer_.port}.text()).c_str());
  }

  void adopt(rdma_cm_id* id) {
    id_ = id;
    id_->context = this;
    failure_ = join(cm().accept, "rdma_accept");
    if (!failure_.ok()) cm().reject(id_, nullptr, 0);
  }

  void handle(rdma_cm_event_type event, int status) {
    if (!failure_.ok()) return;
    if (event == RDMA_CM_EVENT_ADDR_RESOLVED) {
      if (cm().resolveRoute(id_, kResolveMs) != 0) failure_ = failure("rdma_resolve_route", errno);
    } else if (event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      failure_ = join(cm().connect, "rdma_connect");
    } else if (event == RDMA_CM_EVENT_ESTABLISHED) {
      established_ = true;
    } else {
      failure_ = status < 0 ? Status::fromErrno(cm().eventText(event), -status, Blame::kPeer)
                            : Status(Blame::kPeer, cm().eventText(event));
    }
  }

 private:
  // rdma_cm picks ports without looking at TCP's, but the driver then binds a TCP socket to the same one.
  // So TCP picks it, and holds it until the last moment.
  Status resolve() {
    if (cm().createId(exchange_->channel, &id_, this, RDMA_PS_TCP) != 0)
      return failure("rdma_create_id", errno);
    int error = EADDRINUSE;
    for (int tries = 0; error == EADDRINUSE && tries < kPortTries; ++tries) {
      auto port = tcp::reservePort(own_.address);
      BRAID_TRY(port.status());
      reservedPort_ = std::move(port->socket);
      sockaddr_storage from = socketAddress(own_.address, port->port);
      sockaddr_storage to = socketAddress(peer_.address, peer_.port);
      const int result = cm().resolveAddress(id_, reinterpret_cast<sockaddr*>(&from),
                                             reinterpret_cast<sockaddr*>(&to), kResolveMs);
      error = result == 0 ? 0 : errno;
    }
    if (error != 0) failure_ = failure("rdma_resolve_addr", error);
    return {};
  }

  Status await() {
    BRAID_TRY(exchange_->listen());
    auto nonce = randomValue<decltype(own_.nonce)>();
    BRAID_TRY(nonce.status());
    own_.nonce = *nonce;
    own_.port = ntohs(cm().sourcePort(exchange_->listener));
    exchange_->expected[own_.nonce] = this;
    return {};
  }

  // Makes the queue pair, and connects or accepts.
  Status join(int (*call)(rdma_cm_id*, rdma_conn_param*), const char* name) {
    verbs::Device& device = *exchange_->device;
    if (id_->verbs != device.context())
      return {Blame::kSystem, "the route leads through another RDMA device"};
    BRAID_TRY(device.createQp(
        shape_, [&](ibv_qp_init_attr& asked) { return cm().createQp(id_, device.pd(), &asked) == 0; }));
    BRAID_TRY(prime_(id_->qp));
    const uint8_t reads = verbs::readDepthOf(device.attributes());
    rdma_conn_param parameters{.private_data = peer_.nonce.data(),
                               .private_data_len = sizeof peer_.nonce,
                               .responder_resources = reads,
                               .initiator_depth = reads,
                               .retry_count = 7,
                               .rnr_retry_count = 7};
    reservedPort_.close();
    return call(id_, &parameters) == 0 ? Status() : failure(name, errno);
  }

  std::shared_ptr<Exchange> exchange_;
  Side side_;
  ibv_qp_init_attr shape_;
  CmAddress own_;
  CmAddress peer_{};
  Prime prime_;
  Time started_{};
  Fd reservedPort_;
  rdma_cm_id* id_ = nullptr;
  bool established_ = false;
  Status failure_;
};

Status Exchange::openChannel() {
  if (channel != nullptr) return {};
  channel = cm().createChannel();
  if (channel == nullptr)
    return failure("cannot open /dev/infiniband/rdma_cm (load the rdma_ucm module)", errno);
  fcntl(channel->fd, F_SETFL, fcntl(channel->fd, F_GETFL) | O_NONBLOCK);
  return {};
}

Status Exchange::listen() {
  const int tries = ports ? ports->high - ports->low + 1 : kPortTries;
  int error = 0;
  for (int i = 0; listener == nullptr && i < tries; ++i) {
    rdma_cm_id* id = nullptr;
    if (cm().createId(channel, &id, nullptr, RDMA_PS_TCP) != 0) return failure("rdma_create_id", errno);
    sockaddr_storage local = socketAddress(address, ports ? ports->low + i : 0);
    if (cm().bind(id, reinterpret_cast<sockaddr*>(&local)) == 0 && cm().listen(id, kBacklog) == 0) {
      listener = id;
    } else {
      error = errno;
      cm().destroyId(id);
    }
  }
  if (listener != nullptr) return {};
  return failure(
      "rdma_cm cannot listen on " + address.text() + (ports ? " within NCCL_BRAID_PORT_RANGE" : ""), error);
}

void Exchange::dispatch() {
  for (rdma_cm_event* event = nullptr; cm().getEvent(channel, &event) == 0;) {
    const rdma_cm_event copy = *event;
    Nonce nonce{};
    const rdma_conn_param& request = event->param.conn;
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && request.private_data_len >= nonce.size()) {
      std::memcpy(nonce.data(), request.private_data, nonce.size());
    }
    cm().ackEvent(event);  // destroying an id waits for this

    if (copy.event != RDMA_CM_EVENT_CONNECT_REQUEST) {
      if (auto* owner = static_cast<CmConnector*>(copy.id->context)) owner->handle(copy.event, copy.status);
    } else if (const auto waiting = expected.extract(nonce)) {
      waiting.mapped()->adopt(copy.id);
    } else {
      cm().reject(copy.id, nullptr, 0);
      cm().destroyId(copy.id);
    }
  }
}

}  // namespace

Result<ibv_context*> cmContextOf(const ibv_device& device) {
  BRAID_TRY(cm().file.status().within("its mode needs librdmacm (install librdmacm1)"));
  int count = 0;
  ibv_context** contexts = cm().getDevices(&count);
  ibv_context* found = nullptr;
  for (int i = 0; contexts != nullptr && i < count; ++i) {
    if (std::strcmp(contexts[i]->device->name, device.name) == 0) found = contexts[i];
  }
  if (contexts != nullptr) cm().freeDevices(contexts);
  if (found != nullptr) return found;
  return Status(
      Blame::kSystem,
      "librdmacm cannot open it; load the rdma_ucm module, and give a container all of /dev/infiniband");
}

verbs::ConnectorFactory cmConnectors(const verbs::Port& port, const IpAddress& address,
                                     const Settings& settings) {
  auto exchange = std::make_shared<Exchange>();
  exchange->device = port.device;
  exchange->address = address;
  exchange->ports = settings.portRange;
  return [exchange](const LaneSpec& spec,
                    const ibv_qp_init_attr& shape) -> Result<std::unique_ptr<verbs::Connector>> {
    return {std::make_unique<CmConnector>(exchange, spec.side, shape)};
  };
}

}  // namespace braid::erdma
