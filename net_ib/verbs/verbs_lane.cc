#include "net_ib/verbs/verbs_lane.h"

#include <sched.h>

#include "plugin/base/net/tcp.h"
#include "plugin/transport/linger.h"

namespace braid::verbs {
namespace {

// A completion comes only at the end of a chain, so a long one is given the time that it needs at this rate.
constexpr uint64_t kSlowestBytesPerMs = 20'000;
constexpr int kPollsForEachClockRead = 16;

}  // namespace

Status VerbsLane::open(const ConnectorFactory& connectors, const LaneSpec& spec) {
  // After an error every request completes.
  auto cq = port_.device->createCq(static_cast<int>(depths_.sends + depths_.receives));
  BRAID_TRY(cq.status());
  resources_->cq = std::move(*cq);
  auto connector = connectors(spec, queuePairOn(resources_->cq.get(), depths_.sends, depths_.receives));
  BRAID_TRY(connector.status());
  connector_ = std::move(*connector);
  ++port_.device->openLanes;
  return {};
}

VerbsLane::~VerbsLane() {
  if (socket_ && !broken_) awaitLastPackets();
  if (queue_) port_.device->events().forget(*connector_->qp());
  if (connector_) --port_.device->openLanes;
}

// A queue pair that the peer has destroyed would never answer.
void VerbsLane::awaitLastPackets() {
  if (!askSocket().ok()) return;
  if (framesPosted_ != framesTaken_ && peersScratch_) {
    queue_->add(IBV_WR_RDMA_READ, port_.device->scratch(), false, *peersScratch_);
    if (queue_->post(framesTaken_, true) != 0) return;
  }
  linger([this](Duration maxWait) {
    for (const Time start = timing::now(); queue_->awaitsCompletion(); sched_yield()) {
      ibv_wc completion{};
      if (!pollCompletions({&completion, 1}).ok() || completion.status != IBV_WC_SUCCESS || !askSocket().ok())
        break;
      if (timing::now() - start >= maxWait) return false;
    }
    return true;
  });
}

void VerbsLane::startQueue() {
  port_.device->events().forget(*connector_->qp());  // the fault of an earlier one with its number
  queue_ = std::make_unique<SendQueue>(connector_->qp(), connector_->inlineBytes(), depths_.sends,
                                       depths_.maxUnsignalled);
}

void VerbsLane::watchPeerThrough(Fd socket) {
  if (style_.role != LaneRole::kMessages) return;
  socket_ = std::move(socket);
  tcp::stopKeepalive(socket_);
}

Status VerbsLane::postChain(bool settles) {
  if (!queue_->hasChain()) return {};
  if (settles) framesPosted_ = framesTaken_;
  if (settles && style_.completesEarly && peersScratch_)
    queue_->add(IBV_WR_RDMA_READ, port_.device->scratch(), false, *peersScratch_);
  const int error = queue_->post(framesPosted_, settles);
  if (error == 0) return {};
  return explained({Blame::kPeer,
                    failure("the queue pair takes no more work; the peer may have closed", error).message()});
}

Result<int> VerbsLane::pollCompletions(std::span<ibv_wc> completions) {
  const int count =
      ibv_poll_cq(resources_->cq.get(), static_cast<int>(completions.size()), completions.data());
  if (count < 0) return explained(failure("cannot poll for completions", count));
  for (const ibv_wc& completion : completions.first(count)) {
    if (completion.status == IBV_WC_SUCCESS && completion.wr_id == SendQueue::kSignalled) queue_->completed();
  }
  return count;
}

// The peer's NIC answers a read without its process.
Health VerbsLane::health(Attention attention, Time now) {
  pollsUntilClock_ = 0;
  Health health{.ended = port_.device->events().faultOf(*connector_->qp()) != nullptr};
  if (attention == Attention::kIdle) {
    probedAt_.reset();
    return health;
  }
  connector_->describeRetries(health);
  if (std::exchange(probedAt_, queue_->completedRequests()) != queue_->completedRequests()) quietSince_ = now;
  const bool awaited = std::exchange(awaitedAtProbe_, queue_->awaitsCompletion());
  if (queue_->awaitsCompletion() && !awaited) quietSince_ = now;
  if (queue_->awaitsCompletion()) {
    const uint64_t bytes = queue_->bytesAdded() - queue_->bytesCompleted();
    health.overdue = now - quietSince_ - std::chrono::milliseconds(bytes / kSlowestBytesPerMs);
  } else if (attention == Attention::kProbing && peersScratch_ &&
             now - quietSince_ >= timing::kRdmaProbeInterval) {
    quietSince_ = now;
    awaitedAtProbe_ = true;
    queue_->add(IBV_WR_RDMA_READ, port_.device->scratch(), false, *peersScratch_);
    health.ended |= queue_->post(framesPosted_ = framesTaken_, true) != 0;
  }
  return health;
}

void VerbsLane::abandon() {
  broken_ = true;
  if (socket_) tcp::resetOnClose(socket_);
}

// The verdict comes one check late, so that whatever the peer sent last has been polled.
Status VerbsLane::checkPeer() {
  if (!socket_ || --pollsUntilClock_ > 0) return {};
  pollsUntilClock_ = kPollsForEachClockRead;
  const Time now = timing::now();
  if (now < nextPeerCheck_) return {};
  nextPeerCheck_ = now + timing::kRdmaSocketInterval;
  if (!peerGone_.ok()) return explained(peerGone_);
  (void)askSocket();
  return {};
}

const Status& VerbsLane::askSocket() {
  std::byte none{};
  if (peerGone_.ok()) peerGone_ = tcp::receiveSome(socket_, {&none, 1}).status();
  return peerGone_;
}

Status VerbsLane::explained(const Status& cause) {
  broken_ = true;
  if (!port_.isActive())
    return {Blame::kSystem, port_.name() + " is down; " + cause.message(), Code::kLinkDown};
  const char* event = port_.device->events().faultOf(*connector_->qp());
  return event == nullptr ? cause : cause.within(port_.name() + " reports \"" + event + "\"");
}

}  // namespace braid::verbs
