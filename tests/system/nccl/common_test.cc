// What the subcommands share, and with its help, the plugin's copy of NCCL's layouts.
#include <fmt/core.h>

#include "plugin/abi/collnet_tables.h"
#include "plugin/abi/tuner_tables.h"
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tools/common/byte_size.h"
#include "tools/common/debug_info.h"
#include "tools/common/locate.h"
#include "tools/common/nccl_library.h"
#include "tools/common/plugin_log.h"
#include "tuner/choice.h"

using namespace braid::nccl;
using namespace braid::tools;

namespace {

// A struct as text, so that a failure shows both sides.
using Description = std::map<std::string, std::string>;

std::string place(size_t offset, size_t bytes) { return fmt::format("{} bytes at {}", bytes, offset); }

Description describe(const StructLayout& layout) {
  Description description{{"(whole)", place(0, layout.bytes)}};
  for (const auto& [name, member] : layout.members)
    description[name] = place(member.bitOffset / 8, member.bits / 8);
  return description;
}

template <class Struct>
struct Describer {
  void add(const char* name, const void* member, size_t bytes) {
    description[name] =
        place(static_cast<const char*>(member) - reinterpret_cast<const char*>(&object), bytes);
  }

  Struct object{};
  Description description{{"(whole)", place(0, sizeof(Struct))}};
};

// Adds the member if this version has it.
#define MEMBER(name)                                 \
  if constexpr (requires { describer.object.name; }) \
  describer.add(#name, &describer.object.name, sizeof(decltype(describer.object.name)))

template <class Properties>
Description describeProperties() {
  Describer<Properties> describer;
  // clang-format off
  MEMBER(name); MEMBER(pciPath); MEMBER(guid); MEMBER(ptrSupport); MEMBER(regIsGlobal); MEMBER(forceFlush);
  MEMBER(speed); MEMBER(port); MEMBER(latency); MEMBER(maxComms); MEMBER(maxRecvs); MEMBER(netDeviceType);
  MEMBER(netDeviceVersion); MEMBER(vProps); MEMBER(vProps.ndevs); MEMBER(vProps.devs); MEMBER(maxP2pBytes);
  MEMBER(maxCollBytes); MEMBER(maxMultiRequestSize); MEMBER(railId); MEMBER(planeId);
  // clang-format on
  return describer.description;
}

template <class Table>
Description describeTable() {
  Describer<Table> describer;
  // clang-format off
  MEMBER(name); MEMBER(init); MEMBER(devices); MEMBER(getProperties); MEMBER(listen); MEMBER(connect);
  MEMBER(accept); MEMBER(regMr); MEMBER(regMrDmaBuf); MEMBER(deregMr); MEMBER(isend); MEMBER(irecv);
  MEMBER(iflush); MEMBER(test); MEMBER(closeSend); MEMBER(closeRecv); MEMBER(closeListen);
  MEMBER(getDeviceMr); MEMBER(irecvConsumed); MEMBER(makeVDevice); MEMBER(finalize); MEMBER(setNetAttr);
  MEMBER(reduceSupport); MEMBER(iallreduce); MEMBER(iallgather); MEMBER(ireducescatter); MEMBER(closeColl);
  // clang-format on
  return describer.description;
}

template <class Part>
Description describePart() {
  Describer<Part> describer;
  // clang-format off
  MEMBER(mhandle); MEMBER(address); MEMBER(size);
  // clang-format on
  return describer.description;
}

template <class Table>
Description describeTuner() {
  Describer<Table> describer;
  // clang-format off
  MEMBER(name); MEMBER(init); MEMBER(getCollInfo); MEMBER(destroy); MEMBER(finalize); MEMBER(getChunkSize);
  // clang-format on
  return describer.description;
}

struct Version {
  int number;
  int firstRelease;
  Description table;
  Description properties;
  Description collNetTable;
};

}  // namespace

TEST_CASE("the plugin's tables are laid out as the library's own", "[common]") {
  const NcclLibrary nccl(findNccl(braid::test::fetchedNccl()));
  const DebugInfo info(nccl.file());
  REQUIRE(nccl.version() >= 22200);
  const Version versions[] = {
      {6, 21300, describeTable<NetV6>(), describeProperties<PropertiesV6>(), describeTable<CollNetV6>()},
      {7, 21900, describeTable<NetV7>(), describeProperties<PropertiesV7>(), describeTable<CollNetV7>()},
      {8, 22000, describeTable<NetV8>(), describeProperties<PropertiesV8>(), describeTable<CollNetV8>()},
      {9, 22400, describeTable<NetV9>(), describeProperties<PropertiesV9>(), describeTable<CollNetV9>()},
      {10, 22600, describeTable<NetV10>(), describeProperties<PropertiesV10>(), describeTable<CollNetV10>()},
      {11, 22800, describeTable<NetV11>(), describeProperties<PropertiesV11>(), describeTable<CollNetV11>()},
      {12, 23000, describeTable<NetV12>(), describeProperties<PropertiesV12>(), describeTable<CollNetV12>()},
  };
  for (const Version& version : versions) {
    if (nccl.version() < version.firstRelease) break;
    CAPTURE(version.number, nccl.versionText());
    const auto theirs = [&](const char* stem) {
      return describe(info.structure(fmt::format("{}_v{}_t", stem, version.number)).value_or(StructLayout{}));
    };
    CHECK(theirs("ncclNet") == version.table);
    CHECK(theirs("ncclNetProperties") == version.properties);
    CHECK(theirs("ncclCollNet") == version.collNetTable);
    if (version.number == 8) CHECK(theirs("ncclNetSGE") == describePart<PartV8>());
    if (version.number > 8) CHECK(theirs("ncclNetSGE") == describePart<PartV9>());
  }

  // No release with debug information still has tuner v1, whose slots are those of v2.
  const Version tuners[] = {{2, 22100, describeTuner<TunerV1>()}, {2, 22100, describeTuner<TunerV2>()},
                            {3, 22200, describeTuner<TunerV3>()}, {4, 22400, describeTuner<TunerV4>()},
                            {5, 22800, describeTuner<TunerV5>()}, {6, 23000, describeTuner<TunerV6>()}};
  for (const Version& version : tuners) {
    if (nccl.version() < version.firstRelease) break;
    CAPTURE(version.number, nccl.versionText());
    const auto theirs = info.structure(fmt::format("ncclTuner_v{}_t", version.number));
    CHECK(describe(theirs.value_or(StructLayout{})) == version.table);
  }
  for (int collective = 0; collective < braid::tuner::kCollectives; ++collective)
    CHECK(info.enumerator(fmt::format("ncclFunc{}", braid::tuner::kCollectiveNames[collective])) ==
          collective);
}

TEST_CASE("sizes are read as people type them", "[common]") {
  CHECK(parseByteSize("8") == 8);
  for (const char* text : {"4K", "4k", "4KB", "4KiB", "4 KiB", "4096B"}) CHECK(parseByteSize(text) == 4096);
  CHECK(parseByteSize("3G") == size_t{3} << 30);
  for (const char* text : {"", "K", "-1", "1.5M", "4X", "4Kx", "99999999999999999999", "99999999999G"}) {
    CHECK_THROWS_WITH(parseByteSize(text), Mentions(fmt::format("'{}'", text)));
  }
  CHECK(formatByteSize(0) == "0 B");
  CHECK(formatByteSize(1536) == "1536 B");
  CHECK(formatByteSize(size_t{5} << 20) == "5 MiB");
}

TEST_CASE("the plugin's lines are picked out of NCCL's log", "[common]") {
  PluginLog log;
  log.read(
      "host:1:1 [0] NCCL INFO NET/Braid : version 0.1.0, transport socket, NICs lo (127.0.0.1, 10000 Mb/s)\n"
      "host:1:2 [0] NCCL INFO NET/Other : sent 9 messages, 9 bytes over socket to a peer\n"
      "host:1:2 [0] NCCL INFO NET/Braid : sent 2 messages, 100 bytes over socket to 127.0.0.1:1\n"
      "host:1:2 [0] NCCL INFO NET/Braid : sent 1 messages, 20 bytes over ib to 127.0.0.1:2\n"
      "host:1:2 [0] NCCL INFO NET/Braid : sent 3 messages, 3 bytes over socket to 127.0.0.1:3\n"
      "host:1:2 [0] a.cc:1 NCCL WARN NET/Braid : sent no reply");
  CHECK(log.version == "0.1.0");
  CHECK(log.transport == "socket");
  CHECK(log.nics == "lo (127.0.0.1, 10000 Mb/s)");
  CHECK(log.sent["socket"].messages == 5);
  CHECK(log.sent["ib"].bytes == 20);
  CHECK(log.sentBytes() == 123);
  CHECK(log.otherLines == std::vector<std::string>{"sent no reply"});
}
