// The calls that describe devices, and the redirection of NCCL's own copy of the CUDA runtime.
#include <array>
#include <cctype>
#include <cstdio>
#include <cstring>

#include "tools/try/gpu/cuda_calls.h"
#include "tools/try/gpu/device_memory.h"
#include "tools/try/gpu/redirect.h"

namespace braid::tools::rig {
namespace {

constexpr int kDriverVersion = 13000;
constexpr int kFirstWithoutDriverLookUp = 22100;
constexpr const char* kErrorText = "error from the stand-in GPU";

enum Attribute : int {
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kSharedMemoryPerBlock = 97,
  kVirtualMemoryManagement = 102,
  kGpuDirectWithVirtualMemory = 110,
  kGpuDirect = 116,
};

using Uuid = std::array<char, 16>;

// The start of cudaDeviceProp. The rest differs between CUDA releases.
struct DeviceProperties {
  char name[256];
  Uuid uuid;
  char unusedIdentity[16];
  size_t totalMemory;
  char unusedLimits[64];
  int major;
  int minor;
};
static_assert(offsetof(DeviceProperties, totalMemory) == 288 && offsetof(DeviceProperties, major) == 360);

Machine thisMachine;
std::array<Device*, kMaxGpus> devices;
thread_local int selectedGpu = 0;
const CudaCalls* allCalls = nullptr;

CudaResult getAttribute(int* value, Attribute attribute) {
  switch (attribute) {
    case kCapabilityMajor:
      return answer(value, thisMachine.computeCapability / 10);
    case kCapabilityMinor:
      return answer(value, thisMachine.computeCapability % 10);
    case kSharedMemoryPerBlock:
      return answer(value, 227 << 10);
    case kVirtualMemoryManagement:
    case kGpuDirectWithVirtualMemory:
    case kGpuDirect:
      return answer(value, 1);
  }
  return answer(value, 0);  // No multicast, fabric handles or dma-buf.
}

Uuid uuidOf(int gpu) { return {'b', static_cast<char>(thisMachine.node), static_cast<char>(gpu)}; }

CudaResult getProperties(DeviceProperties* properties, int gpu) {
  return answer(properties, DeviceProperties{.name = "CPU stand-in",
                                             .uuid = uuidOf(gpu),
                                             .totalMemory = size_t{80} << 30,
                                             .major = thisMachine.computeCapability / 10,
                                             .minor = thisMachine.computeCapability % 10});
}

CudaResult getPciBusId(char* text, int bytes, int gpu) {
  std::snprintf(text, bytes, "%04x:%02x:00.0", kPciDomain, pciBusOfGpu(gpu));
  return kCudaSuccess;
}

CudaResult setDevice(int gpu) {
  return gpu >= 0 && gpu < thisMachine.gpus ? answer(&selectedGpu, gpu) : kCudaInvalidValue;
}

// Never null: NCCL calls some optional entry points without checking.
void* entryPoint(std::string_view name) {
  const auto found = allCalls->find(name);
  return found != allCalls->end() ? found->second : makeTrap(name);
}

CudaResult getEntryPoint(const char* name, void** function, uint64_t /*flags*/, int* status) {
  *function = entryPoint(name);
  return answer(status, 0);
}

CudaCalls deviceCalls(bool isCuda11) {
  void* const getVersion = standIn([](int* version) { return answer(version, kDriverVersion); });
  void* const getDevice = standIn([](int* gpu) { return answer(gpu, selectedGpu); });
  void* const getErrorText = standIn([](int, const char** text) { return answer(text, kErrorText); });
  return {
      {"cudaDriverGetVersion", getVersion},
      {"cudaRuntimeGetVersion", getVersion},
      {"cudaGetLastError", standIn(succeed)},
      {"cudaGetErrorString", standIn([] { return kErrorText; })},
      {"cuGetErrorString", getErrorText},
      {"cuGetErrorName", getErrorText},
      {"cudaGetDevice", getDevice},
      {"cuCtxGetDevice", getDevice},
      {"cudaSetDevice", standIn(setDevice)},
      {"cudaGetDeviceCount", standIn([](int* count) { return answer(count, thisMachine.gpus); })},
      {"cuDeviceGet", standIn([](int* device, int gpu) { return answer(device, gpu); })},
      {"cuCtxGetCurrent", standIn([](void** context) { return answer(context, &currentDevice()); })},
      {"cuCtxSetCurrent", standIn(succeed)},
      {"cudaDeviceGetAttribute", standIn(getAttribute)},
      {"cuDeviceGetAttribute", standIn(getAttribute)},
      {"cudaGetDeviceProperties", standIn(getProperties)},
      {"cudaGetDeviceProperties_v2", standIn(getProperties)},
      {"cuDeviceGetUuid", standIn([](Uuid* uuid, int gpu) { return answer(uuid, uuidOf(gpu)); })},
      {"cudaDeviceGetPCIBusId", standIn(getPciBusId)},
      {"cudaDeviceCanAccessPeer", standIn([](int* can) { return answer(can, 1); })},
      {"cudaDeviceEnablePeerAccess", standIn(succeed)},
      {"cudaGetDriverEntryPoint",  // CUDA 11 has no status argument.
       isCuda11
           ? standIn([](const char* name, void** function) { return answer(function, entryPoint(name)); })
           : standIn(getEntryPoint)},
      {"cudaGetDriverEntryPointByVersion",
       standIn([](const char* name, void** function, int /*version*/, uint64_t flags, int* status) {
         return getEntryPoint(name, function, flags, status);
       })},
  };
}

// A dot marks a part of a function that the compiler split off.
bool isRuntimeCall(const ElfSymbol& symbol) {
  const std::string_view name = symbol.name;
  return symbol.isFunction && name.size() > 4 && name.starts_with("cuda") && std::isupper(name[4]) &&
         name.find('.') == std::string_view::npos;
}

// Up to 2.20, NCCL opens libcuda.so itself and keeps a pointer to each of the driver's functions.
void replaceDriverLookUp(const NcclLibrary& library) {
  constexpr std::string_view kPointer = "pfn_";
  for (const ElfSymbol& symbol : library.symbols()) {
    if (symbol.name.starts_with("pfn_cu"))
      *reinterpret_cast<void**>(symbol.address) = entryPoint(symbol.name.substr(kPointer.size()));
  }
  redirect(library.require("_Z19ncclCudaLibraryInitv"), standIn(succeed));
}

}  // namespace

int currentGpu() { return selectedGpu; }

Device& currentDevice() {
  static std::array<std::once_flag, kMaxGpus> started;
  std::call_once(started[selectedGpu], [] { devices[selectedGpu] = new Device; });
  return *devices[selectedGpu];
}

Device& selectDevice(int gpu) {
  setDevice(gpu);
  return currentDevice();
}

void installCuda(const NcclLibrary& library, const Machine& machine, const Program& program) {
  thisMachine = machine;
  setUpDeviceMemory();

  auto* calls = new CudaCalls(deviceCalls(library.find("cudaGetDeviceProperties_v2") == nullptr));
  calls->merge(memoryCalls());
  calls->merge(streamCalls(program));
  allCalls = calls;

  for (const ElfSymbol& symbol : library.symbols()) {
    if (isRuntimeCall(symbol)) redirect(symbol, entryPoint(symbol.name));
  }
  if (library.version() < kFirstWithoutDriverLookUp) replaceDriverLookUp(library);
}

}  // namespace braid::tools::rig
