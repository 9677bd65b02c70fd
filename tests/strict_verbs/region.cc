#include "tests/strict_verbs/region.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tests/strict_verbs/nic.h"

namespace strict_verbs {
namespace {

constexpr unsigned kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
const size_t kPageBytes = getpagesize();
// Looked up at load time: under the adapter's lock, dlsym could deadlock with the loader's.
const auto kHostView = reinterpret_cast<void* (*)(const void*)>(dlsym(RTLD_DEFAULT, "braid_try_host_view"));

size_t wholePages(size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

// Ascending words, since pollers trust a line's last word. ThreadSanitizer cannot see DMA either.
__attribute__((no_sanitize("thread"))) void dmaCopy(char* to, const char* from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (reinterpret_cast<uintptr_t>(to + done) % 8 != 0 || bytes - done < 8) {
      __atomic_store_n(to + done, from[done], __ATOMIC_RELEASE);
      ++done;
      continue;
    }
    for (uint64_t word; bytes - done >= 8; done += 8) {
      __builtin_memcpy(&word, from + done, 8);
      __atomic_store_n(reinterpret_cast<uint64_t*>(to + done), word, __ATOMIC_RELEASE);
    }
  }
}

void flushGpuWrites(Device& device) {
  for (const UnflushedWrite& write : device.unflushed) {
    dmaCopy(write.target, write.bytes.data(), write.bytes.size());
  }
  device.unflushed.clear();
}

// A region's keys differ in their low bit, so that mixing them up fails.
Region* regionOf(uint32_t key) { return lookUp(nic().regions, key & ~1U); }

int checkRegistration(const Device& device, size_t length, unsigned access) {
  const unsigned needsLocalWrite = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  const unsigned known = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess | needsLocalWrite | IBV_ACCESS_OPTIONAL_RANGE;
  if (access & ~known) return EOPNOTSUPP;
  if ((access & needsLocalWrite) && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
  return length > kMaxRegionBytes || (length == 0 && device.isErdma()) ? EINVAL : 0;
}

ibv_mr* enrol(ibv_pd* pd, const Region& described) {
  auto* region = adopt(new Region(described));
  region->context = pd->context;
  region->pd = pd;
  region->lkey = nic().lastKey += 2;
  region->rkey = region->lkey + 1;
  nic().regions[region->lkey] = region;
  ++static_cast<Domain*>(pd)->users;
  Counters& counters = nic().counters;
  ++counters.liveRegions;
  ++counters.registrations;
  if (region->access & IBV_ACCESS_RELAXED_ORDERING) ++counters.relaxedRegions;
  return region;
}

}  // namespace

bool isGpuAddress(const void* address) { return kHostView && kHostView(address) != address; }

bool pin(const Device& device, size_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (device.config.enforcesMemlock && nic().pinnedBytes + wholePages(bytes) > limit.rlim_cur) return false;
  nic().pinnedBytes += wholePages(bytes);
  return true;
}

void unpin(size_t bytes) { nic().pinnedBytes -= wholePages(bytes); }

uint64_t totalBytes(const Sges& sges) {
  uint64_t total = 0;
  for (const ibv_sge& sge : sges) total += sge.length;
  return total;
}

bool permits(const ibv_pd* pd, const Sges& sges, unsigned access) {
  return std::all_of(sges.begin(), sges.end(), [&](const ibv_sge& sge) {
    if (sge.length == 0) return true;
    const Region* region = regionOf(sge.lkey);
    if (!region || region->pd != pd || (region->access & access) != access) return false;
    const bool remote = (access & kRemoteAccess) && !(access & IBV_ACCESS_LOCAL_WRITE);
    const uint64_t offset = sge.addr - region->iova;
    return sge.lkey == (remote ? region->rkey : region->lkey) && offset <= region->length &&
           sge.length <= region->length - offset;
  });
}

std::vector<char> gather(const Sges& sges) {
  std::vector<char> message(totalBytes(sges));
  size_t done = 0;
  for (const ibv_sge& sge : sges) {
    if (sge.length == 0) continue;
    const Region& region = *regionOf(sge.lkey);
    const bool remoteRead = sge.lkey == region.rkey;
    if (region.onGpu && remoteRead) flushGpuWrites(deviceOf(region.context));
    dmaCopy(message.data() + done, region.view + (sge.addr - region.iova), sge.length);
    done += sge.length;
  }
  return message;
}

void scatter(const Sges& sges, const std::vector<char>& message, size_t begin, size_t end) {
  size_t start = 0;
  for (const ibv_sge& sge : sges) {
    const size_t first = std::max(begin, start);
    const size_t last = std::min(end, start + sge.length);
    if (first < last) {
      const Region& region = *regionOf(sge.lkey);
      Device& device = deviceOf(region.context);
      char* target = region.view + (sge.addr - region.iova) + (first - start);
      if (region.onGpu && device.config.needsFlush) {
        device.unflushed.push_back({target, {message.data() + first, message.data() + last}});
      } else {
        dmaCopy(target, message.data() + first, last - first);
      }
    }
    start += sge.length;
  }
}

}  // namespace strict_verbs

using namespace strict_verbs;

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  const Call call(pd);
  const Device& device = deviceOf(pd->context);
  if (const int error = checkRegistration(device, length, access)) return nullWith(error);
  Region region{{.addr = addr, .length = length}, iova, static_cast<char*>(addr), access, isGpuAddress(addr)};
  if (region.onGpu && !device.config.peerMemory) return nullWith(EFAULT);
  if (region.onGpu) region.view = static_cast<char*>(kHostView(addr));
  const size_t lead = reinterpret_cast<uintptr_t>(addr) % kPageBytes;
  if (iova % kPageBytes != lead) return nullWith(EINVAL);
  if (length > 0 && msync(region.view - lead, lead + length, MS_ASYNC) != 0) return nullWith(EFAULT);
  region.pinnedBytes = region.onGpu ? 0 : lead + length;
  return pin(device, region.pinnedBytes) ? enrol(pd, region) : nullWith(ENOMEM);
}

ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access) {
  const Call call(pd);
  const Device& device = deviceOf(pd->context);
  if (!device.config.dmaBuf) return nullWith(EOPNOTSUPP);
  struct stat file {};
  if (fstat(fd, &file) != 0) return nullWith(EBADF);
  if (const int error = checkRegistration(device, length, access)) return nullWith(error);
  const size_t lead = offset % kPageBytes;
  if (iova % kPageBytes != lead || offset + length > static_cast<uint64_t>(file.st_size))
    return nullWith(EINVAL);
  void* mapping =
      mmap(nullptr, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset - lead));
  if (mapping == MAP_FAILED) return nullWith(EINVAL);
  // As in libibverbs, `addr` holds the offset and not an address.
  return enrol(pd, {{.addr = reinterpret_cast<void*>(offset), .length = length},
                    iova,
                    static_cast<char*>(mapping) + lead,
                    static_cast<unsigned>(access),
                    true,
                    0,
                    lead + length});
}

int ibv_dereg_mr(ibv_mr* mr) {
  const Call call(mr);
  auto* region = static_cast<Region*>(mr);
  if (region->onGpu) {
    std::erase_if(deviceOf(mr->context).unflushed, [&](const UnflushedWrite& write) {
      if (write.target < region->view || write.target >= region->view + region->length) return false;
      dmaCopy(write.target, write.bytes.data(), write.bytes.size());
      return true;
    });
  }
  if (region->mappedBytes > 0) munmap(region->view - region->iova % kPageBytes, region->mappedBytes);
  unpin(region->pinnedBytes);
  --static_cast<Domain*>(mr->pd)->users;
  --nic().counters.liveRegions;
  nic().regions.erase(mr->lkey);
  retire(region);
  return 0;
}
