#include "tools/try/rank/rank.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdio>
#include <thread>

#include "tools/try/fatal.h"
#include "tools/try/gpu/stand_ins.h"
#include "tools/try/network/node.h"
#include "tools/try/rank/libc_hooks.h"
#include "tools/try/rank/workload.h"

namespace braid::tools::rig {
namespace {

using namespace std::chrono_literals;

int64_t nowNanoseconds() { return std::chrono::steady_clock::now().time_since_epoch() / 1ns; }

class Rank {
 public:
  Rank(const NcclApi& nccl, const Setup& setup)
      : nccl_(nccl),
        setup_(setup),
        device_(selectDevice(setup.rank % setup.machine.gpus)),
        stream_(device_.newStream()),
        workload_(setup, setup.rank % setup.machine.gpus) {}

  void obey(const Order& order, Reply& reply) {
    using enum Order::Kind;
    switch (order.kind) {
      case kMakeId:
        if (setup_.rank == 0) nccl_.getUniqueId(&reply.id);
        return;
      case kCreate:
        return create(order.id);
      case kSplit:
        return split();
      case kDestroy:
        return destroy();
      case kPrepare:
        return workload_.prepare(order.operation, top(), order.salt);
      case kRun:
        return run(order, reply);
      case kTime: {
        const TimedSection timed;
        return run(order, reply);
      }
      case kCheck:
        reply.mismatch = workload_.check(order.operation, top());
        if (order.operation.rounds()) reply.digest = workload_.digest(order.operation, top());
        return;
      case kGetStuck:
        return getStuck(order.operation);
      case kAbort:
        return abort();
      case kOpenWindow:
        return openWindow();
      case kCloseWindow:
        return closeWindow();
    }
  }

 private:
  struct Communicator : Membership {
    std::vector<void*> registrations;
  };

  const Communicator& top() const { return communicators_.back(); }

  void push(Comm* comm) {
    Communicator& added = communicators_.emplace_back(Communicator{{comm}});
    nccl_.commUserRank(comm, &added.rank);
    nccl_.commCount(comm, &added.ranks);
    if (!setup_.registerBuffers) return;
    for (char* buffer : workload_.buffers()) {
      nccl_.commRegister(comm, buffer, workload_.bufferBytes(), &added.registrations.emplace_back());
    }
  }

  void create(const UniqueId& id) {
    Comm* comm = nullptr;
    nccl_.commInitRank(&comm, setup_.ranks, id, setup_.rank);
    push(comm);
  }

  // Into the even and the odd ranks where each side gets two, and always in reverse order.
  void split() {
    const int colour = top().ranks >= 4 ? top().rank % 2 : 0;
    Comm* child = nullptr;
    nccl_.commSplit(top().comm, colour, top().ranks - top().rank, &child, nullptr);
    push(child);
  }

  void destroy() {
    for (void* registration : top().registrations) nccl_.commDeregister(top().comm, registration);
    nccl_.commDestroy(top().comm);
    communicators_.pop_back();
  }

  void run(const Order& order, Reply& reply) {
    reply.startNanoseconds = nowNanoseconds();
    // Each queued collective holds tens of kilobytes. A real GPU's queue is about as deep.
    constexpr int kMaxQueued = 1000;
    for (int left = order.repeats; left > 0; left -= kMaxQueued) {
      for (int i = 0; i < std::min(left, kMaxQueued); ++i) enqueue(order);
      awaitStream();
    }
    reply.endNanoseconds = nowNanoseconds();
    reply.played = device_.takePlayed();
  }

  // NCCL has connected by the time of the timed runs, so an odd call hangs in its kernel, as in a real job.
  void enqueue(const Order& order) {
    const Rehearsal& rehearsal = setup_.rehearsal;
    if (setup_.rank == rehearsal.lateRank) keepGpuBusy(std::chrono::milliseconds(rehearsal.lateMilliseconds));
    Operation operation = order.operation;
    if (setup_.rank == rehearsal.oddRank && order.kind == Order::Kind::kTime) {
      operation.collective =
          operation.collective == Collective::kBroadcast ? Collective::kReduce : Collective::kBroadcast;
    }
    workload_.enqueue(nccl_, operation, top(), stream_);
  }

  void keepGpuBusy(std::chrono::nanoseconds time) {
    stream_.submit([time, end = int64_t{0}]() mutable {
      if (end == 0) end = nowNanoseconds() + time.count();
      return nowNanoseconds() < end ? Progress::kWaiting : Progress::kDone;
    });
  }

