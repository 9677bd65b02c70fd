// Bulk lanes whose system calls the process's worker pool makes. They carry chunks only.
#pragma once

#include <memory>

#include "net_socket/worker_pool.h"
#include "plugin/base/config/settings.h"
#include "plugin/transport/lane.h"

namespace braid::socket {

std::unique_ptr<Lane> workerWritingLane(Fd socket, Compression compression, WorkerPool& pool);
std::unique_ptr<Lane> workerReadingLane(Fd socket, WorkerPool& pool);

}  // namespace braid::socket
