#include "net_ib/verbs/loopback.h"

#include <sched.h>

#include "net_ib/verbs/cells.h"
#include "plugin/base/util/clock.h"

namespace braid::verbs {
namespace {

constexpr Duration kLoopbackTimeout = std::chrono::seconds(10);
constexpr uint32_t kDepth = 256;

// Polls `step` until it gives true or fails.
template <class Step>
Status spin(Step step) {
  constexpr int kSpinsBeforeYielding = 1000;
  const Time start = Clock::now();
  for (int spins = 0;; ++spins) {
    Result<bool> done = step();
    if (!done.ok() || *done) return done.status();
    if (spins < kSpinsBeforeYielding) continue;
    if (Clock::now() - start > kLoopbackTimeout) return {Blame::kSystem, "the NIC does not answer itself"};
    sched_yield();
  }
}

Status portIsDown() { return {Blame::kSystem, "its port is down"}; }

}  // namespace

Result<std::unique_ptr<Loopback>> Loopback::open(const Port& port, const ConnectorFactory& connectors) {
  const Device& device = *port.device;
  auto loopback = std::make_unique<Loopback>(port, connectors);
  auto bounce = device.pin(kMaxEagerBytes);
  BRAID_TRY(bounce.status());
  loopback->bounce_ = std::move(*bounce);
  BRAID_TRY(loopback->connect().within("connecting " + device.name() + " to itself for GPU memory"));
  BRAID_TRY(loopback->read(device.scratchWindow()));
  return loopback;
}

Status Loopback::connect() {
  auto cq = device_.createCq(2 * kDepth);
  BRAID_TRY(cq.status());
  cq_ = std::move(*cq);
  for (const Side side : {Side::kSender, Side::kReceiver}) {
    auto connector = connectors_({side, LaneRole::kMessages}, queuePairOn(cq_.get(), kDepth, 1));
    BRAID_TRY(connector.status());
    (side == Side::kSender ? active_ : passive_) = std::move(*connector);
  }
  const auto noReceives = [](ibv_qp* /*qp*/) { return Status(); };
  BRAID_TRY(passive_->meet(active_->address(), -1, noReceives));
  BRAID_TRY(spin([&] { return passive_->canOffer(); }));
  BRAID_TRY(active_->meet(passive_->address(), -1, noReceives));
  return spin([&]() -> Result<bool> {
    auto called = active_->ready();
    BRAID_TRY(called.status());
    auto answered = passive_->ready();
    return answered.ok() ? Result<bool>(*called && *answered) : answered;
  });
}

// So that nothing lands later.
void Loopback::disconnect() {
  active_.reset();
  passive_.reset();
  lost_ = completed_ = posted_;
}

Status Loopback::write(const Window& target, const std::byte* from, uint32_t size) {
  if (size > kMaxEagerBytes) return malformed("an eager message too large for RDMA");
  const std::lock_guard lock(mutex_);
  std::memcpy(bounce_->pages.data(), from, size);
  ibv_sge source = bounce_->sge(0, size);
  ibv_send_wr write{.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
  write.wr.rdma = {target.address, static_cast<uint32_t>(target.key)};
  // The write's own completion would not prove that it has landed.
  return finishWithRead(&write, target);
}

Status Loopback::read(const Window& source) {
  const std::lock_guard lock(mutex_);
  return finishWithRead(nullptr, source);
}

Result<uint64_t> Loopback::startRead(const Window& source) {
  const std::lock_guard lock(mutex_);
  // A call that waits needs room too.
  if (!active_ || posted_ - completed_ >= kDepth - 2) return Status(Blame::kSystem, "no read can start");
  return post(nullptr, source);
}

Result<bool> Loopback::hasRead(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  auto done = poll(ticket);
  if (!done.ok() && ticket > lost_) disconnect();
  return done;
}

// A flap of the link may have broken the queue pairs since the last call.
Status Loopback::finishWithRead(ibv_send_wr* first, const Window& source) {
  if (active_ && perform(first, source).ok()) return {};
  disconnect();
  Status status = port_.isActive() ? connect() : portIsDown();
  if (status.ok()) status = perform(first, source);
  if (status.ok()) return {};
  disconnect();
  return {Blame::kSystem, device_.name() + " cannot reach GPU memory: " + status.message()};
}

Status Loopback::perform(ibv_send_wr* first, const Window& source) {
  constexpr int kPollsBetweenPortChecks = 4096;
  auto ticket = post(first, source);
  BRAID_TRY(ticket.status());
  int polls = 0;
  return spin([&]() -> Result<bool> {
    if (++polls % kPollsBetweenPortChecks == 0 && !port_.isActive()) return portIsDown();
    return poll(*ticket);
  });
}

Result<uint64_t> Loopback::post(ibv_send_wr* first, const Window& source) {
  ibv_sge destination = device_.scratch();
  ibv_send_wr read{
      .sg_list = &destination, .num_sge = 1, .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED};
  read.wr.rdma = {source.address, static_cast<uint32_t>(source.key)};
  if (first != nullptr) first->next = &read;
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(active_->qp(), first != nullptr ? first : &read, &refused))
    return failure("cannot post", error);
  return ++posted_;
}

Result<bool> Loopback::poll(uint64_t ticket) {
  if (ticket <= lost_) return Status(Blame::kSystem, "the read was lost");
  for (ibv_wc completion{}; completed_ < ticket; ++completed_) {
    const int count = ibv_poll_cq(cq_.get(), 1, &completion);
    if (count == 0) return false;
    if (count < 0) return failure("cannot poll", count);
    if (completion.status != IBV_WC_SUCCESS) return failureOf(completion);
  }
  return true;
}

}  // namespace braid::verbs
