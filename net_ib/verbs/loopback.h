#pragma once

#include "net_ib/verbs/connector.h"
#include "net_ib/verbs/device.h"

namespace braid::verbs {

// A port connected to itself, through which the host reaches GPU memory. Each call waits for the NIC, which
// takes microseconds and involves no peer. Its calls are safe from any thread.
class Loopback {
 public:
  static Result<std::unique_ptr<Loopback>> open(Device& device, const ConnectorFactory& connectors);

  // At most one eager message.
  Status write(const Window& target, const std::byte* from, uint32_t size);
  // A PCIe read cannot pass the NIC's earlier writes, so its return means that they have landed.
  Status read(const Window& source);

  explicit Loopback(Device& device) : device_(device) {}

 private:
  Status connect(const ConnectorFactory& connectors);
  Status finishWithRead(ibv_send_wr* first, const Window& source);
  Status await();

  Device& device_;
  std::mutex mutex_;
  Status failure_;
  Owned<ibv_cq> cq_;
  std::unique_ptr<PinnedBuffer> bounce_;
  std::unique_ptr<Connector> active_;
  std::unique_ptr<Connector> passive_;
};

}  // namespace braid::verbs
