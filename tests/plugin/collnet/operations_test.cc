// Groups that work, through the built library's tables.
#include <cstring>
#include <random>

#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/usage.h"
#include "tests/plugin/collnet/member.h"

namespace braid::test {
namespace {

void succeeds(Result result) { EXPECT(result == Result::kSuccess); }

void runInTurn(int members, const std::vector<Exercise>& exercises) {
  runGroup(members, [&](Member& member) {
    for (const Exercise& exercise : exercises) succeeds(member.run(exercise));
  });
}

void expectCleanRun(bool usesReducers) {
  EXPECT(logged(usesReducers ? "bytes, through reducers" : "bytes, among peers"));
  EXPECT(logged("bytes over " + expectedTransport()) && warningsSinceStart() == 0);
}

// Two members do each operation that this version has, with the arguments that it takes.
template <int kVersion, class Table, class Properties, class NetTable>
void useCollNetVersion() {
  const auto& table = *static_cast<const Table*>(collNetSymbol(kVersion));
  [[maybe_unused]] void* context = nullptr;
  if constexpr (kVersion >= 11) succeeds(table.init(&context, 7, logger));
  if constexpr (kVersion < 11) succeeds(table.init(logger));
  int devices = 0;
  int netDevices = 0;
  Properties own;
  Properties net;
  succeeds(table.devices(&devices));
  succeeds(table.getProperties(0, &own));
  succeeds(netTable<NetTable>(kVersion).devices(&netDevices));
  succeeds(netTable<NetTable>(kVersion).getProperties(0, &net));
  EXPECT(devices == netDevices && own.name == net.name && own.guid == net.guid && own.port == net.port);
  EXPECT(own.speed == net.speed && own.latency == net.latency && own.ptrSupport == nccl::kPtrHost);

  std::array<Listener, 2> listeners;
  for (Listener& listener : listeners) {
    if constexpr (kVersion >= 11) succeeds(table.listen(context, 0, listener.handle.data(), &listener.comm));
    if constexpr (kVersion < 11) succeeds(table.listen(0, listener.handle.data(), &listener.comm));
  }
  inParallel(2, [&](int rank) {
    std::array<void*, 2> handles{listeners[0].handle.data(), listeners[1].handle.data()};
    void* comm = nullptr;
    void* mhandle = nullptr;
    void* request = nullptr;
    succeeds(table.connect(handles.data(), 2, rank, listeners[rank].comm, &comm));
    succeeds(table.closeListen(listeners[rank].comm));
    std::array<int32_t, 4> data{1 + rank, 10 + rank, 0, 0};
    succeeds(table.regMr(comm, data.data(), sizeof data, nccl::kPtrHost, &mhandle));
    const auto finish = [&](Result posted) {
      succeeds(posted);
      int done = 0;
      await([&] { return succeeds(table.test(request, &done, nullptr)), done != 0; });
    };
    constexpr int kInt32 = static_cast<int>(DataType::kInt32);
    finish(table.iallreduce(comm, &data[0], &data[2], 2, kInt32, 0, mhandle, mhandle, &request));
    EXPECT(data[2] == 3 && data[3] == 21);
    if constexpr (kVersion >= 8) {
      std::conditional_t<kVersion == 8, nccl::PartV8, nccl::PartV9> part;
      std::memset(&part, 0xff, sizeof part);
      part.mhandle = mhandle;
      part.address = &data[2];
      part.size = 8;
      finish(table.iallgather(comm, &data[0], 1, &part, 4, 0, 8, mhandle, &request));
      finish(table.ireducescatter(comm, 1, &part, &data[1], 4, 0, 8, kInt32, 0, mhandle, &request));
      EXPECT(data == std::array{1 + rank, 2 + 2 * rank, 1, 2});
    }
    succeeds(table.iflush(comm, data.data(), 4, mhandle, &request));
    EXPECT(request == nullptr);
    succeeds(table.deregMr(comm, mhandle));
    succeeds(table.closeColl(comm));
  });
  if constexpr (kVersion >= 11) succeeds(table.finalize(context));
}

}  // namespace

ISOLATED_TEST("CollNet shows no device and holds nothing until it is switched on", "[tables]") {
  for (const char* value : {"", "0", "yes"}) {
    Child([&](const Channel&) {
      setenv("NCCL_COLLNET_ENABLE", value, 1);
      const Net net;
      const auto before = std::pair(descriptors(), threads());
      const auto& table = *static_cast<const nccl::CollNetV12*>(collNetSymbol(12));
      void* context = &context;
      int devices = -1;
      succeeds(table.init(&context, 1, logger));
      succeeds(table.devices(&devices));
      succeeds(table.finalize(context));
      EXPECT(devices == 0 && before == std::pair(descriptors(), threads()) && warningsSinceStart() == 0);
    }).join();
  }
}

ISOLATED_TEST("CollNet v6 to v12 show the net's devices, on host memory, and reduce",
              "[tables][transports]") {
  const Mode mode(0);
  useCollNetVersion<6, nccl::CollNetV6, nccl::PropertiesV6, nccl::NetV6>();
  useCollNetVersion<7, nccl::CollNetV7, nccl::PropertiesV7, nccl::NetV7>();
  useCollNetVersion<8, nccl::CollNetV8, nccl::PropertiesV8, nccl::NetV8>();
  useCollNetVersion<9, nccl::CollNetV9, nccl::PropertiesV9, nccl::NetV9>();
  useCollNetVersion<10, nccl::CollNetV10, nccl::PropertiesV10, nccl::NetV10>();
  useCollNetVersion<11, nccl::CollNetV11, nccl::PropertiesV11, nccl::NetV11>();
  useCollNetVersion<12, nccl::CollNetV12, nccl::PropertiesV12, nccl::NetV12>();
  expectCleanRun(false);
}

ISOLATED_TEST("every type and operator that is offered matches the reference, NaN and all", "[operations]") {
  inBothModes([](bool usesReducers) {
    std::vector<Exercise> exercises;
    const Member asker(0);
    for (int type = -1; type < 14; ++type) {
      for (int op = -1; op < 7; ++op) {
        int supported = -1;
        succeeds(asker->reduceSupport(type, op, &supported));
        if (supported != 0) exercises.emplace_back(allReduce(4008, DataType(type), Operator(op)), 3);
      }
    }
    EXPECT(exercises.size() == 40);
    runInTurn(3, exercises);
    expectCleanRun(usesReducers);
  });
}

ISOLATED_TEST("groups of any size do each collective, in place or not", "[operations][sweeping]") {
  inBothModes([](bool usesReducers) {
    for (const int members : {1, 2, 3, 4, 8, 18}) {
      std::vector<Exercise> exercises;
      for (const bool inPlace : {false, true}) {
        const size_t block = 200000;
        for (const Operation& operation :
             {allReduce(0), allReduce(2, DataType::kFloat16), allReduce(100002, DataType::kFloat16),
              allGather(1001, 0, 1001 * members), allGather(block, members * block / 2 - 60001, 150000),
              reduceScatter(1000, 0, 1000 * members),
              reduceScatter(block, members * block - 150004, 150000)}) {
          exercises.emplace_back(operation, members, inPlace);
        }
      }
      runInTurn(members, exercises);
    }
    expectCleanRun(usesReducers);
  });
}

ISOLATED_TEST("large operations pass through scratch space that is smaller than they are",
              "[operations][transports][plain]") {
  inBothModes([](bool usesReducers) {
    runInTurn(3, {{allReduce((28 << 20) + 8, DataType::kUint64), 3, true},
                  {allGather(3 << 20, 1 << 20, 7 << 20), 3},
                  {reduceScatter(3 << 20, 1 << 20, 7 << 20, DataType::kUint64), 3}});
    expectCleanRun(usesReducers);
  });
}

ISOLATED_TEST("members may post at their own pace and test in any order, and the bits stay the same",
              "[operations][transports]") {
  inBothModes([](bool usesReducers) {
    std::mt19937 sizes(3);
    std::vector<Exercise> exercises;
    while (exercises.size() < 64)
      exercises.emplace_back(allReduce(4 * (sizes() % (8 << sizes() % 14)), DataType::kFloat32), 4,
                             sizes() % 2 == 0);
    runGroup(4, [&](Member& member) {
      std::mt19937 random(member.rank());
      for (int round = 0; round < 3; ++round) {
        std::vector<Member::Posted*> open;
        for (const Exercise& exercise : exercises) {
          open.push_back(&member.post(exercise));
          if (random() % 8 == 0) std::this_thread::sleep_for(random() % 2000 * 1us);
          if (&exercise != &exercises.back() && (round == 0 || random() % 8 != 0)) continue;
          std::shuffle(open.begin(), open.end(), random);
          for (Member::Posted* posted : std::exchange(open, {})) succeeds(member.finish(*posted));
        }
      }
    });
    expectCleanRun(usesReducers);
  });
}

ISOLATED_TEST("small operations that are queued together leave in one message", "[operations]") {
  const Mode mode(0);
  const Exercise exercise(allReduce(256), 2);
  runGroup(2, [&](Member& member) {
    std::array<Member::Posted*, 64> open{};
    for (Member::Posted*& posted : open) posted = &member.post(exercise);
    for (Member::Posted* posted : open) succeeds(member.finish(*posted));
  });
  EXPECT(timesLogged("sent 1 messages, " + std::to_string(64 * (256 + 40)) + " bytes") == 2);
}

ISOLATED_TEST("sums are right when their traffic is compressed", "[operations]") {
  setenv("NCCL_BRAID_COMPRESS", "1", 1);
  inBothModes([](bool) {
    runInTurn(4, {{allReduce(600 << 10, DataType::kFloat16), 4, false, true}});
    EXPECT(logged(", compressed to "));
  });
}

ISOLATED_TEST("through reducers, a worker sends its data once", "[operations]") {
  const Mode mode(2);
  runInTurn(4, {{allReduce(200 << 10), 4}});
  EXPECT(timesLogged("sent 3 messages, " + std::to_string((100 << 10) + 2 * 40) + " bytes") == 8);
}

ISOLATED_TEST("operations in place survive resets of their connections", "[operations][plain]") {
  inBothModes([](bool) {
    const Exercise exercises[] = {{allReduce(1 << 20), 3, true}, {allReduce(4 << 10), 3, true}};
    runGroup(3, [&](Member& member) {
      std::mt19937 random(1);
      for (int round = 0; round < 12; ++round) {
        Member::Posted& posted = member.post(exercises[round % 2]);
        if (member.rank() == 0 && round > 0) {
          std::this_thread::sleep_for(random() % 1000 * 1us);
          std::vector<int> sockets = tcpSockets();
          std::erase_if(sockets,
                        [](int socket) { return socketOption(socket, SOL_SOCKET, SO_ACCEPTCONN) != 0; });
          const sockaddr nowhere{AF_UNSPEC};  // connecting to it resets the socket
          for (int count = 0; count < 3; ++count)
            (void)connect(sockets[random() % sockets.size()], &nowhere, sizeof nowhere);
        }
        succeeds(member.finish(posted));
      }
    });
    EXPECT(logged("resumed receiving from"));
  });
}

ISOLATED_TEST("a member that is done may exit at once", "[operations]") {
  inBothModes([](bool) {
    for (const size_t bytes : {64, 1 << 20}) {
      const Exercise exercise(allReduce(bytes), 3);
      ProcessGroup group(3, [&](Member& member, Result verdict, const Channel&) {
        succeeds(verdict);
        succeeds(member.run(exercise));
        _exit(0);
      });
      group.join();
    }
  });
}

}  // namespace braid::test
