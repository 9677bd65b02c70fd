#pragma once

#include "net_ib/verbs/library.h"

namespace braid::verbs {

// Where a ConnectX port is a bond of several links, has a queue pair in RTS send on the one whose turn it is.
// The kernel deals them out too, but also to the queue pairs that only receive.
void chooseLagPort(ibv_qp& qp, uint32_t turn);

}  // namespace braid::verbs
