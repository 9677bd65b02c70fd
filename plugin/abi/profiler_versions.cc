// Every version of the profiler table, as adapters over profiler_calls.
#include <span>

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

Communicator::Identity identityOf(uint64_t id, const char* name, int rank, int ranks) {
  return {id, {wordOf(name, {})}, rank, ranks};
}

// With times, an all-to-all can overflow the proxy's queue in 2.27.
nccl::Result initProfilerV4(void** context, int* mask, const char* commName, uint64_t commHash, int /*nodes*/,
                            int ranks, int rank, nccl::Logger /*logger*/) {
  *context = openProfile(mask, false, identityOf(commHash, commName, rank, ranks));
  return nccl::Result::kSuccess;
}

nccl::Result initProfilerV5(void** context, uint64_t commId, int* mask, const char* commName, int /*nodes*/,
                            int ranks, int rank, nccl::Logger /*logger*/) {
  *context = openProfile(mask, true, identityOf(commId, commName, rank, ranks));
  return nccl::Result::kSuccess;
}

// From 2.29 on, a broadcast may have no event but that of the API.
constexpr bool hidesBroadcasts(int version) { return version >= 6; }
bool isBroadcast(const char* function) { return std::string_view(function) == "Broadcast"; }

template <int kVersion, class Event>
Communicator::Call* beginCollective(Communicator& communicator, const Event& event) {
  const auto& coll = event.coll;
  const char* function = wordOf(coll.func, kFunctionsV1);
  if constexpr (kVersion < 4) communicator.identify(coll.commHash, event.rank);
  if (hidesBroadcasts(kVersion) && isBroadcast(function)) return communicator.claimBroadcast();
  // A hidden broadcast advances the GPU's count of work and not the host's.
  if (hidesBroadcasts(kVersion) && communicator.claimBroadcast() != nullptr) communicator.distrustTimes();
  return &communicator.addCollective({.kind{function},
                                      .sequence = coll.seqNumber,
                                      .type{wordOf(coll.datatype, kTypesV1)},
                                      .count = coll.count,
                                      .root = coll.root,
                                      .algorithm{wordOf(coll.algo, kAlgorithmsV1)},
                                      .protocol{wordOf(coll.proto, kProtocolsV1)}});
}

template <int kVersion, class Event>
void* beginEvent(Communicator& communicator, const Event& event) {
  switch (uint64_t{event.type}) {
    case nccl::kGroupEvent:
      communicator.beginLaunch(Clock::now());
      // Up to 2.27, NCCL reports only the calls of a launch that has a handle.
      return kVersion < 5 ? &communicator : nullptr;
    case nccl::kCollApiEvent:
      if (const auto& call = event.collApi; hidesBroadcasts(kVersion) && isBroadcast(wordOf(call.func, {})))
        communicator.addBroadcast(wordOf(call.datatype, {}), call.count, call.root, Clock::now());
      return nullptr;
    case nccl::kCollEvent:
      return beginCollective<kVersion>(communicator, event);
    case nccl::kP2pEvent:
      if constexpr (kVersion < 4) communicator.identify(event.p2p.commHash, event.rank);
      // A send to itself advances only the GPU's count of work, so later stamps are of other kernels.
      if (event.p2p.peer == event.rank) communicator.distrustTimes();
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

template <int kVersion, class Event>
nccl::Result startEvent(void* context, void** handle, Event* event) {
  *handle = context != nullptr ? beginEvent<kVersion>(*static_cast<Communicator*>(context), *event) : nullptr;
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

template <int kVersion, class Table>
constexpr Table profilerWith(decltype(Table::init) init) {
  return {"Braid", init, startEvent<kVersion>, stopEvent, recordEventState, finalizeProfiler};
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit auto ncclProfiler_v1 =
    profilerWith<1, nccl::ProfilerV1>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v2 =
    profilerWith<2, nccl::ProfilerV2>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v3 =
    profilerWith<3, nccl::ProfilerV3>(initProfilerV1);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v4 =
    profilerWith<4, nccl::ProfilerV4>(initProfilerV4);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v5 =
    profilerWith<5, nccl::ProfilerV5>(initProfilerV5);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v6 =
    profilerWith<6, nccl::ProfilerV5>(initProfilerV5);
[[gnu::visibility("default")]] constinit auto ncclProfiler_v7 =
    profilerWith<7, nccl::ProfilerV5>(initProfilerV5);
}

}  // namespace braid::abi
