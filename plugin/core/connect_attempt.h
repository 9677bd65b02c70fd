#pragma once

#include "plugin/core/dialer.h"
#include "plugin/core/send_connection.h"

namespace braid {

// A connect that NCCL is polling, or has abandoned. Its calls are safe from any thread.
class ConnectAttempt {
 public:
  ConnectAttempt(std::shared_ptr<const DialPlan> plan, uint32_t bulkLanes);

  // Null until the connection is made.
  Result<std::shared_ptr<SendConnection>> poll();

  // For the background thread: greets in time, and closes sockets that the peer has given up.
  void tend();
  void cancel();

 private:
  bool advance();

  std::mutex mutex_;
  std::shared_ptr<const DialPlan> plan_;
  uint32_t bulkLanes_;
  std::vector<Dialer> dialers_;
  Status failure_;
};

}  // namespace braid