  void awaitStream() {
    if (const Node* node = Node::self()) node->hostBell().ring();  // The proxy has new work.
    // An error in the network does not end the kernel.
    while (!stream_.end().waitFor(50ms)) {
      int error = 0;
      nccl_.commGetAsyncError(top().comm, &error);
      nccl_.check(error, "the network");
    }
  }

  void getStuck(const Operation& operation) {
    if (top().rank == top().ranks - 1) return;
    workload_.enqueue(nccl_, operation, top(), stream_);
    if (stream_.end().waitFor(100ms)) throw std::runtime_error("a collective ended without one of its ranks");
  }

  void abort() {
    nccl_.commAbort(top().comm);
    communicators_.pop_back();
    stream_.end().wait();
    device_.takePlayed();
  }

  // Across nodes, this starts NCCL's own RDMA back end beside the plugin. No collective uses the window's
  // memory, for which NCCL would choose kernels that are not played.
  void openWindow() {
    constexpr size_t kBytes = 1 << 20;
    constexpr int kSymmetric = 1;
    nccl_.memAlloc(&windowMemory_, kBytes);
    nccl_.commWindowRegister(top().comm, windowMemory_, kBytes, &window_, kSymmetric);
    if (window_ == nullptr) {
      throw std::runtime_error(
          "NCCL made no window; across nodes it needs its own GIN, and so an RDMA device that reaches GPU "
          "memory");
    }
  }

  void closeWindow() {
    nccl_.commWindowDeregister(top().comm, window_);
    nccl_.memFree(windowMemory_);
  }

  const NcclApi& nccl_;
  const Setup& setup_;
  Device& device_;
  Stream& stream_;
  Workload workload_;
  std::vector<Communicator> communicators_;
  void* windowMemory_ = nullptr;
  void* window_ = nullptr;
};

void serve(int socket, const NcclApi& nccl, const Setup& setup) {
  std::optional<Rank> rank;
  for (Order order{}; receiveMessage(socket, order);) {
    Reply reply{};
    try {
      if (!rank) rank.emplace(nccl, setup);
      rank->obey(order, reply);
    } catch (const std::exception& error) {
      std::snprintf(reply.error, sizeof reply.error, "%s", error.what());
    }
    sendMessage(socket, reply);
  }
}

// Gives each node cores of its own, as far as they go. Left alone, spinning threads stay wherever they first
// land, and that luck shifts a whole job's times.
void keepToNodesCores(int node, int nodes) {
  cpu_set_t allowed, share;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const int shares = std::min(nodes, CPU_COUNT(&allowed));
  const int coresPerShare = CPU_COUNT(&allowed) / shares;
  CPU_ZERO(&share);
  for (int core = 0, index = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && index++ / coresPerShare == node % shares) CPU_SET(core, &share);
  }
  sched_setaffinity(0, sizeof share, &share);
}

// NCCL's threads and exit handlers use these until the process ends.
struct Process {
  explicit Process(const Setup& setup) : library(setup.ncclPath), program{setup.layout} {
    if (setup.playsKernels) program.functions = readFunctionTable(library, setup.layout);
    installCuda(library, setup.machine, program);
    installNvml(library, setup.machine);
    makeSpinningPolite(library);
    watchSharedFiles(library, setup.leftoverList, setup.ranks);
  }

  NcclLibrary library;
  Program program;
  NcclApi nccl{library};
};

const Process* process = nullptr;

}  // namespace

void serveRanks(const std::vector<int>& sockets) {
  setlinebuf(stdout);  // NCCL's log must survive a crash.
  std::vector<Setup> setups(sockets.size());
  for (size_t i = 0; i < sockets.size(); ++i) {
    fcntl(sockets[i], F_SETFD, FD_CLOEXEC);
    if (!receiveMessage(sockets[i], setups[i])) fatal("only braid try itself starts ranks");
  }
  const Setup& first = setups.front();
  keepToNodesCores(first.machine.node, first.ranks / first.machine.gpus);
  try {
    process = new Process(first);
  } catch (const std::exception& error) {
    fatal(error.what());
  }
  std::vector<std::jthread> threads;
  threads.reserve(sockets.size());
  for (size_t i = 0; i < sockets.size(); ++i) {
    threads.emplace_back([&, i] { serve(sockets[i], process->nccl, setups[i]); });
  }
}

}  // namespace braid::tools::rig
