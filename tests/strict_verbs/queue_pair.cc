// A queue pair's life: creation, changes of state and destruction.
#include "tests/strict_verbs/queue_pair.h"

#include <algorithm>
#include <bit>

namespace strict_verbs {
namespace {

constexpr size_t kRequestBytes = 64;
constexpr uint32_t kMostBlocksPerRequest = 4;

struct Transition {
  ibv_qp_state from, to;
  int required, optional;
};

constexpr int kInitMask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kRtrMask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kRtsMask =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int kLiveMask = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
constexpr Transition kTransitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, kInitMask, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kInitMask},
    {IBV_QPS_INIT, IBV_QPS_RTR, kRtrMask, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS, kRtsMask, kLiveMask},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kLiveMask},
};

bool allowed(ibv_qp_state from, ibv_qp_state to, int mask) {
  mask &= ~IBV_QP_STATE;
  if (to == IBV_QPS_ERR || to == IBV_QPS_RESET) return mask == 0;
  return std::any_of(std::begin(kTransitions), std::end(kTransitions), [&](const Transition& step) {
    return step.from == from && step.to == to && (mask & ~step.optional) == step.required;
  });
}

bool validAddress(const Device& device, const ibv_ah_attr& address) {
  if (address.port_num != 1 || address.sl > 15) return false;
  if (device.isIwarp()) return true;
  if (!address.is_global) return device.isInfiniBand();
  return address.grh.sgid_index < device.gids.size() && device.gids[address.grh.sgid_index].type;
}

bool validValues(const Device& device, const ibv_qp_attr& attr, int mask) {
  const auto exceeds = [&](int field, uint32_t value, uint32_t most) {
    return (mask & field) && value > most;
  };
  if ((mask & IBV_QP_PORT) && attr.port_num != 1) return false;
  if ((mask & IBV_QP_AV) && !validAddress(device, attr.ah_attr)) return false;
  if ((mask & IBV_QP_PATH_MTU) && (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > device.activeMtu()))
    return false;
  return !exceeds(IBV_QP_PKEY_INDEX, attr.pkey_index, device.isInfiniBand() ? 127 : 0) &&
         !exceeds(IBV_QP_DEST_QPN, attr.dest_qp_num, kSequenceMask) &&
         !exceeds(IBV_QP_TIMEOUT, attr.timeout, 31) && !exceeds(IBV_QP_RETRY_CNT, attr.retry_cnt, 7) &&
         !exceeds(IBV_QP_RNR_RETRY, attr.rnr_retry, 7) &&
         !exceeds(IBV_QP_MIN_RNR_TIMER, attr.min_rnr_timer, 31) &&
         !exceeds(IBV_QP_MAX_QP_RD_ATOMIC, attr.max_rd_atomic, device.limits().reads) &&
         !exceeds(IBV_QP_MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic, device.limits().reads);
}

void readyToReceive(QueuePair& qp, const ibv_qp_attr& attr) {
  const Device& device = qp.device();
  const ibv_ah_attr& address = attr.ah_attr;
  const bool global = address.is_global && !device.isIwarp();
  const bool routable =
      !global || (device.gids[address.grh.sgid_index].routable && address.grh.hop_limit > 0);
  qp.path = {device.config.kind, routable && !device.isIwarp(), global, address.dlid, address.grh.dgid};
  qp.peer = attr.dest_qp_num;
  qp.readsServed = attr.max_dest_rd_atomic;
  if (device.config.kind != Kind::kErdmaCompat) qp.receiveSequence = attr.rq_psn & kSequenceMask;
  Counters& counters = nic().counters;
  counters.serviceLevel = address.sl;
  counters.trafficClass = address.grh.traffic_class;
  counters.gidIndex = address.grh.sgid_index;
  schedule(qp);
}

void readyToSend(QueuePair& qp, const ibv_qp_attr& attr) {
  qp.readsIssued = attr.max_rd_atomic;
  qp.waitsForReceive = attr.rnr_retry == 7;
  if (attr.timeout > 0)
    qp.patience = std::min((Nanoseconds{4096} << attr.timeout) * (attr.retry_cnt + 1), 2 * kSecond);
  if (qp.device().config.kind != Kind::kErdmaCompat) qp.sendSequence = attr.sq_psn & kSequenceMask;
  nic().counters.timeout = attr.timeout;
  nic().counters.retryCount = attr.retry_cnt;
}

void discardWork(QueuePair& qp) {
  abandonRequests(qp);
  dropCompletions(qp);
  qp.sent.clear();
  qp.unsent.clear();
  qp.receives.clear();
  qp.ringHead = qp.ringTail = qp.bytesInFlight = qp.unpolledReceives = 0;
}

bool fits(const Device& device, const ibv_qp_cap& cap) {
  const Limits limits = device.limits();
  if (device.isErdma() && (cap.max_send_wr == 0 || cap.max_recv_wr == 0)) return false;
  return cap.max_send_wr <= limits.sendDepth && cap.max_recv_wr <= limits.receiveDepth &&
         cap.max_send_sge <= limits.sendSges && cap.max_recv_sge <= limits.receiveSges &&
         cap.max_inline_data <= limits.inlineBytes;
}

