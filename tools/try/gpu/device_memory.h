// Device memory made of host memory, mapped twice. NCCL and the plugin get addresses that fault when the CPU
// touches them, as on hardware; the stand-ins work through an alias at a fixed distance.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

// The alias of a device pointer, or any other pointer unchanged. Exported for stand-ins of NIC hardware.
extern "C" void* braid_try_host_view(const void* pointer);

namespace braid::tools::rig {

inline constexpr size_t kMappingGranularity = size_t{2} << 20;

template <class T = char>
T* hostView(const void* pointer) {
  return static_cast<T*>(braid_try_host_view(pointer));
}

inline bool isDeviceAddress(const void* pointer) { return hostView(pointer) != pointer; }

// Physical memory: a file in memory, so that another process can import it. Counts its references.
class Allocation {
 public:
  // Host memory is made the same way, but not guarded. Both give null on failure.
  static Allocation* create(size_t bytes, bool onHost);
  static Allocation* import(int fd);

  int fd() const { return fd_; }
  bool onHost() const { return onHost_; }
  void retain() { ++references_; }
  void release();

 private:
  Allocation(int fd, bool onHost) : fd_(fd), onHost_(onHost) {}

  int fd_;
  bool onHost_;
  std::atomic<int> references_ = 1;
};

struct Mapping {
  char* address;
  size_t bytes;
  int device;
  Allocation* allocation;  // Kept alive by the mapping.
  // As from cudaMalloc. NCCL lets no other GPU use such a buffer directly, which the kernel relies on.
  bool isLegacy = false;
};

// Sets the address space aside and explains faults in it. Call it once, before the rest.
void setUpDeviceMemory();

// Addresses are never reused, so that a stale pointer faults.
char* reserveAddresses(size_t bytes);
bool mapMemory(const Mapping& mapping, size_t offset);
bool unmapMemory(void* address);
std::optional<Mapping> findMapping(const void* pointer);

// Reserves and maps. Null on failure.
char* allocateDeviceMemory(size_t bytes, int device);

}  // namespace braid::tools::rig
