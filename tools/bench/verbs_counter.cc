#include "tools/bench/verbs_counter.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <span>
#include <system_error>

#include "tools/common/overwrite.h"

namespace braid::bench {
namespace {

constexpr const char* kOpenDevice = "ibv_open_device";

// A net's own threads may post and poll too.
struct Counters {
  std::atomic<uint64_t> sendRequests, receiveRequests, doorbells, completions;
} counted;

// Never freed. The newest comes first, since a closed context's address may be used again.
struct OpenedContext {
  const ibv_context* context;
  ibv_context_ops providersOps;
  const OpenedContext* older;
};

std::atomic<const OpenedContext*> newest;
decltype(&ibv_open_device) realOpenDevice;

const ibv_context_ops& providersOps(const ibv_context* context) {
  const OpenedContext* opened = newest;
  while (opened->context != context) opened = opened->older;
  return opened->providersOps;
}

template <class Request>
uint64_t chainLength(const Request* first, const Request* refused) {
  uint64_t length = 0;
  for (const Request* request = first; request && request != refused; request = request->next) ++length;
  return length;
}

int postSend(ibv_qp* queuePair, ibv_send_wr* first, ibv_send_wr** refused) {
  const int error = providersOps(queuePair->context).post_send(queuePair, first, refused);
  counted.sendRequests += chainLength(first, error ? *refused : nullptr);
  ++counted.doorbells;
  return error;
}

int postReceive(ibv_qp* queuePair, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const int error = providersOps(queuePair->context).post_recv(queuePair, first, refused);
  counted.receiveRequests += chainLength(first, error ? *refused : nullptr);
  return error;
}

int pollCompletions(ibv_cq* queue, int maximum, ibv_wc* completions) {
  const int polled = providersOps(queue->context).poll_cq(queue, maximum, completions);
  if (polled > 0) counted.completions += polled;
  return polled;
}

ibv_context* openDevice(ibv_device* device) {
  ibv_context* context = realOpenDevice(device);
  if (!context) return nullptr;
  auto* opened = new OpenedContext{context, context->ops, newest};
  while (!newest.compare_exchange_weak(opened->older, opened)) continue;
  context->ops.post_send = postSend;
  context->ops.post_recv = postReceive;
  context->ops.poll_cq = pollCompletions;
  return context;
}

// Some linkers put the symbol table on the same pages as code.
int accessAt(uintptr_t address) {
  const auto segmentFlags = [](dl_phdr_info* library, size_t, void* wanted) -> int {
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const uintptr_t offset = reinterpret_cast<uintptr_t>(wanted) - library->dlpi_addr - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && offset < segment.p_memsz) return static_cast<int>(segment.p_flags);
    }
    return 0;
  };
  const int flags = dl_iterate_phdr(segmentFlags, reinterpret_cast<void*>(address));
  return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

// Every later dlsym, dlvsym and import of the function then finds `target`.
void repointSymbol(void* function, void* target) {
  Dl_info library;
  void* entry = nullptr;
  if (!dladdr1(function, &library, &entry, RTLD_DL_SYMENT) || !entry) return;
  const auto& value = static_cast<const ElfW(Sym)*>(entry)->st_value;
  const auto moved = value + reinterpret_cast<uintptr_t>(target) - reinterpret_cast<uintptr_t>(function);
  const auto address = reinterpret_cast<uintptr_t>(&value);
  if (!tools::overwrite(address, &moved, sizeof moved, accessAt(address))) {
    throw std::system_error(errno, std::generic_category(), "--count-verbs cannot patch libibverbs");
  }
}

}  // namespace

void startCountingVerbs() {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  void* real = library ? dlsym(library, kOpenDevice) : nullptr;
  if (!real)
    throw std::runtime_error(fmt::format("--count-verbs needs rdma-core's libibverbs ({})", dlerror()));
  realOpenDevice = reinterpret_cast<decltype(realOpenDevice)>(real);
  void* wrapper = reinterpret_cast<void*>(&openDevice);
  repointSymbol(real, wrapper);
  if (dlsym(library, kOpenDevice) != wrapper) {
    throw std::runtime_error("--count-verbs cannot intercept ibv_open_device in this libibverbs");
  }
}

VerbsWork verbsWorkSoFar() {
  return {counted.sendRequests, counted.receiveRequests, counted.doorbells, counted.completions};
}

}  // namespace braid::bench
