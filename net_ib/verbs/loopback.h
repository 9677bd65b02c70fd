#pragma once

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/ports.h"

namespace braid::verbs {

// A port connected to itself, through which the host reaches GPU memory. That takes microseconds and
// involves no peer. The calls that wait reconnect after a failure. All are safe from any thread.
class Loopback {
 public:
  static Result<std::unique_ptr<Loopback>> open(const Port& port, const ConnectorFactory& connectors);

  // At most one eager message.
  Status write(const Window& target, const std::byte* from, uint32_t size);
  // A PCIe read cannot pass the NIC's earlier writes, so its return means that they have landed.
  Status read(const Window& source);
  // The same without waiting. It gives a ticket, for which hasRead() is polled.
  Result<uint64_t> startRead(const Window& source);
  Result<bool> hasRead(uint64_t ticket);

  Loopback(Port port, ConnectorFactory connectors)
      : port_(std::move(port)), connectors_(std::move(connectors)) {}

 private:
  Status connect();
  void disconnect();
  Status finishWithRead(ibv_send_wr* first, const Window& source);
  Status perform(ibv_send_wr* first, const Window& source);
  Result<uint64_t> post(ibv_send_wr* first, const Window& source);
  Result<bool> poll(uint64_t ticket);

  const Port port_;
  const ConnectorFactory connectors_;
  Device& device_ = *port_.device;
  std::mutex mutex_;
  Owned<ibv_cq> cq_;
  std::unique_ptr<PinnedBuffer> bounce_;
  std::unique_ptr<Connector> active_;
  std::unique_ptr<Connector> passive_;
  // Running counts of reads.
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace braid::verbs
