#include "tools/try/gpu/device_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

#include "tools/try/fatal.h"
#include "tools/try/rounding.h"

namespace braid::tools::rig {
namespace {

constexpr size_t kArenaBytes = size_t{256} << 30;
constexpr size_t kPageBytes = 4096;
constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// The guarded view. The alias follows it.
uintptr_t arena = 0;

struct Registry {
  std::mutex mutex;
  size_t reservedBytes = 0;
  std::map<const char*, Mapping> mappings;
};

Registry& registry() {
  static auto* instance = new Registry;  // NCCL's threads may use it while the process exits.
  return *instance;
}

void explainFault(int signal, siginfo_t* fault, void* /*context*/) {
  if (isDeviceAddress(fault->si_addr)) {
    for (const char* text : {kFatalPrefix, "the CPU touched device memory\n"}) {
      if (write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
    }
  }
  raise(signal);
}

}  // namespace

// The descriptor is all that an importer gets, so an odd file size marks host memory.
Allocation* Allocation::create(size_t bytes, bool onHost) {
  const int fd = memfd_create("braid-try", MFD_CLOEXEC);
  if (fd < 0) return nullptr;
  if (ftruncate(fd, static_cast<off_t>(roundUp(bytes, kPageBytes) + onHost)) != 0) {
    close(fd);
    return nullptr;
  }
  return new Allocation(fd, onHost);
}

Allocation* Allocation::import(int fd) {
  struct stat file {};
  const int copy = fstat(fd, &file) == 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
  return copy < 0 ? nullptr : new Allocation(copy, file.st_size % 2 == 1);
}

void Allocation::release() {
  if (--references_ > 0) return;
  close(fd_);
  delete this;
}

void setUpDeviceMemory() {
  void* space = mmap(nullptr, 2 * kArenaBytes + kMappingGranularity, PROT_NONE, kReserved, -1, 0);
  if (space == MAP_FAILED) fatal("cannot reserve 512 GiB of address space; lift `ulimit -v`");
  arena = roundUp(reinterpret_cast<uintptr_t>(space), kMappingGranularity);

  struct sigaction action {};
  action.sa_sigaction = explainFault;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
  sigaction(SIGSEGV, &action, nullptr);
}

char* reserveAddresses(size_t bytes) {
  const std::lock_guard lock(registry().mutex);
  size_t& reserved = registry().reservedBytes;
  const size_t start = roundUp(reserved, kMappingGranularity);
  reserved = start + bytes + kPageBytes;  // The gap makes an overrun fault.
  if (reserved > kArenaBytes) fatal("out of device addresses");
  return reinterpret_cast<char*>(arena + start);
}

bool mapMemory(const Mapping& mapping, size_t offset) {
  Allocation& source = *mapping.allocation;
  const auto mapAt = [&](char* address) {
    return mmap(address, mapping.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, source.fd(),
                static_cast<off_t>(offset)) != MAP_FAILED;
  };
  if (!mapAt(hostView(mapping.address)) || (source.onHost() && !mapAt(mapping.address))) return false;
  source.retain();
  const std::lock_guard lock(registry().mutex);
  registry().mappings[mapping.address] = mapping;
  return true;
}

bool unmapMemory(void* address) {
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().mappings.extract(static_cast<char*>(address));
  if (!entry) return false;
  entry.mapped().allocation->release();
  const auto withdraw = [&](void* view) {
    return mmap(view, entry.mapped().bytes, PROT_NONE, kReserved | MAP_FIXED, -1, 0) != MAP_FAILED;
  };
  return withdraw(address) && withdraw(hostView(address));
}

std::optional<Mapping> findMapping(const void* pointer) {
  const char* address = static_cast<const char*>(pointer);
  const std::lock_guard lock(registry().mutex);
  const auto after = registry().mappings.upper_bound(address);
  if (after == registry().mappings.begin()) return std::nullopt;
  const Mapping& mapping = std::prev(after)->second;
  if (address >= mapping.address + mapping.bytes) return std::nullopt;
  return mapping;
}

char* allocateDeviceMemory(size_t bytes, int device) {
  bytes = roundUp(bytes ? bytes : 1, kMappingGranularity);
  Allocation* allocation = Allocation::create(bytes, false);
  if (!allocation) return nullptr;
  const Mapping mapping{reserveAddresses(bytes), bytes, device, allocation, true};
  const bool mapped = mapMemory(mapping, 0);
  allocation->release();
  return mapped ? mapping.address : nullptr;
}

}  // namespace braid::tools::rig

void* braid_try_host_view(const void* pointer) {
  using braid::tools::rig::arena, braid::tools::rig::kArenaBytes;
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  return reinterpret_cast<void*>(arena != 0 && address - arena < kArenaBytes ? address + kArenaBytes
                                                                             : address);
}
