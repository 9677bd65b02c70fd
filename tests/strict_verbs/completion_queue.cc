#include <algorithm>
#include <bit>

#include "tests/strict_verbs/queue_pair.h"

namespace strict_verbs {
namespace {

constexpr size_t kEntryBytes = 64;

ibv_wc_status asErdmaReports(ibv_wc_status status, bool ofReceive) {
  switch (status) {
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_LEN_ERR:
      return ofReceive ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_ACCESS_ERR;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
      return IBV_WC_REM_ACCESS_ERR;
    default:
      return status;
  }
}

void push(ibv_cq* cq, Completion completion) {
  auto& queue = *static_cast<CompletionQueue*>(cq);
  if (queue.entries.size() >= static_cast<size_t>(queue.cqe)) misuse("a completion queue overflowed");
  ibv_wc& wc = completion.wc;
  wc.qp_num = completion.owner->qp_num;
  if (wc.status != IBV_WC_SUCCESS) {
    if (completion.owner->device().isErdma()) wc.status = asErdmaReports(wc.status, completion.ofReceive);
    if (wc.status != IBV_WC_WR_FLUSH_ERR) wc.vendor_err = completion.ofReceive ? 0x3 : 0x23;
    // These are undefined in a failed completion, so they mislead here.
    wc.opcode = completion.ofReceive ? IBV_WC_SEND : IBV_WC_RECV;
    wc.byte_len = UINT32_MAX;
  }
  queue.entries.push_back(completion);
  queue.hasEntries = true;
}

}  // namespace

void completeSend(QueuePair& qp, const SendRequest& request, ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS && !(request.wr.send_flags & IBV_SEND_SIGNALED)) return;
  ibv_wc wc{request.wr.wr_id, status, isSend(request.wr.opcode) ? IBV_WC_SEND : IBV_WC_RDMA_WRITE};
  if (request.wr.opcode == IBV_WR_RDMA_READ) {
    wc.opcode = IBV_WC_RDMA_READ;
    wc.byte_len = request.length;
  }
  push(qp.send_cq, {wc, &qp, false, request.ringEnd});
}

void completeOldestReceive(QueuePair& qp, ibv_wc wc) {
  wc.wr_id = qp.receives.front().id;
  qp.receives.pop_front();
  push(qp.recv_cq, {wc, &qp, true, 0});
}

void dropCompletions(QueuePair& qp) {
  for (ibv_cq* cq : {qp.send_cq, qp.recv_cq}) {
    static_cast<CompletionQueue*>(cq)->entries.remove_if(
        [&](const Completion& entry) { return entry.owner == &qp; });
  }
}

int pollCompletions(ibv_cq* cq, int most, ibv_wc* found) {
  auto& queue = *static_cast<CompletionQueue*>(cq);
  if (!queue.hasEntries) nic().lendThread();
  if (!queue.hasEntries) return 0;
  const Call call(cq);
  int count = 0;
  for (; count < most && !queue.entries.empty(); queue.entries.pop_front()) {
    const Completion& entry = queue.entries.front();
    found[count++] = entry.wc;
    if (entry.ofReceive) {
      --entry.owner->unpolledReceives;
    } else {
      entry.owner->ringTail = entry.ringEnd;
    }
  }
  queue.hasEntries = !queue.entries.empty();
  return count;
}

}  // namespace strict_verbs

using namespace strict_verbs;

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  const Call call(context);
  const Device& device = deviceOf(context);
  if (cqe < 1 || cqe > kMaxCompletions || channel || comp_vector != 0) return nullWith(EINVAL);
  if (device.isErdma()) cqe = static_cast<int>(std::bit_ceil<unsigned>(std::max(cqe, 64)));
  if (!pin(device, cqe * kEntryBytes)) return nullWith(ENOMEM);
  ++static_cast<Context*>(context)->users;
  return adopt(new CompletionQueue{{.context = context, .cq_context = cq_context, .cqe = cqe}});
}

int ibv_destroy_cq(ibv_cq* cq) {
  const Call call(cq);
  auto* queue = static_cast<CompletionQueue*>(cq);
  if (queue->users > 0) return errno = EBUSY;
  unpin(cq->cqe * kEntryBytes);
  --static_cast<Context*>(cq->context)->users;
  retire(queue);
  return 0;
}

const char* ibv_wc_status_str(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_SUCCESS:
      return "success";
    case IBV_WC_LOC_LEN_ERR:
      return "local length error";
    case IBV_WC_LOC_QP_OP_ERR:
      return "local QP operation error";
    case IBV_WC_LOC_PROT_ERR:
      return "local protection error";
    case IBV_WC_WR_FLUSH_ERR:
      return "Work Request Flushed Error";
    case IBV_WC_LOC_ACCESS_ERR:
      return "local access error";
    case IBV_WC_REM_INV_REQ_ERR:
      return "remote invalid request error";
    case IBV_WC_REM_ACCESS_ERR:
      return "remote access error";
    case IBV_WC_REM_OP_ERR:
      return "remote operation error";
    case IBV_WC_RETRY_EXC_ERR:
      return "transport retry counter exceeded";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return "RNR retry counter exceeded";
    case IBV_WC_GENERAL_ERR:
      return "general error";
    default:
      return "unknown";
  }
}
