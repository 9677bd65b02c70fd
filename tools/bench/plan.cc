#include "tools/bench/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace braid::bench {
namespace {

constexpr int kSpareFiles = 64;

int positiveSetting(const char* variable, int fallback, int maximum) {
  const char* text = std::getenv(variable);
  const long value = text ? std::strtol(text, nullptr, 0) : 0;
  return static_cast<int>(std::min<long>(value > 0 ? value : fallback, maximum));
}

Arm threadedStock(int coresPerRank) {
  // 4 x 4 is the usual advice for fast Ethernet. The threads spin and each direction has its own.
  const int usual = coresPerRank >= 8 ? 4 : 2;
  const int threads = positiveSetting("NCCL_SOCKET_NTHREADS", usual, kMaxSocketThreads);
  return {Network::kStockSocket, threads,
          positiveSetting("NCCL_NSOCKS_PERTHREAD", usual, kMaxSockets / threads)};
}

}  // namespace

std::vector<Arm> chooseArms(std::optional<Network> stock, int coresPerRank) {
  std::vector<Arm> arms{{Network::kBraid}};
  if (stock) arms.push_back({*stock});
  if (stock == Network::kStockSocket) arms.push_back(threadedStock(coresPerRank));
  return arms;
}

void checkOpenFiles(const Plan& plan, uint64_t limit) {
  for (const Case& what : plan.cases) {
    for (const Arm& arm : plan.arms) {
      // A listener, and in each direction a control socket beside the data sockets.
      const int perConnection = 1 + 2 * (1 + arm.socketThreads * arm.socketsPerThread);
      const uint64_t needed = (what.connections + what.idleConnections) * perConnection + kSpareFiles;
      if (needed <= limit) continue;
      throw std::runtime_error(fmt::format(
          "{} needs {} open files for {}, but the limit is {}; raise `ulimit -Hn` or choose other cases",
          what.name(), needed, arm.name(), limit));
    }
  }
}

}  // namespace braid::bench
