// A libfabric.so.1 that wraps the real one, and makes its tcp provider as demanding as the manual allows: it
// needs contexts and memory bound to the endpoint, has small messages, often says "try again", completes out
// of order, and offers GPU memory. It aborts when a rule is broken.
#include "tests/plugin/ofi/demanding_fabric.h"

#include <dlfcn.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
std::atomic<bool> demandingFabricIsMute{false};
}

namespace {

constexpr int kMemoryModes = FI_MR_LOCAL | FI_MR_ENDPOINT;
constexpr size_t kLargestMessage = 12'000;
constexpr int kMayCallCuda = 10;

template <class Function>
Function* realCall(const char* name) {
  static void* const library = dlopen(BRAID_REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define REAL(name) realCall<decltype(name)>(#name)

void demand(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "libfabric's rule is broken: %s\n", rule);
  std::abort();
}

// Points an object at a changed copy of its table.
template <class Table>
struct Patch {
  static inline Table real;
  static inline Table own;

  static Table& of(Table*& table) {
    if (own.size == 0) own = real = *table;
    return *(table = &own);
  }
};

struct Memory : fid_mr {
  uintptr_t start;
  size_t size;
  bool bound;
  bool enabled;
};

int registerMemory(fid* /*domain*/, const fi_mr_attr* request, uint64_t /*flags*/, fid_mr** made) {
  static fi_ops calls{
      .size = sizeof calls,
      .close = [](fid* self) { return delete reinterpret_cast<Memory*>(self), 0; },
      .bind = [](fid* self, fid*, uint64_t) { return reinterpret_cast<Memory*>(self)->bound = true, 0; },
      .control =
          [](fid* self, int, void*) {
            auto* memory = reinterpret_cast<Memory*>(self);
            return memory->enabled = memory->bound, 0;
          }};
  const auto start = reinterpret_cast<uintptr_t>(request->mr_iov->iov_base);
  demand((request->iface == FI_HMEM_CUDA) == ((start & braid::test::kGpuBit) != 0),
         "memory has its true kind");
  auto* memory = new Memory{{}, start, request->mr_iov->iov_len};
  memory->fid.ops = &calls;
  memory->mem_desc = memory;
  *made = memory;
  return 0;
}

void* reach(const void* data, size_t size, void* descriptor, void* context) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  const auto* memory = static_cast<const Memory*>(descriptor);
  demand(size <= kLargestMessage, "a message is at most max_msg_size");
  demand(memory != nullptr && memory->enabled && start >= memory->start &&
             start + size <= memory->start + memory->size,
         "a buffer lies in enabled memory");
  std::memset(context, 0x5a, sizeof(fi_context2));
  return reinterpret_cast<void*>(start & ~braid::test::kGpuBit);
}

bool refuses() {
  static std::atomic<unsigned> calls{0};
  return ++calls * 2654435761U % 1000 < 200;
}

void patchEndpoint(fid_ep& endpoint) {
  using Messages = Patch<fi_ops_msg>;
  using Tagged = Patch<fi_ops_tagged>;
  fi_ops_msg& messages = Messages::of(endpoint.msg);
  messages.inject = [](fid_ep* self, const void* data, size_t size, fi_addr_t to) -> ssize_t {
    if (demandingFabricIsMute) return 0;
    return refuses() ? -FI_EAGAIN : Messages::real.inject(self, data, size, to);
  };
  messages.send = [](fid_ep* self, const void* data, size_t size, void* memory, fi_addr_t to,
                     void* context) -> ssize_t {
    if (demandingFabricIsMute || refuses()) return -FI_EAGAIN;
    return Messages::real.send(self, reach(data, size, memory, context), size, nullptr, to, context);
  };
  messages.recv = [](fid_ep* self, void* data, size_t size, void* memory, fi_addr_t from,
                     void* context) -> ssize_t {
    if (refuses()) return -FI_EAGAIN;
    return Messages::real.recv(self, reach(data, size, memory, context), size, nullptr, from, context);
  };
  fi_ops_tagged& tagged = Tagged::of(endpoint.tagged);
  tagged.send = [](fid_ep* self, const void* data, size_t size, void* memory, fi_addr_t to, uint64_t tag,
                   void* context) -> ssize_t {
    if (refuses()) return -FI_EAGAIN;
    return Tagged::real.send(self, reach(data, size, memory, context), size, nullptr, to, tag, context);
  };
  tagged.recv = [](fid_ep* self, void* data, size_t size, void* memory, fi_addr_t from, uint64_t tag,
                   uint64_t ignored, void* context) -> ssize_t {
    if (refuses()) return -FI_EAGAIN;
    return Tagged::real.recv(self, reach(data, size, memory, context), size, nullptr, from, tag, ignored,
                             context);
  };
  Patch<fi_ops_ep>::of(endpoint.ops).setopt = [](fid_t, int, int option, const void*, size_t) {
    return option == kMayCallCuda ? 0 : -FI_ENOPROTOOPT;
  };
}

// Calls the real provider with the description that it gave.
template <class Call>
int withRealInfo(const fi_info* info, Call call) {
  fi_info* copy = REAL(fi_dupinfo)(info);
  copy->caps &= ~FI_HMEM;
  copy->domain_attr->mr_mode &= ~kMemoryModes;
  const int result = call(copy);
  REAL(fi_freeinfo)(copy);
  return result;
}

void patchDomain(fid_domain& domain) {
  using Calls = Patch<fi_ops_domain>;
  Patch<fi_ops_mr>::of(domain.mr).regattr = registerMemory;
  fi_ops_domain& calls = Calls::of(domain.ops);
  calls.endpoint = [](fid_domain* self, fi_info* info, fid_ep** made, void* context) {
    const int error =
        withRealInfo(info, [&](fi_info* real) { return Calls::real.endpoint(self, real, made, context); });
    if (error == 0) patchEndpoint(**made);
    return error;
  };
  calls.cq_open = [](fid_domain* self, fi_cq_attr* request, fid_cq** made, void* context) {
    demand(request->format == FI_CQ_FORMAT_MSG, "this stand-in knows one format");
    if (const int error = Calls::real.cq_open(self, request, made, context)) return error;
    Patch<fi_ops_cq>::of((*made)->ops).read = [](fid_cq* queue, void* room, size_t maximum) {
      const ssize_t count = Patch<fi_ops_cq>::real.read(queue, room, maximum);
      auto* entries = static_cast<fi_cq_msg_entry*>(room);
      if (count > 0) std::reverse(entries, entries + count);
      return count;
    };
    return 0;
  };
}

}  // namespace

uint32_t fi_version() { return FI_VERSION(1, 18); }
fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int error) { return REAL(fi_strerror)(error); }

int fi_getinfo(uint32_t /*version*/, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** list) {
  if (hints == nullptr || (hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & kMemoryModes) != kMemoryModes)
    return -FI_ENODATA;
  const int error = withRealInfo(hints, [&](fi_info* real) {
    return REAL(fi_getinfo)(FI_VERSION(1, 17), node, service, flags, real, list);
  });
  for (fi_info* entry = error == 0 ? *list : nullptr; entry != nullptr; entry = entry->next) {
    entry->caps |= hints->caps & FI_HMEM;
    entry->domain_attr->mr_mode |= kMemoryModes;
    entry->ep_attr->max_msg_size = kLargestMessage;
  }
  return error;
}

int fi_fabric(fi_fabric_attr* request, fid_fabric** made, void* context) {
  using Calls = Patch<fi_ops_fabric>;
  if (const int error = REAL(fi_fabric)(request, made, context)) return error;
  Calls::of((*made)->ops).domain = [](fid_fabric* self, fi_info* info, fid_domain** domain, void* owner) {
    const int error =
        withRealInfo(info, [&](fi_info* real) { return Calls::real.domain(self, real, domain, owner); });
    if (error == 0) patchDomain(**domain);
    return error;
  };
  return 0;
}
