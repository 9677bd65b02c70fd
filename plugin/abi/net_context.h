#pragma once

#include <deque>
#include <type_traits>

#include "plugin/core/network.h"
#include "plugin/quorum/quorum.h"

namespace braid::abi {

// What NCCL holds for one communicator. From 2.29.7 on it also hands this to its own RDMA back end, which
// reads and writes the first int as a traffic class. So Braid's copy of the class is elsewhere.
struct NetContext {
  int trafficClassForNccl;
  Ticket ticket;
  quorum::CommunicatorId communicator;

  // Tables before v11 have no context.
  static Ticket ticketOf(const void* context) {
    return context == nullptr ? 0 : static_cast<const NetContext*>(context)->ticket;
  }
};
static_assert(std::is_standard_layout_v<NetContext>);

// None is ever freed, since NCCL may finalize a context twice.
class NetContexts {
 public:
  NetContext* add(const NetContext& context) {
    const std::lock_guard lock(mutex_);
    return &all_.emplace_back(context);
  }

 private:
  std::mutex mutex_;
  std::deque<NetContext> all_;
};

}  // namespace braid::abi
