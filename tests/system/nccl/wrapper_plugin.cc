// Wraps the real plugin, and changes it as BRAID_TEST_WRAP says:
//   flip    flips a bit in what is sent            stall   never starts a send
//   fail    fails every send                       unused  has no device, so that NCCL passes it over
//   mute    hides the plugin's log                 gpu     takes device memory, through braid try's alias
//   touch   takes device memory and touches it
//   nudge   changes the last bit of a float in every fifth message
//   shade   sets the last bit of a float in every message
// BRAID_TEST_ON_NODE1 is a NAME=VALUE that only the second node gets.
// It offers v8 alone, which every release that braid try plays can load.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "plugin/abi/net_tables.h"

namespace {

using namespace braid::nccl;

constexpr int kMaxReceives = 8;

const NetV8& loadInner() {
  const char* host = std::getenv("NCCL_HOSTID");
  char* variable = std::getenv("BRAID_TEST_ON_NODE1");
  if (host && variable && std::string_view(host) == "node1") putenv(variable);
  const char* path = std::getenv("BRAID_TEST_PLUGIN");
  void* library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  void* table = library ? dlsym(library, "ncclNetPlugin_v8") : nullptr;
  if (!table) std::abort();
  return *static_cast<NetV8*>(table);
}

const NetV8& inner = loadInner();

bool modeIs(std::string_view mode) {
  const char* chosen = std::getenv("BRAID_TEST_WRAP");
  return chosen && chosen == mode;
}

void* reachable(void* data) {
  static auto* hostView =
      reinterpret_cast<void* (*)(const void*)>(dlsym(RTLD_DEFAULT, "braid_try_host_view"));
  return hostView(data);
}

void logNothing(LogLevel, unsigned long, const char*, int, const char*, ...) {}

Result init(Logger logger) { return inner.init(modeIs("mute") ? logNothing : logger); }

Result devices(int* count) {
  *count = 0;
  return modeIs("unused") ? Result::kSuccess : inner.devices(count);
}

Result getProperties(int device, PropertiesV8* properties) {
  const Result result = inner.getProperties(device, properties);
  if (modeIs("gpu") || modeIs("touch")) {
    properties->ptrSupport |= kPtrCuda;
    properties->regIsGlobal = 1;
  }
  return result;
}

Result regMr(void* comm, void* data, size_t bytes, int type, void** mhandle) {
  if (modeIs("touch") && type == kPtrCuda) *static_cast<volatile char*>(data) = 0;
  return inner.regMr(comm, reachable(data), bytes, kPtrHost, mhandle);
}

Result isend(void* comm, void* data, int bytes, int tag, void* mhandle, void** request) {
  *request = nullptr;
  if (modeIs("fail")) return Result::kSystemError;
  if (modeIs("stall")) return Result::kSuccess;
  // A float's sign. Setting it, where all values are positive, survives a retried send.
  if (modeIs("flip") && bytes >= 4) static_cast<unsigned char*>(data)[3] |= 0x80;
  if (static int sends = 0; modeIs("nudge") && bytes >= 4 && ++sends % 5 == 0) *static_cast<char*>(data) ^= 1;
  if (modeIs("shade") && bytes >= 4) *static_cast<char*>(data) |= 1;
  return inner.isend(comm, reachable(data), bytes, tag, mhandle, request);
}

Result irecv(void* comm, int count, void** data, int* sizes, int* tags, void** mhandles, void** request) {
  if (count > kMaxReceives) return Result::kInternalError;
  void* views[kMaxReceives];
  for (int i = 0; i < count; ++i) views[i] = reachable(data[i]);
  return inner.irecv(comm, count, views, sizes, tags, mhandles, request);
}

Result iflush(void* /*comm*/, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*mhandles*/,
              void** request) {
  [[maybe_unused]] static const int once = std::puts("wrapper: flushed");
  *request = nullptr;
  return Result::kSuccess;
}

NetV8 wrapped() {
  NetV8 table = inner;
  table.init = init;
  table.devices = devices;
  table.getProperties = getProperties;
  table.regMr = regMr;
  table.isend = isend;
  table.irecv = irecv;
  table.iflush = iflush;
  return table;
}

}  // namespace

extern "C" {
NetV8 ncclNetPlugin_v8 = wrapped();
}
