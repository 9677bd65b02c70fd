#include "tools/try/kernel/layout.h"

#include <fmt/core.h>

#include <stdexcept>

#include "tools/common/debug_info.h"
#include "tools/common/locate.h"

namespace braid::tools::rig {
namespace {

constexpr int kOldestVersion = 22200;

std::runtime_error unusable(const NcclLibrary& library, std::string_view why) {
  return std::runtime_error(fmt::format("NCCL {} at {} {}; {}", library.versionText(),
                                        library.path().string(), why, kHowToGetNccl));
}

class StructReader {
 public:
  StructReader(const NcclLibrary& library, const DebugInfo& info, const char* name)
      : library_(library), name_(name), layout_(info.structure(name).value_or(StructLayout{})) {
    if (layout_.bytes == 0) throw unusable(library, fmt::format("does not describe struct {}", name));
  }

  size_t bytes() const { return layout_.bytes; }

  Field optional(const std::string& member) const {
    const auto found = layout_.members.find(member);
    if (found == layout_.members.end()) return {};
    return {static_cast<uint32_t>(found->second.bitOffset), static_cast<uint32_t>(found->second.bits)};
  }

  Field operator()(const std::string& member) const {
    if (const Field field = optional(member); field.bits != 0) return field;
    throw unusable(library_, fmt::format("has kernels that braid try cannot play (no {}.{})", name_, member));
  }

 private:
  const NcclLibrary& library_;
  const char* name_;
  StructLayout layout_;
};

KernelLayout::P2pSide readSide(const StructReader& p2p, const std::string& side, const char* channels) {
  return {p2p(side + "Addr"),
          p2p(side + "Bytes"),
          p2p(side + "Rank"),
          p2p(channels),
          p2p(side + "ChunkSize_u32fp8"),
          p2p(side + "ProtoLL"),
          p2p.optional(side + "NetReg")};
}

}  // namespace

KernelLayout readKernelLayout(const NcclLibrary& library) {
  const int version = library.version();
  if (version < kOldestVersion)
    throw unusable(library, "is too old for braid try, which needs 2.22 or later except with --connect-only");
  const DebugInfo info(library.file());
  if (info.empty())
    throw unusable(
        library,
        "has no debug information, which braid try needs except with --connect-only or --layouts-from");
  if (!library.find("cudaGetDevice")) throw unusable(library, "does not carry its own CUDA runtime");

  const auto reader = [&](const char* name) { return StructReader(library, info, name); };
  const StructReader args = reader("ncclDevKernelArgs");
  const StructReader batch = reader("ncclDevWorkBatch");
  const StructReader coll = reader("ncclDevWorkColl");
  const StructReader p2p = reader("ncclDevWorkP2p");
  const StructReader comm = reader(info.structure("ncclKernelComm") ? "ncclKernelComm" : "ncclDevComm");
  const StructReader channel = reader("ncclDevChannel");
  const StructReader peer = reader("ncclDevChannelPeer");
  const StructReader conn = reader("ncclConnInfo");
  const StructReader fifo = reader("ncclConnFifo");
  const Field renamedRanks = comm.optional("denseToUserRank");  // From 2.31 on.
  KernelLayout layout{
      .args = {args.bytes(), args("comm"), args("channelMask"), args("workStorageType"), args("workMask"),
               args("workBuf")},
      .batch = {batch.bytes(), batch("nextJump"), batch("nextExtends"), batch("workType"), batch("funcId"),
                batch("offsetBase"), batch("offsetBitset")},
      .coll = {coll.bytes(),
               reader("ncclDevWorkCollReg").bytes(),
               coll("channelLo"),
               coll("channelHi"),
               coll("root"),
               coll("sendbuff"),
               coll("recvbuff"),
               coll.optional("netRegUsed"),
               coll.optional("isOneRPN"),
               coll("redOpArg"),
               {coll("cbd.countLo"), coll("cbd.countMid"), coll("cbd.countHi")},
               {coll("cbd.chunkGrainsLo"), coll("cbd.chunkGrainsMid"), coll("cbd.chunkGrainsHi")},
               coll("collnet.count"),
               coll("collnet.chunkCount")},
      .p2p = {p2p.bytes(), p2p("nP2pChannels"), p2p("channelBase"), readSide(p2p, "send", "nSendChannels"),
              readSide(p2p, "recv", "nRecvChannels"), version < 22800},
      .comm = {comm("rank"), comm("nRanks"), comm("buffSizes"), comm("abortFlag"), comm("channels"),
               comm.optional("workConsumed"), comm("node"), comm("nNodes"),
               renamedRanks.bits != 0 ? renamedRanks : comm("collNetDenseToUserRank")},
      .channel = {channel.bytes(), channel("peers"), channel("ring.prev"), channel("ring.next"),
                  channel("ring.userRanks"), channel("ring.index"), channel("tree.up"), channel("tree.down"),
                  channel("collnetChain.up"), channel("collnetChain.down")},
      .direct = {channel("collnetDirect.out"), channel("collnetDirect.nHeads"),
                 channel("collnetDirect.headRank"), channel("collnetDirect.heads"),
                 channel("collnetDirect.up"), channel("collnetDirect.down")},
      .peer = {peer("send"), peer("recv")},
      .conn = {conn.bytes(), conn("buffs"), conn("tail"), conn("head"), conn("connFifo"), conn("flags"),
               conn("stepSize"), conn("step")},
      .fifo = {fifo.bytes(), fifo("mode"), fifo("offset"), fifo("size")},
      .functions = {static_cast<int>(info.enumerator("ncclNumTypes").value_or(0)), version >= 22300,
                    info.enumerator("ncclFuncAllGatherV").has_value()},
  };
  if (info.structure("ncclDevProfiler")) {
    layout.profiler = {comm("workStarted"), comm("workCompleted"), channel("workCounter"),
                       coll("profilerEnabled"), p2p("profilerEnabled")};
  }
  return layout;
}

}  // namespace braid::tools::rig
