// The profiler tables of the built library, called as NCCL calls them.
#include <dlfcn.h>

#include "plugin/abi/profiler_tables.h"
#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/recorder/recorded_files.h"

namespace braid::test {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;
int eventMask = 0;

bool asksForTimes() { return (eventMask & nccl::kKernelChannelEvent) != 0; }

class Profiled {
 public:
  explicit Profiled(uint64_t id = 0xabc) {
    void* library = dlopen("libnccl-net-braid.so", RTLD_NOW | RTLD_NOLOAD);
    table_ = static_cast<const nccl::ProfilerV5*>(dlsym(library, "ncclProfiler_v7"));
    EXPECT(table_ != nullptr &&
           table_->init(&context_, id, &eventMask, "tp \"0\"", 2, 8, 5, nullptr) == Result::kSuccess);
  }

  void* start(nccl::EventV5 event) const {
    void* handle = &handle;
    EXPECT(table_->startEvent(context_, &handle, &event) == Result::kSuccess && handle != &handle);
    return handle;
  }

  void* launchAllReduce() {
    start({.type = nccl::kGroupEvent});
    return start({.type = nccl::kCollEvent,
                  .coll = {.seqNumber = sequence_++,
                           .func = "AllReduce",
                           .count = 100,
                           .datatype = "ncclBfloat16",
                           .algo = "RING",
                           .proto = "LL"}});
  }

  void* startKernel(void* call, uint64_t nanoseconds) const {
    return start({.type = nccl::kKernelChannelEvent, .parentObj = call, .kernelCh = {0, nanoseconds}});
  }

  void stopKernel(void* kernel, uint64_t nanoseconds) const {
    nccl::EventState state{nanoseconds};
    EXPECT(table_->recordEventState(kernel, nccl::kKernelChannelStop, &state) == Result::kSuccess &&
           table_->stopEvent(kernel) == Result::kSuccess);
  }

  void finalize() const { EXPECT(table_->finalize(context_) == Result::kSuccess); }

 private:
  const nccl::ProfilerV5* table_;
  void* context_ = nullptr;
  uint64_t sequence_ = 0;
};

struct MetricsFolder : ScratchFolder {
  MetricsFolder() {
    setenv("NCCL_BRAID_METRICS_DIR", path().c_str(), 1);
    setenv("NCCL_BRAID_PROFILER", "times", 1);
  }
  std::string record() const { return textEndingIn(path(), ".routine.json"); }
  std::string metrics() const { return textEndingIn(path(), ".prom"); }
};

}  // namespace

