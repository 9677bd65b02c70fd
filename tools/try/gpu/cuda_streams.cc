// The calls that queue work: streams, events, copies and kernel launches.
#include <cstring>
#include <memory>

#include "tools/try/fatal.h"
#include "tools/try/gpu/cuda_calls.h"
#include "tools/try/gpu/device_memory.h"

namespace braid::tools::rig {
namespace {

constexpr uintptr_t kLastDefaultStream = 2;  // Null, the legacy stream and the per-thread stream.
constexpr uintptr_t kLaunchBufferPointer = 1;
constexpr uintptr_t kLaunchBufferSize = 2;

// The start of CUlaunchConfig.
struct LaunchConfig {
  unsigned dimensions[7];
  Stream* stream;
};

const Program* theProgram = nullptr;

Stream& resolve(Stream* stream) {
  return reinterpret_cast<uintptr_t>(stream) <= kLastDefaultStream ? currentDevice().defaultStream()
                                                                   : *stream;
}

bool isIdle(Stream* stream) { return resolve(stream).end().reached(); }

CudaResult enqueue(Stream* stream, std::function<void()> action) {
  resolve(stream).submit([action = std::move(action)] {
    action();
    return Progress::kDone;
  });
  return kCudaSuccess;
}

CudaResult copy(void* to, const void* from, size_t bytes) {
  std::memmove(hostView(to), hostView(from), bytes);
  return kCudaSuccess;
}

CudaResult fill(void* to, int value, size_t bytes) {
  std::memset(hostView(to), value, bytes);
  return kCudaSuccess;
}

CudaResult copyAsync(void* to, const char* from, size_t bytes, int /*direction*/, Stream* stream) {
  if (isIdle(stream)) return copy(to, from, bytes);
  if (isDeviceAddress(from)) return enqueue(stream, [=] { copy(to, from, bytes); });
  // The caller may reuse pageable memory at once.
  return enqueue(stream, [=, kept = std::vector(from, from + bytes)] { copy(to, kept.data(), bytes); });
}

CudaResult fillAsync(void* to, int value, size_t bytes, Stream* stream) {
  return isIdle(stream) ? fill(to, value, bytes) : enqueue(stream, [=] { fill(to, value, bytes); });
}

CudaResult query(const Event& event) { return event.reached() ? kCudaSuccess : kCudaNotReady; }

CudaResult synchronize(const Event& event) {
  event.wait();
  return kCudaSuccess;
}

CudaResult synchronizeDevice() {
  currentDevice().synchronize();
  return kCudaSuccess;
}

CudaResult waitInStream(Stream* stream, const Event* event) {
  if (event->reached()) return kCudaSuccess;
  resolve(stream).submit(
      [awaited = *event] { return awaited.reached() ? Progress::kDone : Progress::kWaiting; });
  return kCudaSuccess;
}

CudaResult createEvent(Event** event) {
  *event = new Event;
  return kCudaSuccess;
}

CudaResult destroyEvent(const Event* event) {
  delete event;
  return kCudaSuccess;
}

CudaResult callOnHost(Stream* stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

// Returns at once: NCCL gives the proxy its work only after the launch.
CudaResult launch(const LaunchConfig* config, void* /*function*/, void** /*parameters*/, void** extra) {
  const char* arguments = nullptr;
  size_t bytes = 0;
  for (; extra && extra[0]; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key == kLaunchBufferPointer) arguments = static_cast<const char*>(extra[1]);
    if (key == kLaunchBufferSize) bytes = *static_cast<const size_t*>(extra[1]);
  }
  if (!arguments) fatal("NCCL launched a kernel that is no collective");

  Stream& stream = resolve(config->stream);
  auto kernel = std::make_shared<Kernel>(*theProgram, std::vector(arguments, arguments + bytes));
  stream.submit([kernel = std::move(kernel), &device = stream.device()] {
    const Progress progress = kernel->advance();
    if (progress == Progress::kDone) device.notePlayed(kernel->played());
    return progress;
  });
  return kCudaSuccess;
}

}  // namespace

CudaCalls streamCalls(const Program& program) {
  theProgram = &program;
  void* const notCapturing = standIn([](Stream*, int* status) { return answer(status, 0); });
  void* const createStream =
      standIn([](Stream** stream) { return answer(stream, &currentDevice().newStream()); });
  CudaCalls calls{
      {"cudaStreamCreate", createStream},
      {"cudaStreamCreateWithFlags", createStream},
      {"cudaStreamDestroy", standIn(succeed)},
      {"cudaStreamGetId", standIn([](Stream* stream, Stream** id) { return answer(id, &resolve(stream)); })},
      {"cudaStreamQuery", standIn([](Stream* stream) { return query(resolve(stream).end()); })},
      {"cudaStreamSynchronize", standIn([](Stream* stream) { return synchronize(resolve(stream).end()); })},
      {"cudaDeviceSynchronize", standIn(synchronizeDevice)},
      {"cudaStreamWaitEvent", standIn(waitInStream)},
      {"cudaStreamIsCapturing", notCapturing},
      {"cudaStreamGetCaptureInfo", notCapturing},
      {"cudaStreamGetCaptureInfo_v2", notCapturing},
      {"cudaStreamGetCaptureInfo_v3", notCapturing},
      {"cudaThreadExchangeStreamCaptureMode", standIn(succeed)},
      {"cudaEventCreate", standIn(createEvent)},
      {"cudaEventCreateWithFlags", standIn(createEvent)},
      {"cudaEventDestroy", standIn(destroyEvent)},
      {"cudaEventRecord",
       standIn([](Event* event, Stream* stream) { return answer(event, resolve(stream).end()); })},
      {"cudaEventQuery", standIn(query)},
      {"cudaEventSynchronize", standIn(synchronize)},
      {"cudaMemcpy", standIn(copy)},
      {"cudaMemset", standIn(fill)},
      {"cudaMemcpyAsync", standIn(copyAsync)},
      {"cudaMemsetAsync", standIn(fillAsync)},
      {"cudaLaunchHostFunc", standIn(callOnHost)},
      {"cudaFuncGetAttributes", standIn(succeed)},  // NCCL has zeroed the answer.
      {"cudaFuncSetAttribute", standIn(succeed)},
      {"cudaGetFuncBySymbol",
       standIn([](void** function, void* symbol) { return answer(function, symbol); })},
      {"cuLaunchKernelEx", standIn(launch)},
  };
  if (program.functions.empty()) {
    for (const char* name : {"cuLaunchKernelEx", "cudaLaunchKernelExC", "cudaLaunchKernel"})
      calls[name] = standIn(succeed);
  }
  return calls;
}

}  // namespace braid::tools::rig