void countUse(const QueuePair& qp, int change) {
  static_cast<Domain*>(qp.pd)->users += change;
  static_cast<CompletionQueue*>(qp.send_cq)->users += change;
  static_cast<CompletionQueue*>(qp.recv_cq)->users += change;
  nic().counters.liveQueuePairs += change;
}

}  // namespace

void schedule(QueuePair& qp, Nanoseconds time) {
  nic().busyQueuePairs.insert(qp.qp_num);
  nic().progressBy(time);
}

void enterError(QueuePair& qp) {
  qp.state = IBV_QPS_ERR;
  abandonRequests(qp);
  qp.sent.splice(qp.sent.end(), qp.unsent);
  for (const SendRequest& request : qp.sent) completeSend(qp, request, IBV_WC_WR_FLUSH_ERR);
  qp.sent.clear();
  while (!qp.receives.empty()) completeOldestReceive(qp, {.status = IBV_WC_WR_FLUSH_ERR});
}

}  // namespace strict_verbs

using namespace strict_verbs;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const Call call(pd);
  const ibv_qp_init_attr& attr = *qp_init_attr;
  const Device& device = deviceOf(pd->context);
  if (attr.qp_type != IBV_QPT_RC || attr.srq) return nullWith(EOPNOTSUPP);
  for (const ibv_cq* cq : {attr.send_cq, attr.recv_cq}) {
    if (!nic().handles.contains(cq) || cq->context != pd->context) return nullWith(EINVAL);
  }
  if (!fits(device, attr.cap)) return nullWith(EINVAL);
  const size_t queueBytes = (attr.cap.max_send_wr + attr.cap.max_recv_wr) * kRequestBytes;
  if (!pin(device, queueBytes)) return nullWith(ENOMEM);
  const uint32_t number = nic().takeNumber();
  if (number == 0) {
    unpin(queueBytes);
    return nullWith(ENOMEM);
  }
  auto* qp = adopt(new QueuePair{{.context = pd->context,
                                  .qp_context = attr.qp_context,
                                  .pd = pd,
                                  .send_cq = attr.send_cq,
                                  .recv_cq = attr.recv_cq,
                                  .qp_num = number,
                                  .state = IBV_QPS_RESET,
                                  .qp_type = IBV_QPT_RC}});
  qp->cap = attr.cap;
  qp->signalsAll = attr.sq_sig_all;
  qp->pinnedBytes = queueBytes;
  qp->ringSize = attr.cap.max_send_wr;
  if (device.isErdma()) {
    qp->ringSize = std::bit_ceil(attr.cap.max_send_wr * kMostBlocksPerRequest);
    qp->cap.max_inline_data = device.limits().inlineBytes;
  }
  nic().queuePairs[number] = qp;
  countUse(*qp, 1);
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Call call(qp);
  auto& pair = *static_cast<QueuePair*>(qp);
  const Device& device = pair.device();
  const ibv_qp_state to = (attr_mask & IBV_QP_STATE) ? attr->qp_state : qp->state;
  if (!allowed(qp->state, to, attr_mask) || !validValues(device, *attr, attr_mask)) return errno = EINVAL;
  if (device.isIwarp() && to == IBV_QPS_RTS) return errno = EINVAL;
  if (device.isErdma() && to == IBV_QPS_RESET && pair.peer != 0) return errno = EINVAL;

  if (attr_mask & IBV_QP_ACCESS_FLAGS) pair.access = attr->qp_access_flags;
  if (attr_mask & IBV_QP_PKEY_INDEX) nic().counters.partitionIndex = attr->pkey_index;
  if (to == IBV_QPS_ERR) ++nic().counters.stoppedQueuePairs;
  if (to == IBV_QPS_RTR) readyToReceive(pair, *attr);
  if (to == IBV_QPS_RTS && qp->state == IBV_QPS_RTR) readyToSend(pair, *attr);
  if (to == IBV_QPS_ERR) enterError(pair);
  if (to == IBV_QPS_RESET) discardWork(pair);
  qp->state = to;
  return 0;
}

int ibv_query_qp(ibv_qp* /*qp*/, ibv_qp_attr* /*attr*/, int /*attr_mask*/, ibv_qp_init_attr* /*init_attr*/) {
  return errno = EOPNOTSUPP;
}

int ibv_destroy_qp(ibv_qp* qp) {
  const Call call(qp);
  auto* pair = static_cast<QueuePair*>(qp);
  if (pair->device().config.fault == Fault::kNoDestroy) return errno = EIO;
  discardWork(*pair);
  countUse(*pair, -1);
  unpin(pair->pinnedBytes);
  nic().queuePairs.erase(qp->qp_num);
  nic().numbers.erase(qp->qp_num);
  retire(pair);
  return 0;
}
