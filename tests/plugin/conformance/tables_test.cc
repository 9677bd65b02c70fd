// Every version of the table, and the library's life cycle. "Trap" numbers are those of docs/testing.md.
#include <dlfcn.h>

#include <cstring>
#include <set>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {
namespace {

template <class Properties>
void checkProperties(Result (*getProperties)(int, Properties*), int devices) {
  std::set<std::string> names;
  std::set<std::pair<uint64_t, int>> ports;
  for (int device = 0; device < devices; ++device) {
    struct {
      Properties got;
      uint64_t canary;
    } room;
    std::memset(&room, 0x77, sizeof room);
    EXPECT(getProperties(device, &room.got) == Result::kSuccess);
    const Properties& got = room.got;
    EXPECT(room.canary == 0x7777777777777777);
    EXPECT(names.insert(got.name).second && ports.emplace(got.guid, got.port).second);
    EXPECT(got.pciPath == nullptr || got.pciPath[0] == '/');
    EXPECT((got.ptrSupport & nccl::kPtrHost) != 0 && got.ptrSupport < 8);
    EXPECT(got.speed > 0 && got.speed < 10'000'000 && got.port < 256);
    EXPECT(got.latency == 0 && got.maxComms == 65536 && got.maxRecvs == 8);
    if constexpr (requires { got.netDeviceType; })
      EXPECT(got.netDeviceType == 0 && got.netDeviceVersion == 0);
    if constexpr (requires { got.regIsGlobal; }) EXPECT(got.regIsGlobal == 0 || got.regIsGlobal == 1);
    if constexpr (requires { got.vProps; }) {
      EXPECT(got.forceFlush == 0 && got.vProps.ndevs == 1 && got.vProps.devs[0] == device);
      EXPECT(got.maxP2pBytes == 1 << 30 && got.maxCollBytes == 1 << 30);
    }
    if constexpr (requires { got.maxMultiRequestSize; }) EXPECT(got.maxMultiRequestSize == 1);
    if constexpr (requires { got.railId; }) EXPECT(got.railId == -1 && got.planeId == -1);
  }
  Properties none;
  EXPECT(getProperties(devices, &none) == Result::kInvalidUsage);
}

// Passes one message with the arguments that this version takes.
template <int kVersion, class Table>
void useVersion() {
  const auto& table = netTable<Table>(kVersion);
  const auto ok = [](Result result) { EXPECT(result == Result::kSuccess); };
  [[maybe_unused]] void* context = nullptr;
  [[maybe_unused]] nccl::CommConfig config{-1};
  if constexpr (kVersion >= 11) ok(table.init(&context, 7, &config, logger, nullptr));
  if constexpr (kVersion == 10) ok(table.init(logger, nullptr));
  if constexpr (kVersion < 10) ok(table.init(logger));
  int devices = 0;
  ok(table.devices(&devices));
  EXPECT(std::string(table.name) == "Braid" && devices > 0);
  checkProperties(table.getProperties, devices);

  HandleBytes handle{};
  void* listener = nullptr;
  void* sender = nullptr;
  void* receiver = nullptr;
  [[maybe_unused]] nccl::DeviceHandle* offload = nullptr;
  if constexpr (kVersion >= 11) ok(table.listen(context, receiverDevice(), handle.data(), &listener));
  if constexpr (kVersion < 11) ok(table.listen(receiverDevice(), handle.data(), &listener));
  await([&] {
    if constexpr (kVersion >= 11)
      ok(table.connect(context, senderDevice(), handle.data(), &sender, &offload));
    if constexpr (kVersion == 10)
      ok(table.connect(senderDevice(), &config, handle.data(), &sender, &offload));
    if constexpr (kVersion >= 7 && kVersion < 10)
      ok(table.connect(senderDevice(), handle.data(), &sender, &offload));
    if constexpr (kVersion == 6) ok(table.connect(senderDevice(), handle.data(), &sender));
    return sender != nullptr;
  });
  await([&] {
    if constexpr (kVersion >= 7) ok(table.accept(listener, &receiver, &offload));
    if constexpr (kVersion == 6) ok(table.accept(listener, &receiver));
    return receiver != nullptr;
  });
  EXPECT(offload == nullptr);
  ok(table.closeListen(listener));

  std::array<char, 16> from{"from a version"};
  std::array<std::array<char, 32>, 2> into{};
  void* fromHandle = nullptr;
  std::array<void*, 2> intoHandles{};
  ok(table.regMr(sender, from.data(), sizeof from, nccl::kPtrHost, &fromHandle));
  ok(table.regMr(receiver, into.data(), sizeof into, nccl::kPtrHost, intoHandles.data()));
  intoHandles[1] = intoHandles[0];
  std::array<void*, 2> data{into[0].data(), into[1].data()};
  std::array<std::conditional_t<kVersion >= 9, size_t, int>, 2> capacities{32, 32};
  std::array<int, 2> tags{0, 1};
  std::array<int, 2> sizes{};
  const auto finish = [&](void* request) {
    int done = 0;
    await([&] { return ok(table.test(request, &done, sizes.data())), done != 0; });
  };
  void* request = nullptr;
  for (const int tag : {1, 0}) {
    if constexpr (kVersion >= 10)
      ok(table.isend(sender, from.data(), 4 + 2 * tag, tag, fromHandle, nullptr, &request));
    if constexpr (kVersion < 10) ok(table.isend(sender, from.data(), 4 + 2 * tag, tag, fromHandle, &request));
    finish(request);
  }
  if constexpr (kVersion >= 10)
    ok(table.irecv(receiver, 2, data.data(), capacities.data(), tags.data(), intoHandles.data(), nullptr,
                   &request));
  if constexpr (kVersion < 10)
    ok(table.irecv(receiver, 2, data.data(), capacities.data(), tags.data(), intoHandles.data(), &request));
  finish(request);
  EXPECT(sizes == std::array{4, 6} && std::string(into[0].data()) == "from" &&
         std::string(into[1].data()) == "from a");

  ok(table.deregMr(sender, fromHandle));
  ok(table.deregMr(receiver, intoHandles[0]));
  ok(table.closeSend(sender));
  ok(table.closeRecv(receiver));
  if constexpr (kVersion >= 11) ok(table.finalize(context));
}

}  // namespace

