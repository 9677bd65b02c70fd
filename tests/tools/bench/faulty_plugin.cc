// The real plugin with one fault, named by BRAID_TEST_FAULT, for the benchmark to catch or to bear.
#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

#include "plugin/abi/net_tables.h"
#include "tests/fixtures/strict_verbs/endpoint.h"

namespace {

using namespace braid::nccl;

// The rounds of verification before the timed part send fewer messages on one connection.
constexpr int kTimedMessage = 9;

const NetV12& real = *static_cast<const NetV12*>(
    dlsym(dlopen(std::getenv("BRAID_TEST_PLUGIN"), RTLD_NOW | RTLD_LOCAL), "ncclNetPlugin_v12"));
const std::string_view fault = std::getenv("BRAID_TEST_FAULT");
Logger logger;

void ignoreLine(LogLevel, unsigned long, const char*, int, const char*, ...) {}

Result init(void** context, uint64_t commId, CommConfig* config, Logger given, ProfilerCallback profiler) {
  logger = given;
  return real.init(context, commId, config, fault == "silent" ? ignoreLine : given, profiler);
}

// Two of every three calls, if the fault is "retry".
bool defers(int& calls, void** request) {
  *request = nullptr;
  return fault == "retry" && ++calls % 3 != 0;
}

// Known work for --count-verbs: two requests and doorbells, and one completion.
void writeTwice() {
  static strict_verbs::Pair pair;
  strict_verbs::must(pair.from.post(IBV_WR_RDMA_WRITE, 8, /*flags=*/0) == 0);
  strict_verbs::must(pair.from.run(IBV_WR_RDMA_WRITE, 8) == IBV_WC_SUCCESS);
}

Result isend(void* comm, void* data, size_t bytes, int tag, void* region, void* profiled, void** request) {
  static int calls = 0;
  static int messages = 0;
  if (defers(calls, request) || fault == "stall") return Result::kSuccess;
  if (fault == "crash") std::raise(SIGALRM);
  if (fault == "error") {
    logger(LogLevel::kWarn, kLogAll, __FILE__, __LINE__, "NET/Braid : the cable is %s", "cut");
    return Result::kSystemError;
  }
  if (bytes > 0) {
    ++messages;
    if (fault == "flip-inside" && messages == 1) static_cast<char*>(data)[1234] ^= 1;
    if (fault == "flip-timed" && messages == kTimedMessage) static_cast<char*>(data)[0] ^= 1;
    if (fault == "short") --bytes;
  }
  const Result result = real.isend(comm, data, bytes, tag, region, profiled, request);
  if (fault == "verbs" && bytes > 0 && *request) writeTwice();
  return result;
}

Result irecv(void* comm, int count, void** data, size_t* sizes, int* tags, void** regions, void** profiled,
             void** request) {
  static int calls = 0;
  if (defers(calls, request)) return Result::kSuccess;
  return real.irecv(comm, count, data, sizes, tags, regions, profiled, request);
}

NetV12 faultyTable() {
  NetV12 table = real;
  if (fault == "foreign") table.name = "Other";
  table.init = init;
  table.isend = isend;
  table.irecv = irecv;
  return table;
}

}  // namespace

extern "C" {
NetV12 ncclNetPlugin_v12 = faultyTable();
}
