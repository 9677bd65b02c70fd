// What a provider checks when work is posted.
#include <utility>

#include "tests/strict_verbs/queue_pair.h"

namespace strict_verbs {
namespace {

uint64_t ringSpace(const QueuePair& qp, const SendRequest& request) {
  if (!qp.device().isErdma()) return 1;
  const size_t headerBytes = isSend(request.wr.opcode) ? 16 : 32;
  const size_t bodyBytes =
      (request.wr.send_flags & IBV_SEND_INLINE) ? request.length : request.sges.size() * 16;
  return (headerBytes + bodyBytes + 31) / 32;
}

int checkSend(const QueuePair& qp, const ibv_send_wr& wr) {
  const Device& device = qp.device();
  const bool live =
      qp.state == IBV_QPS_RTS || (qp.state == IBV_QPS_RTR && device.config.kind == Kind::kErdmaCompat);
  if (qp.state == IBV_QPS_ERR && device.isErdma()) return EIO;
  if (qp.state != IBV_QPS_ERR && !live) return EINVAL;
  if (qp.ringHead - qp.ringTail >= qp.ringSize) return ENOMEM;
  if (wr.opcode > IBV_WR_RDMA_READ || wr.num_sge < 0) return EINVAL;
  if (wr.opcode == IBV_WR_RDMA_READ) {
    if (device.isErdma() && wr.num_sge != 1) misuse("eRDMA reads into the first SGE, whatever num_sge says");
    if (wr.send_flags & IBV_SEND_INLINE) return EINVAL;
  }
  // Inline data is copied, so its SGEs take no room in the queue.
  if (!(wr.send_flags & IBV_SEND_INLINE) && static_cast<uint32_t>(wr.num_sge) > qp.cap.max_send_sge)
    return EINVAL;
  if (live && qp.mustHearFirst) misuse("the passive side of an iWARP connection sent first");
  return 0;
}

void count(const ibv_send_wr& wr) {
  Counters& counters = nic().counters;
  if (isSend(wr.opcode)) ++counters.sends;
  if (wr.opcode == IBV_WR_RDMA_WRITE) ++counters.writes;
  if (wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) ++counters.writesWithImmediate;
  if (wr.opcode == IBV_WR_RDMA_READ) ++counters.reads;
  if (wr.send_flags & IBV_SEND_INLINE) ++counters.inlined;
  if (wr.send_flags & IBV_SEND_SIGNALED) ++counters.signalled;
}

void copyInline(SendRequest& request) {
  for (const ibv_sge& sge : request.sges) {
    if (sge.length == 0) continue;
    const auto* bytes = reinterpret_cast<const char*>(sge.addr);
    if (isGpuAddress(bytes)) misuse("inline data from GPU memory, which the CPU cannot read");
    request.inlineBytes.insert(request.inlineBytes.end(), bytes, bytes + sge.length);
  }
}

int queueSend(QueuePair& qp, const ibv_send_wr& wr) {
  if (const int error = checkSend(qp, wr)) return error;
  SendRequest request{wr, {wr.sg_list, wr.sg_list + wr.num_sge}};
  const uint64_t length = totalBytes(request.sges);
  const bool inlined = wr.send_flags & IBV_SEND_INLINE;
  if (length > (inlined ? qp.cap.max_inline_data : kMaxMessageBytes)) return EINVAL;
  request.length = length;
  if (inlined) copyInline(request);
  if (qp.signalsAll) request.wr.send_flags |= IBV_SEND_SIGNALED;
  request.ringEnd = qp.ringHead += ringSpace(qp, request);
  if (qp.ringHead - qp.ringTail > qp.ringSize) misuse("a request overran eRDMA's send ring");
  request.doomed = ++nic().counters.requests == qp.device().config.failingRequest;
  count(request.wr);
  qp.unsent.push_back(std::move(request));
  return 0;
}

int queueReceive(QueuePair& qp, const ibv_recv_wr& wr) {
  if (qp.state == IBV_QPS_ERR && qp.device().isErdma()) return EIO;
  if (qp.state == IBV_QPS_RESET || static_cast<uint32_t>(wr.num_sge) > qp.cap.max_recv_sge) return EINVAL;
  if (qp.unpolledReceives >= qp.cap.max_recv_wr) return ENOMEM;
  ++qp.unpolledReceives;
  qp.receives.push_back({wr.wr_id, {wr.sg_list, wr.sg_list + wr.num_sge}});
  return 0;
}

int asProviderReports(const QueuePair& qp, int error) { return qp.device().isErdma() ? -error : error; }

}  // namespace

int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
  const Call call(qp);
  auto& pair = *static_cast<QueuePair*>(qp);
  const ibv_send_wr* first = wr;
  int error = 0;
  for (; wr; wr = wr->next) {
    const bool refused = hasImmediate(wr->opcode) && pair.device().config.fault == Fault::kNoImmediate;
    error = refused ? -EINVAL : asProviderReports(pair, queueSend(pair, *wr));
    if (error != 0) break;
  }
  if (error != 0) *bad = wr;
  if (wr != first) ++nic().counters.doorbells;
  if (qp->state == IBV_QPS_ERR) enterError(pair);
  schedule(pair);
  return error;
}

int postReceive(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  const Call call(qp);
  auto& pair = *static_cast<QueuePair*>(qp);
  int error = 0;
  for (; wr; wr = wr->next) {
    error = asProviderReports(pair, queueReceive(pair, *wr));
    if (error != 0) break;
  }
  if (error != 0) *bad = wr;
  if (qp->state == IBV_QPS_ERR) enterError(pair);
  if (!pair.arrived.empty()) schedule(pair);
  return error;
}

}  // namespace strict_verbs
