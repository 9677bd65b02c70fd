// The calls that allocate, map and describe memory.
#include <unistd.h>

#include <cstdlib>

#include "tools/try/gpu/cuda_calls.h"
#include "tools/try/gpu/device_memory.h"

namespace braid::tools::rig {
namespace {

enum class MemoryType : int { kUnregistered = 0, kHost = 1, kDevice = 2 };
enum class Location : int { kDevice = 1, kHostNuma = 3 };
enum class PointerAttribute : int { kMemoryType = 2, kDeviceOrdinal = 9, kIsLegacyIpcCapable = 10 };

// The start of CUmemAllocationProp.
struct AllocationProperties {
  int type;
  int handleTypes;
  Location location;
};

// The start of cudaPointerAttributes.
struct PointerAttributes {
  MemoryType type;
  int device;
  void* devicePointer;
  void* hostPointer;
};

template <class T>
CudaResult answerIfMade(T** out, T* made) {
  return made ? answer(out, made) : kCudaOutOfMemory;
}

CudaResult unmap(void* address) { return unmapMemory(address) ? kCudaSuccess : kCudaInvalidValue; }

CudaResult allocateOnDevice(char** pointer, size_t bytes) {
  return answerIfMade(pointer, allocateDeviceMemory(bytes, currentGpu()));
}

CudaResult freeOnDevice(void* pointer) {
  if (!pointer) return kCudaSuccess;
  currentDevice().synchronize();
  return unmap(pointer);
}

CudaResult allocateOnHost(void** pointer, size_t bytes) {
  return posix_memalign(pointer, getpagesize(), bytes) == 0 ? kCudaSuccess : kCudaOutOfMemory;
}

CudaResult freeOnHost(void* pointer) {
  std::free(pointer);
  return kCudaSuccess;
}

CudaResult getPointerAttributes(PointerAttributes* attributes, void* pointer) {
  const auto mapping = findMapping(pointer);
  return answer(attributes, mapping
                                ? PointerAttributes{MemoryType::kDevice, mapping->device, pointer, nullptr}
                                : PointerAttributes{MemoryType::kUnregistered, -2, nullptr, pointer});
}

CudaResult getPointerAttribute(int* value, PointerAttribute attribute, void* pointer) {
  const auto mapping = findMapping(pointer);
  if (!mapping) return kCudaInvalidValue;
  switch (attribute) {
    case PointerAttribute::kMemoryType:
      return answer(value, static_cast<int>(MemoryType::kDevice));
    case PointerAttribute::kDeviceOrdinal:
      return answer(value, mapping->device);
    case PointerAttribute::kIsLegacyIpcCapable:
      return answer(value, mapping->isLegacy);
  }
  return kCudaInvalidValue;
}

CudaResult getAddressRange(char** start, size_t* bytes, void* pointer) {
  const auto mapping = findMapping(pointer);
  if (!mapping) return kCudaNotFound;
  answer(start, mapping->address);
  return answer(bytes, mapping->bytes);
}

CudaResult createAllocation(Allocation** allocation, size_t bytes, const AllocationProperties* properties) {
  return answerIfMade(allocation, Allocation::create(bytes, properties->location != Location::kDevice));
}

CudaResult importAllocation(Allocation** allocation, intptr_t fd) {
  return answerIfMade(allocation, Allocation::import(static_cast<int>(fd)));
}

CudaResult retainAllocation(Allocation** allocation, void* pointer) {
  const auto mapping = findMapping(pointer);
  if (!mapping || mapping->isLegacy) return kCudaInvalidValue;
  mapping->allocation->retain();
  return answer(allocation, mapping->allocation);
}

CudaResult releaseAllocation(Allocation* allocation) {
  allocation->release();
  return kCudaSuccess;
}

CudaResult describeAllocation(AllocationProperties* properties, Allocation* allocation) {
  return answer(&properties->location, allocation->onHost() ? Location::kHostNuma : Location::kDevice);
}

CudaResult mapAllocation(char* address, size_t bytes, size_t offset, Allocation* allocation) {
  return mapMemory({address, bytes, currentGpu(), allocation}, offset) ? kCudaSuccess : kCudaOutOfMemory;
}

}  // namespace

CudaCalls memoryCalls() {
  return {
      {"cudaMalloc", standIn(allocateOnDevice)},
      {"cudaFree", standIn(freeOnDevice)},
      {"cudaHostAlloc", standIn(allocateOnHost)},
      {"cudaFreeHost", standIn(freeOnHost)},
      {"cudaHostRegister", standIn(succeed)},
      {"cudaHostUnregister", standIn(succeed)},
      {"cudaHostGetDevicePointer", standIn([](void** out, void* host) { return answer(out, host); })},
      {"cudaMemPoolCreate", standIn([](void** pool) { return answer(pool, &currentDevice()); })},
      {"cudaMallocFromPoolAsync", standIn(allocateOnDevice)},
      {"cudaFreeAsync", standIn(freeOnDevice)},
      {"cudaMemPoolSetAttribute", standIn(succeed)},
      {"cudaMemPoolDestroy", standIn(succeed)},
      {"cudaPointerGetAttributes", standIn(getPointerAttributes)},
      {"cuPointerGetAttribute", standIn(getPointerAttribute)},
      {"cuMemGetAddressRange", standIn(getAddressRange)},
      // Virtual memory management: how GPUs of a node share buffers, and what lets NCCL connect lazily.
      {"cuMemGetAllocationGranularity",
       standIn([](size_t* out) { return answer(out, kMappingGranularity); })},
      {"cuMemCreate", standIn(createAllocation)},
      {"cuMemRetainAllocationHandle", standIn(retainAllocation)},
      {"cuMemRelease", standIn(releaseAllocation)},
      {"cuMemGetAllocationPropertiesFromHandle", standIn(describeAllocation)},
      {"cuMemExportToShareableHandle",
       standIn([](int* fd, Allocation* allocation) { return answer(fd, dup(allocation->fd())); })},
      {"cuMemImportFromShareableHandle", standIn(importAllocation)},
      {"cuMemAddressReserve",
       standIn([](char** address, size_t bytes) { return answer(address, reserveAddresses(bytes)); })},
      {"cuMemAddressFree", standIn(succeed)},
      {"cuMemMap", standIn(mapAllocation)},
      {"cuMemUnmap", standIn(unmap)},
      {"cuMemSetAccess", standIn(succeed)},
  };
}

}  // namespace braid::tools::rig