ISOLATED_TEST("a record has the calls, and the metrics count each moment of overlapping kernels once", "") {
  const MetricsFolder folder;
  setenv("SLURM_JOB_ID", "42", 1);
  const Net net;
  Profiled comm;
  EXPECT(asksForTimes());
  void* call = comm.launchAllReduce();
  usleep(30'000);
  void* first = comm.startKernel(call, 100 * kMillisecond);
  comm.stopKernel(first, 110 * kMillisecond);
  comm.stopKernel(comm.startKernel(call, 101 * kMillisecond), 120 * kMillisecond);
  comm.start({.type = nccl::kGroupEvent});
  for (int peer = 0; peer < 3; ++peer)
    comm.start({.type = nccl::kP2pEvent,
                .rank = 5,
                .p2p = {.func = "Send", .datatype = "ncclFloat32", .count = 10, .peer = peer}});
  await([&] { return has(folder.record(), R"([0, "SendRecv", 0, "ncclInt8", 120, )"); });
  EXPECT(has(folder.record(), R"({"id": "0000000000000abc", "name": "tp \"0\"", "rank": 5, "ranks": 8, )"));
  EXPECT(has(folder.record(), R"([1, "AllReduce", 0, "ncclBfloat16", 200, 0, "RING", "LL", )"));
  EXPECT(figureIn(folder.metrics(), "collectives_total", R"(braid_job="42")") == 1);
  EXPECT(figureIn(folder.metrics(), "collective_seconds_total") == 0.02);
}

ISOLATED_TEST("kernels are timed only when that is asked for", "") {
  forEach({"", "calls", "times", "0"}, [](const std::string& mode) {
    const MetricsFolder folder;
    setenv("NCCL_BRAID_PROFILER", mode.c_str(), 1);
    if (mode.empty()) unsetenv("NCCL_BRAID_PROFILER");
    const Net net;
    Profiled comm;
    EXPECT((comm.launchAllReduce() == nullptr) == (mode == "0") && (eventMask == 0) == (mode == "0"));
    EXPECT(asksForTimes() == (mode == "times"));
  });
}

ISOLATED_TEST("times are dropped, and the mask kept, once NCCL's stamps are of other kernels", "") {
  forEach({"send to itself", "hidden broadcast", "reported broadcast"}, [](const std::string& call) {
    const MetricsFolder folder;
    const Net net;
    Profiled comm;
    if (call == "send to itself") {
      comm.start(
          {.type = nccl::kP2pEvent, .rank = 5, .p2p = {.func = "Send", .datatype = "ncclInt8", .peer = 5}});
    } else {
      comm.start({.type = nccl::kCollApiEvent, .collApi = {"Broadcast", 3, "ncclInt64", 2}});
    }
    if (call == "reported broadcast") comm.start({.type = nccl::kCollEvent, .coll = {.func = "Broadcast"}});
    comm.launchAllReduce();
    comm.finalize();
    await([&] { return has(folder.record(), R"("ended": true)"); });
    EXPECT(asksForTimes() && has(folder.record(), R"("timed": true)") == (call == "reported broadcast"));
    EXPECT(call == "send to itself" || (has(folder.record(), R"([1, "Broadcast", 0, "ncclInt64", 24, 2, )") &&
                                        has(folder.record(), R"([2, "AllReduce", 0, )")));
  });
}

ISOLATED_TEST("a kernel that does not end is a stall, also with no connection", "") {
  const MetricsFolder folder;
  setenv("NCCL_BRAID_PEER_TIMEOUT", "2", 1);
  const Net net;
  Profiled comm;
  comm.startKernel(comm.launchAllReduce(), 1);
  await([&] { return has(textEndingIn(folder.path(), ".stall.json"), "AllReduce"); });
  await([&] { return figureIn(folder.metrics(), "collective_open_seconds") > 1; });
}

ISOLATED_TEST("the history is bounded, and a kernel may be reported after its communicator has closed", "") {
  const MetricsFolder folder;
  const Net net;
  for (uint64_t id = 0; id < 30; ++id) {
    Profiled comm(id);
    void* oldest = comm.launchAllReduce();
    void* kernel = comm.startKernel(oldest, 1);
    for (int call = 0; call < 5000; ++call) comm.launchAllReduce();
    comm.finalize();
    comm.stopKernel(kernel, 2);
  }
  await([&] {
    return has(folder.record(), R"("id": "000000000000001d")") && has(folder.record(), R"("ended": true)");
  });
  EXPECT(folder.record().size() < 300'000 && has(folder.record(), R"([5001, "AllReduce", 5000, )"));
}

ISOLATED_TEST("metrics go when NCCL closes or the process exits, and stay after a failure", "") {
  forEach({"close", "exit", "failure"}, [](const std::string& end) {
    const MetricsFolder folder;
    Child([&](const Channel&) {
      const Net net;
      const Profiled comm;
      await([&] { return !folder.metrics().empty(); });
      if (end == "failure") {
        Link link(net);
        link.sender.send(link.sender.allocate(kSmall));
        void* tooSmall = link.receiver.receive(link.receiver.allocate(1));
        link.sender.close();
        link.receiver.errorOf(tooSmall);
        await([&] { return !fileEndingIn(folder.path(), ".error.json").empty(); });
      }
      if (end == "exit") std::exit(0);
      comm.finalize();
      await([&] { return has(folder.record(), R"("ended": true)"); });
    }).join();
    EXPECT(folder.metrics().empty() == (end != "failure") && !folder.record().empty());
  });
}

}  // namespace braid::test
