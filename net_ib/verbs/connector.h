#pragma once

#include <algorithm>
#include <cstring>
#include <functional>

#include "net_ib/verbs/library.h"
#include "plugin/base/util/clock.h"
#include "plugin/transport/rail.h"

namespace braid::verbs {

// What a connector tells its peer. Only its own kind can read it.
using Address = std::array<std::byte, 48>;

template <class To, class From>
To repack(const From& from) {
  To to{};
  std::memcpy(static_cast<void*>(&to), &from, std::min(sizeof to, sizeof from));
  return to;
}

// Makes and owns one connected reliable queue pair. Destroying it stops all access to memory.
class Connector {
 public:
  // Posts the first receives. It is called before the peer can send, and kept for as long as the queue pair
  // is.
  using Prime = std::function<Status(ibv_qp*)>;

  virtual ~Connector() = default;

  // In the order of LaneSetup's calls.
  virtual Address address() const = 0;
  virtual Status meet(const Address& peers, int trafficClass, Prime prime) = 0;
  virtual Result<bool> canOffer() { return true; }
  virtual Result<bool> ready() = 0;

  // Once ready.
  virtual ibv_qp* qp() const = 0;
  virtual uint32_t inlineBytes() const = 0;
  // How long a message may go unanswered on a path that works.
  virtual Duration maxWait() const = 0;
  // Fills in when the queue pair sends again, and when it gives up.
  virtual void describeRetries(Health& /*health*/) const {}
  // What to check if nothing gets through.
  virtual std::string pathAdvice() const = 0;
};

using ConnectorFactory =
    std::function<Result<std::unique_ptr<Connector>>(const LaneSpec&, const ibv_qp_init_attr&)>;

// Both depths must be at least 1: eRDMA refuses 0.
inline ibv_qp_init_attr queuePairOn(ibv_cq* cq, uint32_t sendDepth, uint32_t receiveDepth) {
  return {
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = sendDepth, .max_recv_wr = receiveDepth, .max_send_sge = 2, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
}

// How many RDMA reads may be open on a queue pair.
inline uint8_t readDepthOf(const ibv_device_attr& device) {
  return static_cast<uint8_t>(std::clamp(std::min(device.max_qp_rd_atom, device.max_qp_init_rd_atom), 1, 16));
}

}  // namespace braid::verbs
