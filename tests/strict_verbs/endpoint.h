// One end of a connection, for the stand-in's own tests. It throws where set-up fails.
#pragma once

#include <infiniband/verbs.h>
#include <sched.h>

#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <stdexcept>
#include <utility>
#include <vector>

namespace strict_verbs {

inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

inline void must(bool condition) {
  if (!condition) throw std::runtime_error("a step that should succeed failed");
}

inline void play(const char* device,
                 std::initializer_list<std::pair<const char*, const char*>> settings = {}) {
  for (const char* name : {"STRICT_VERBS_FAULT", "STRICT_VERBS_GPU", "STRICT_VERBS_NEEDS_FLUSH",
                           "STRICT_VERBS_MTU", "STRICT_VERBS_MEMLOCK"}) {
    unsetenv(name);
  }
  setenv("STRICT_VERBS_DEVICE", device, 1);
  for (const auto& [name, value] : settings) setenv(name, value, 1);
}

struct Address {
  uint32_t queuePair;
  uint32_t key;
  uint64_t memory;
};

struct Endpoint {
  static constexpr uint32_t kBytes = 1 << 20;
  static constexpr uint32_t kDepth = 4;

  // Given a context of librdmacm's, it leaves the queue pair to the caller.
  explicit Endpoint(ibv_context* borrowed = nullptr) : context(borrowed), ownsContext(!borrowed) {
    if (ownsContext) {
      ibv_device** devices = ibv_get_device_list(nullptr);
      context = ibv_open_device(devices[0]);
      ibv_free_device_list(devices);
    }
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 2 * kDepth, nullptr, nullptr, 0);
    mr = ibv_reg_mr(pd, memory.data(), kBytes, kAllAccess);
    shape = {.send_cq = cq, .recv_cq = cq, .cap = {kDepth, kDepth, 1, 1, 96}, .qp_type = IBV_QPT_RC};
    if (ownsContext) qp = ibv_create_qp(pd, &shape);
  }
  Endpoint(const Endpoint&) = delete;
  ~Endpoint() {
    if (qp) ibv_destroy_qp(qp);
    if (mr) ibv_dereg_mr(mr);
    ibv_destroy_cq(cq);
    ibv_dealloc_pd(pd);
    if (ownsContext) ibv_close_device(context);
  }

  Address address() const { return {qp->qp_num, mr->rkey, reinterpret_cast<uint64_t>(memory.data())}; }

  uint8_t lastGid() const {
    ibv_gid gid;
    uint8_t index = 15;
    while (index > 0 && (ibv_query_gid(context, 1, index, &gid) != 0 || gid.raw[15] == 0)) --index;
    return index;
  }

  int connect(const Address& to) { return connect(to, lastGid()); }
  int connect(const Address& to, uint8_t gidIndex) {
    peer = to;
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .path_mtu = IBV_MTU_1024, .dest_qp_num = to.queuePair};
    attr.qp_access_flags = kAllAccess;
    attr.ah_attr = {
        .grh = {.sgid_index = gidIndex, .hop_limit = 64}, .dlid = 1, .is_global = 1, .port_num = 1};
    attr.port_num = attr.max_rd_atomic = attr.max_dest_rd_atomic = 1;
    attr.retry_cnt = attr.rnr_retry = 7;
    ibv_query_gid(context, 1, gidIndex, &attr.ah_attr.grh.dgid);
    must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    attr.qp_state = IBV_QPS_RTR;
    must(ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
    attr.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                             IBV_QP_MAX_QP_RD_ATOMIC);
  }

  int post(ibv_wr_opcode opcode, uint32_t bytes, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge sge{reinterpret_cast<uint64_t>(memory.data()), bytes, mr->lkey};
    ibv_send_wr wr{.sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = flags};
    wr.wr.rdma = {peer.memory, peer.key};
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &wr, &bad);
  }

  void postReceive() {
    ibv_sge sge{reinterpret_cast<uint64_t>(memory.data()), kBytes, mr->lkey};
    ibv_recv_wr wr{.sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    must(ibv_post_recv(qp, &wr, &bad) == 0);
  }

  ibv_wc_status wait() {
    ibv_wc wc;
    for (const time_t start = time(nullptr); ibv_poll_cq(cq, 1, &wc) == 0; sched_yield()) {
      must(time(nullptr) - start < 10);
    }
    return wc.status;
  }

  ibv_wc_status run(ibv_wr_opcode opcode, uint32_t bytes) {
    must(post(opcode, bytes) == 0);
    return wait();
  }

  std::vector<char> memory = std::vector<char>(kBytes);
  ibv_context* context;
  bool ownsContext;
  ibv_pd* pd;
  ibv_cq* cq;
  ibv_mr* mr;
  ibv_qp_init_attr shape;
  ibv_qp* qp = nullptr;
  Address peer{};
};

struct Pair {
  Pair() { must(from.connect(to.address()) == 0 && to.connect(from.address()) == 0); }

  Endpoint from, to;
};

}  // namespace strict_verbs
