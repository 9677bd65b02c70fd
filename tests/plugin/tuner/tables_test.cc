// Every version of the tuner table, and what the tuner's settings do to the net tables.
#include <cstring>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/plugin.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/tuner/tuner_library.h"

// Stands for NCCL's, on the stack.
extern "C" [[gnu::visibility("default"), gnu::noinline]] void ncclGroupSimulateEnd(
    const std::function<void()>& ask) {
  ask();
  asm volatile("");  // no tail call
}

namespace braid::test {
namespace {

using Costs = std::array<float, 21>;

constexpr int kAllReduceCall = 4;
constexpr const char* kSlowType = "ecs.gn6e-c12g1.12xlarge";
// As NCCL has them for 16 KiB on 8 nodes, where it takes Ring with LL and the model a tree.
constexpr Costs kRingFirst = {110, -1, 125, 100, -1, 300, -1, -1, -1, -1, -1,
                              -1,  -1, -1,  -1,  -1, -1,  -1, -1, -1, -1};

void succeeds(Result result) { EXPECT(result == Result::kSuccess); }

// The algorithm that one communicator of 8 nodes is told to take, or -1.
template <int kVersion, class Table>
int algorithmFrom(int function = kAllReduceCall) {
  const auto& table = tunerTable<Table>(openPlugin(), kVersion);
  EXPECT(std::string(table.name) == "Braid");
  [[maybe_unused]] void* context = nullptr;
  if constexpr (kVersion == 1) succeeds(table.init(8, 8, logger));
  if constexpr (kVersion > 1 && kVersion < 5) succeeds(table.init(8, 8, logger, &context));
  if constexpr (kVersion >= 5) succeeds(table.init(&context, 1, 8, 8, logger, nullptr, nullptr));

  Costs costs = kRingFirst;
  int algorithm = -1, protocol = -1, channels = 0;
  constexpr size_t kBytes = 16 << 10;
  if constexpr (kVersion == 1)
    succeeds(table.getCollInfo(function, kBytes, 0, 0, 1, &algorithm, &protocol, &channels));
  if constexpr (kVersion == 2)
    succeeds(table.getCollInfo(context, function, kBytes, 0, 0, 1, &algorithm, &protocol, &channels));
  for (int call = 0; call < 2; ++call) {
    EXPECT(costs == kRingFirst && channels == 0);  // the first call is NCCL's
    if constexpr (kVersion == 3)
      succeeds(table.getCollInfo(context, function, kBytes, 1, costs.data(), 6, 3, &channels));
    if constexpr (kVersion >= 4)
      succeeds(table.getCollInfo(context, function, kBytes, 1, costs.data(), 7, 3, 0, &channels));
  }
  for (int entry = 0; entry < std::ssize(costs); ++entry) {
    if (costs[entry] == kRingFirst[entry]) continue;
    EXPECT(algorithm == -1 && costs[entry] == 0 && kRingFirst[entry] > 0);
    algorithm = entry / 3;
    protocol = entry % 3;
  }
  EXPECT((algorithm == -1) == (protocol == -1) && protocol != 1);
  EXPECT(channels == 0 || (kVersion >= 3 && algorithm != -1));

  if constexpr (kVersion == 1) succeeds(table.destroy());
  if constexpr (kVersion > 1 && kVersion < 5) succeeds(table.destroy(context));
  if constexpr (kVersion >= 5) succeeds(table.finalize(context));
  return algorithm;
}

using ByVersion = std::array<int, 6>;
constexpr ByVersion kAllTree = {0, 0, 0, 0, 0, 0};
constexpr ByVersion kAllAbstain = {-1, -1, -1, -1, -1, -1};

ByVersion algorithmsFromAll(int function = kAllReduceCall) {
  return {algorithmFrom<1, nccl::TunerV1>(function), algorithmFrom<2, nccl::TunerV2>(function),
          algorithmFrom<3, nccl::TunerV3>(function), algorithmFrom<4, nccl::TunerV4>(function),
          algorithmFrom<5, nccl::TunerV5>(function), algorithmFrom<6, nccl::TunerV6>(function)};
}

// The file is gone afterwards, so the library must have read it by then.
void loadWithFile(const char* variable, const std::string& text) {
  const ScratchFolder folder;
  folder.write("file", text);
  setenv(variable, (folder.path() / "file").c_str(), 1);
  const Net loaded;
}

nccl::PropertiesV12 firstDevice() {
  nccl::PropertiesV12 properties{};
  succeeds(Net()->getProperties(0, &properties));
  return properties;
}

void expectRefusal(const std::string& cause) {
  void* context = nullptr;
  const auto& table = tunerTable<nccl::TunerV5>(openPlugin(), 5);
  EXPECT(table.init(&context, 1, 2, 2, logger, nullptr, nullptr) == Result::kInvalidUsage);
  EXPECT(logged(cause));
  succeeds(table.finalize(context));

  const Net net;  // whose init must not fail
  Listener listener;
  EXPECT(net->listen(net.context(), 0, listener.handle.data(), &listener.comm) == Result::kInvalidUsage);
}

}  // namespace

ISOLATED_TEST("tuner v1 to v6 each follow the model, and the process logs one line", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  EXPECT(algorithmsFromAll() == kAllTree);
  for (const int other : {-1, 5, 8}) EXPECT(algorithmsFromAll(other) == kAllAbstain);
  EXPECT(firstDevice().speed == 16'000 && firstDevice().latency == 0);
  EXPECT(timesLogged("NET/Braid : tuner model, profile ecs.gn6e-c12g1.12xlarge, digest ") == 1);
  const std::string log = pluginLog();
  EXPECT(std::strspn(&log[log.find("digest ") + 7], "0123456789abcdef") == 16);
}

ISOLATED_TEST("observe says once what the model would pick, and changes nothing", "[tuner]") {
  setenv("NCCL_BRAID_TUNER", "observe", 1);
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  loadWithFile("NCCL_BRAID_TUNER_FILE", "allreduce,0,99999,tree,simple,1,-1,-1");
  EXPECT(algorithmsFromAll() == kAllAbstain);
  EXPECT(firstDevice().speed != 16'000 && firstDevice().latency == 0);
  EXPECT(timesLogged("AllReduce of 16384 bytes: NCCL picks Ring/LL, Braid would pick Tree/Simple") == 6);
}

ISOLATED_TEST("off changes nothing, and needs no file", "[tuner]") {
  setenv("NCCL_BRAID_TUNER", "OFF", 1);
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  setenv("NCCL_BRAID_TUNER_FILE", "/nowhere.csv", 1);
  EXPECT(algorithmsFromAll() == kAllAbstain);
  EXPECT(firstDevice().speed != 16'000 && firstDevice().latency == 0);
  EXPECT(logged("tuner off, profile ecs.gn6e-c12g1.12xlarge, digest ") && !logged("WARN"));
}

ISOLATED_TEST("v1 and v2 cannot see what the user has excluded, and so abstain", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  setenv("NCCL_PROTO", "^LL128", 1);
  EXPECT(algorithmsFromAll() == ByVersion{-1, -1, 0, 0, 0, 0});
}

ISOLATED_TEST("a rule applies in every version, and one that is skipped warns once", "[tuner]") {
  loadWithFile("NCCL_BRAID_TUNER_FILE", "alltoall,0,9,ring,ll,1,2,2\nallreduce,0,99999,tree,simple,3,8,8");
  EXPECT(algorithmsFromAll() == kAllTree);
  EXPECT(timesLogged("WARN") == 1 && logged("file:1: rule skipped"));
}

ISOLATED_TEST("v1 refuses a second shape of communicator, which it could not tell from the first",
              "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  const auto& table = tunerTable<nccl::TunerV1>(openPlugin(), 1);
  succeeds(table.init(8, 8, logger));
  EXPECT(table.init(4, 1, logger) == Result::kInvalidUsage && logged("use NCCL 2.21 or later"));
  EXPECT(algorithmFrom<1, nccl::TunerV1>() == 0);
  succeeds(table.destroy());
  succeeds(table.init(4, 1, logger));
  succeeds(table.destroy());
}

ISOLATED_TEST("v6 shortens a tree's chunks, and leaves the constants alone", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  const auto& table = tunerTable<nccl::TunerV6>(openPlugin(), 6);
  std::array<double, 144> constants{};
  void* context = nullptr;
  succeeds(
      table.init(&context, 1, 8, 8, logger, nullptr, reinterpret_cast<nccl::TunerConstants*>(&constants)));
  EXPECT(constants == std::array<double, 144>{});
  // The first call is NCCL's.
  for (const auto& [stock, wanted] :
       {std::pair<size_t, size_t>{512 << 10, 512 << 10}, {512 << 10, 64 << 10}, {4096, 4096}}) {
    Costs costs = kRingFirst;
    succeeds(table.getCollInfo(context, kAllReduceCall, 1 << 20, 1, costs.data(), 7, 3, 0, nullptr));
    size_t chunk = stock;
    succeeds(table.getChunkSize(context, kAllReduceCall, 1 << 20, 0, 2, 1, &chunk));
    EXPECT(chunk == wanted);
  }
  succeeds(table.finalize(context));
}

ISOLATED_TEST("a simulated collective, which one rank may make alone, does not count as the first",
              "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  const auto& table = tunerTable<nccl::TunerV4>(openPlugin(), 4);
  void* context = nullptr;
  succeeds(table.init(8, 8, logger, &context));
  const auto steers = [&] {
    Costs costs = kRingFirst;
    succeeds(table.getCollInfo(context, kAllReduceCall, 16 << 10, 1, costs.data(), 7, 3, 0, nullptr));
    return costs != kRingFirst;
  };
  ncclGroupSimulateEnd([&] { EXPECT(!steers()); });
  EXPECT(!steers());
  EXPECT(steers());
  succeeds(table.destroy(context));
}

ISOLATED_TEST("where a simulated collective would go unseen, every choice is NCCL's", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  const auto& table = tunerTable<nccl::TunerV4>(openPlugin(), 4);
  const auto steers = [&](nccl::Logger loggerOfNccl) {
    void* context = nullptr;
    succeeds(table.init(8, 8, loggerOfNccl, &context));
    Costs costs{};
    for (int call = 0; call < 3; ++call) {
      costs = kRingFirst;
      succeeds(table.getCollInfo(context, kAllReduceCall, 16 << 10, 1, costs.data(), 7, 3, 0, nullptr));
    }
    succeeds(table.destroy(context));
    return costs != kRingFirst;
  };
  EXPECT(steers(logger));
  // The C library stands for one that has NCCL inside and hides its symbols.
  EXPECT(!steers(reinterpret_cast<nccl::Logger>(dlsym(RTLD_NEXT, "getppid"))));
  setenv("NCCL_SINGLE_PROC_MEM_REG_ENABLE", "1", 1);
  EXPECT(!steers(logger));
}

ISOLATED_TEST("a wrong network setting does not stop the tuner", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", kSlowType, 1);
  setenv("NCCL_BRAID_PORT_RANGE", "three", 1);
  EXPECT(algorithmsFromAll() == kAllTree);
}

ISOLATED_TEST("a built-in profile of another network than the one in use is named and left out", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarge", 1);
  EXPECT(firstDevice().speed == 10'000);
  EXPECT(logged("does not use profile ecs.ebmgn7ex.32xlarge, which describes erdma, on transport socket"));
  EXPECT(algorithmsFromAll() == kAllAbstain);
}

ISOLATED_TEST("on a fast fabric the model chooses only when it is asked to", "[tuner]") {
  for (const bool asked : {false, true}) {
    Child([&](const Channel&) {
      if (asked) setenv("NCCL_BRAID_TUNER", "model", 1);
      const ScratchFolder folder;
      folder.write("profile", "braid_profile = 1\nnic = roce\nnic_gbps = 16\nlatency_us = 30");
      setenv("NCCL_BRAID_INSTANCE", (folder.path() / "profile").c_str(), 1);
      EXPECT(algorithmsFromAll() == (asked ? kAllTree : kAllAbstain));
      EXPECT(logged(asked ? "tuner model, " : "tuner observe, "));
    }).join();
  }
}

ISOLATED_TEST("with a net table that NCCL gives no tuner, deterministic sums fail by name", "[tuner]") {
  setenv("NCCL_BRAID_DETERMINISTIC", "1", 1);
  const Net net;
  Link link(net);
  Piece into = link.receiver.allocate(kSmall);
  const auto receive = [&] {
    void* data = into.data;
    int size = kSmall, tag = 0;
    void* request = nullptr;
    return netTable<nccl::NetV7>(7).irecv(link.receiver.get(), 1, &data, &size, &tag, &into.mhandle,
                                          &request);
  };
  EXPECT(receive() == Result::kInvalidUsage && logged("NCCL_BRAID_DETERMINISTIC=1 cannot hold"));
  succeeds(tunerTable<nccl::TunerV1>(openPlugin(), 1).init(2, 2, logger));
  succeeds(receive());
  succeeds(tunerTable<nccl::TunerV1>(openPlugin(), 1).destroy());
  EXPECT(receive() == Result::kInvalidUsage);
}

ISOLATED_TEST("an unknown arm fails the communicator, not net init", "[tuner]") {
  setenv("NCCL_BRAID_TUNER", "mode", 1);
  expectRefusal("did you mean model?");
}

ISOLATED_TEST("an unknown instance type fails the communicator, not net init", "[tuner]") {
  setenv("NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarg", 1);
  expectRefusal("ecs.ebmgn7ex.32xlarge");
}

ISOLATED_TEST("a file's name reaches the log as text", "[tuner]") {
  setenv("NCCL_BRAID_TUNER_FILE", "/nowhere/\x1b[2J.csv", 1);
  expectRefusal("[2J.csv");
  EXPECT(!logged("\x1b"));
}

ISOLATED_TEST("a wrong rule fails the communicator, not net init", "[tuner]") {
  loadWithFile("NCCL_BRAID_TUNER_FILE", "\nallreduce,0,9,tre,ll,-1,-1,-1");
  expectRefusal("file:2: unknown algorithm 'tre'; did you mean tree?");
}

}  // namespace braid::test