ISOLATED_TEST("v6 to v12 each fill their own properties and carry data", "[trap1][trap18][trap19][trap20]") {
  useVersion<6, nccl::NetV6>();
  useVersion<7, nccl::NetV7>();
  useVersion<8, nccl::NetV8>();
  useVersion<9, nccl::NetV9>();
  useVersion<10, nccl::NetV10>();
  useVersion<11, nccl::NetV11>();
  useVersion<12, nccl::NetV12>();
  EXPECT(timesLogged("sent 2 messages, 10 bytes over " + expectedTransport()) == 7);
  EXPECT(timesLogged("transport " + expectedTransport() + ", NICs") == 1);
}

ISOLATED_TEST("the library survives dlclose, and works with no second init", "[trap15]") {
  void* library = openPlugin();
  const auto* table = static_cast<const nccl::NetV8*>(dlsym(library, "ncclNetPlugin_v8"));
  HandleBytes handle{};
  void* listener = nullptr;
  EXPECT(table->init(logger) == Result::kSuccess);
  EXPECT(table->listen(receiverDevice(), handle.data(), &listener) == Result::kSuccess);
  EXPECT(dlclose(library) == 0);
  void* sender = nullptr;
  await([&] {
    return table->connect(senderDevice(), handle.data(), &sender, nullptr) == Result::kSuccess &&
           sender != nullptr;
  });
  EXPECT(table->closeSend(sender) == Result::kSuccess && table->closeListen(listener) == Result::kSuccess);
  EXPECT(logged("over " + expectedTransport()));
}

ISOLATED_TEST("one communicator's finalize leaves the others alone, and a stale context does no harm",
              "[trap15]") {
  Net first;
  const Net second;
  Link open(second);
  const Listener pending = second.listen();
  void* stale = first.context();
  first.finalize();
  EXPECT(second->finalize(stale) == Result::kSuccess);
  open.pass(kLarge);
  Link late(second, pending);
  late.pass(kSmall);
  late.sender.close();
}

ISOLATED_TEST("a context starts with the traffic class, which NCCL's own RDMA back end reads and writes",
              "") {
  for (const int trafficClass : {-1, 106}) {
    const Net net(trafficClass);
    int& first = *static_cast<int*>(net.context());
    EXPECT(first == trafficClass);
    first = 7;
    Link link(net);
    link.pass(kSmall);
    link.sender.close();
  }
}

}  // namespace braid::test
