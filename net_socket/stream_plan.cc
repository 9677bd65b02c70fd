#include "net_socket/stream_plan.h"

#include <algorithm>

#include "plugin/transport/rail.h"

namespace braid::socket {
namespace {

// Clouds commonly cap a flow at 5 to 10 Gb/s, and one core moves about as much in each direction.
constexpr int kMbpsPerWorker = 8000;
// Virtual NICs report no speed; this is typical of GPU instances that have them.
constexpr int kAssumedMbps = 32000;
// The job's own threads, and other ranks on the host, need most of the cores.
constexpr int kCoresPerWorker = 4;
constexpr int kMaxDefaultWorkers = 8;

int defaultWorkers(int speedMbps, int cores) {
  const int useful = ((speedMbps > 0 ? speedMbps : kAssumedMbps) - 1) / kMbpsPerWorker + 1;
  const int workers = std::min({useful, cores / kCoresPerWorker, kMaxDefaultWorkers});
  return workers < 2 ? 0 : workers;  // one worker only adds a hand-over to what NCCL's thread does alone
}

}  // namespace

StreamPlan planStreams(const Settings& settings, int speedMbps, int cores) {
  const int workers = settings.socketThreads.value_or(defaultWorkers(speedMbps, cores));
  const int streams = std::min<int>(workers * settings.socketsPerThread.value_or(1), kMaxBulkLanes);
  return {streams == 0 ? 0 : workers, streams};
}

}  // namespace braid::socket
