// Every version of the profiler table, as adapters over profiler_calls.
#include "plugin/abi/profiler_calls.h"
#include "plugin/abi/profiler_tables.h"

namespace braid::abi {
namespace {

using recorder::Communicator;

constexpr std::array kFunctionsV1{"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"};
constexpr std::array kTypesV1{"ncclInt8",   "ncclUint8",   "ncclInt32",   "ncclUint32",  "ncclInt64",
                              "ncclUint64", "ncclFloat16", "ncclFloat32", "ncclFloat64", "ncclBfloat16"};
constexpr std::array kAlgorithmsV1{"TREE",      "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS",
                                   "NVLS_TREE", "PAT"};
constexpr std::array kProtocolsV1{"LL", "LL128", "SIMPLE"};

const char* wordOf(uint8_t number, std::span<const char* const> words) {
  return number < words.size() ? words[number] : "";
}

const char* wordOf(const char* word, std::span<const char* const> /*words*/) {
  return word != nullptr ? word : "";
}

nccl::Result initProfilerV1(void** context, int* mask) {
  *context = openProfile(mask, false, {});
  return nccl::Result::kSuccess;
}

nccl::Result initProfilerV5(void** context, uint64_t commId, int* mask, const char* commName, int /*nodes*/,
                            int ranks, int rank, nccl::Logger /*logger*/) {
  *context = openProfile(mask, true, {commId, recorder::Word<64>(wordOf(commName, {})), rank, ranks});
  return nccl::Result::kSuccess;
}

nccl::Result initProfilerV4(void** context, int* mask, const char* commName, uint64_t commHash, int nodes,
                            int ranks, int rank, nccl::Logger logger) {
  return initProfilerV5(context, commHash, mask, commName, nodes, ranks, rank, logger);
}

template <class Event>
Communicator::Call* beginEvent(Communicator& communicator, const Event& event) {
  constexpr bool kNamesCommunicator = requires { event.coll.commHash; };
  switch (uint64_t{event.type}) {
    case nccl::kGroupEvent:
      noteLaunch(communicator);
      return nullptr;
    case nccl::kGroupApiEvent:
      if (event.groupApi.graphCaptured) noteGraphCapture();
      return nullptr;
    case nccl::kCollEvent: {
      const auto& coll = event.coll;
      if constexpr (kNamesCommunicator) communicator.identify(coll.commHash, event.rank);
      return &communicator.addCollective({.kind{wordOf(coll.func, kFunctionsV1)},
                                          .sequence = coll.seqNumber,
                                          .type{wordOf(coll.datatype, kTypesV1)},
                                          .count = coll.count,
                                          .root = coll.root,
                                          .algorithm{wordOf(coll.algo, kAlgorithmsV1)},
                                          .protocol{wordOf(coll.proto, kProtocolsV1)}});
    }
    case nccl::kP2pEvent:
      if constexpr (kNamesCommunicator) communicator.identify(event.p2p.commHash, event.rank);
      return &communicator.addSendOrReceive(wordOf(event.p2p.datatype, kTypesV1), event.p2p.count);
    case nccl::kKernelChannelEvent: {
      auto* call = static_cast<Communicator::Call*>(event.parentObj);
      if (call != nullptr) call->owner->enter(*call, event.kernelCh.pTimer, Clock::now());
      return call;
    }
    default:
      return nullptr;
  }
}

template <class Event>
nccl::Result startEvent(void* context, void** handle, Event* event) {
  *handle = context != nullptr ? beginEvent(*static_cast<Communicator*>(context), *event) : nullptr;
  return nccl::Result::kSuccess;
}

// A call's event stops as soon as it is queued, and a kernel's brings its time in the state before.
nccl::Result stopEvent(void* /*handle*/) { return nccl::Result::kSuccess; }

nccl::Result recordEventState(void* handle, int state, nccl::EventState* arguments) {
  auto* call = static_cast<Communicator::Call*>(handle);
  if (call != nullptr && state == nccl::kKernelChannelStop)
    call->owner->leave(*call, arguments->pTimer, Clock::now());
  return nccl::Result::kSuccess;
}

nccl::Result finalizeProfiler(void* context) {
  if (context != nullptr) closeProfile(*static_cast<Communicator*>(context));
  return nccl::Result::kSuccess;
}

template <class Table>
constexpr Table profilerWith(decltype(Table::init) init) {
  return {"Braid", init, startEvent, stopEvent, recordEventState, finalizeProfiler};
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit auto ncclProfiler_v1 =
    profilerWith<nccl::ProfilerV1>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v2 =
    profilerWith<nccl::ProfilerV2>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v3 =
    profilerWith<nccl::ProfilerV3>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v4 =
    profilerWith<nccl::ProfilerV4>(initProfilerV4);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v5 =
    profilerWith<nccl::ProfilerV5>(initProfilerV5);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v6 =
    profilerWith<nccl::ProfilerV5>(initProfilerV5);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v7 =
    profilerWith<nccl::ProfilerV5>(initProfilerV5);
}

}  // namespace braid::abi
