// Groups that cannot start or cannot go on. Every member must learn of it, and why.
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/plugin/collnet/member.h"

namespace braid::test {
namespace {

constexpr int kNodes = 10;  // the set-up's tree then has three levels

bool warned(const std::string& text) {
  const std::string log = pluginLog();
  const size_t line = log.find("WARN NET/Braid : CollNet");
  return line != std::string::npos && log.find(text, line) < log.find('\n', line);
}

void expectAllRefused(Result verdict, const std::string& cause, const std::function<void(int)>& prepare) {
  const auto check = [&](Member&, Result own, const Channel&) { EXPECT(own == verdict && warned(cause)); };
  ProcessGroup(kNodes, check, prepare).join();
}

std::function<void(int)> onlyOn(int odd, const char* name, const std::string& value) {
  return [=](int rank) {
    if (rank == odd) setenv(name, value.c_str(), 1);
  };
}

// Member 1 never posts. The others wait for it until `disturb` has been called.
void expectAllFail(int members, const std::string& cause, const std::function<void(ProcessGroup&)>& disturb) {
  const Exercise first(allReduce(64), members);
  const Exercise second(allReduce(256 << 10), members);
  ProcessGroup group(members, [&](Member& member, Result verdict, const Channel& parent) {
    EXPECT(verdict == Result::kSuccess && member.run(first) == Result::kSuccess);
    Member::Posted* posted = member.rank() == 1 ? nullptr : &member.post(second);
    parent.tell();
    if (posted == nullptr) {
      parent.hear();
      posted = &member.post(second);
    }
    EXPECT(member.finish(*posted) == Result::kRemoteError && warned(cause));
    parent.tell();
    parent.hear();  // nobody may need this process's end in order to notice
  });
  for (int rank = 0; rank < members; ++rank) group[rank].hear();
  disturb(group);
  for (int rank = 0; rank < members; ++rank) {
    if (rank != 1 && group[rank].pid() > 0) group[rank].hear();
  }
  if (group[1].pid() > 0) {
    group[1].tell();
    group[1].hear();
  }
  for (int rank = 0; rank < members; ++rank) {
    if (group[rank].pid() > 0) group[rank].tell();
  }
  group.join();
}

}  // namespace

ISOLATED_TEST("a reducer that is not there fails the set-up on every node", "[failures]") {
  becomeHost();
  Mode mode(2);
  setenv("NCCL_BRAID_PORT_RANGE", "20000-20099", 1);  // so that nobody takes the port that it leaves
  kill(mode.reducer(1).pid(), SIGTERM);
  mode.reducer(1).finish();
  expectAllRefused(Result::kRemoteError, "reducer " + mode.reducer(1).address() + ": TCP: Connection refused",
                   {});
}

ISOLATED_TEST("one node's wrong or missing secret fails the set-up on every node", "[failures]") {
  Mode mode(2);
  const TemporaryFile other("not what the reducers know");
  const char* setting = "NCCL_BRAID_REDUCER_SECRET_FILE";
  expectAllRefused(Result::kInvalidUsage, "wrong secret", onlyOn(9, setting, other.path()));
  expectAllRefused(Result::kInvalidUsage, "needs NCCL_BRAID_REDUCER_SECRET_FILE", onlyOn(0, setting, ""));
  expectAllRefused(Result::kInvalidUsage, "_FILE: cannot read the file: No such file",
                   onlyOn(3, setting, kSecret));
  mode.reducer(0).awaitLine("refused 127.0.0.1: wrong secret");
  const Exercise exercise(allReduce(64), 2);
  runGroup(2, [&](Member& member) { EXPECT(member.run(exercise) == Result::kSuccess); });
}

ISOLATED_TEST("nodes with different reducers all refuse to start", "[failures]") {
  const Mode mode(1);
  for (const int odd : {1, 9})
    expectAllRefused(Result::kInvalidUsage, "NCCL_BRAID_REDUCERS differs",
                     onlyOn(odd, "NCCL_BRAID_REDUCERS", ""));
}

ISOLATED_TEST("members that disagree on an operation all get an error", "[failures]") {
  inBothModes([](bool) {
    const std::pair<Operation, Operation> pairs[] = {
        {allReduce(64), allReduce(68)},
        {allReduce(64), allReduce(1 << 20)},
        {allReduce(1 << 20), allReduce(1 << 19)},
        {allReduce(1 << 19), allReduce(1 << 20)},
        {allReduce(64), allReduce(64, DataType::kFloat32)},
        {allReduce(64), allReduce(64, DataType::kUint32, Operator::kMax)},
        {allGather(64, 0, 64), allGather(64, 64, 64)},
        {reduceScatter(64, 0, 64), allGather(64, 0, 64)}};
    for (const auto& [usual, odd] : pairs) {
      const Exercise exercises[] = {{usual, 3}, {usual, 3}, {odd, 3}};
      runGroup(
          3, [&](Member& member) { EXPECT(member.run(exercises[member.rank()]) == Result::kInvalidUsage); });
    }
    EXPECT(logged("node 2") &&
           logged("is at an all-reduce (sum of fp32, 64 bytes) where an all-reduce (sum of uint32"));
  });
}

ISOLATED_TEST("an operation that makes no sense is refused, and the others do not wait for it",
              "[failures]") {
  const Mode mode(0);
  const Exercise exercise(allReduce(64), 2);
  std::array<char, 64> data{};
  nccl::PartV9 part{nullptr, data.data(), data.size()};
  void* request = nullptr;
  const std::function<Result(Member&)> calls[] = {
      [&](Member& m) { return m->iallreduce(m.comm(), &data, &data, 1, 10, 0, nullptr, nullptr, &request); },
      [&](Member& m) { return m->iallreduce(m.comm(), &data, &data, 1, 256, 0, nullptr, nullptr, &request); },
      [&](Member& m) { return m->iallreduce(m.comm(), &data, &data, 1, 7, 4, nullptr, nullptr, &request); },
      [&](Member& m) {
        return m->iallreduce(m.comm(), &data, &data, 1UL << 62, 7, 0, nullptr, nullptr, &request);
      },
      [&](Member& m) { return m->iallgather(m.comm(), &data, 0, nullptr, 32, 0, 64, nullptr, &request); },
      [&](Member& m) { return m->iallgather(m.comm(), &data, 1, &part, 64, 0, 128, nullptr, &request); },
      [&](Member& m) { return m->iallgather(m.comm(), &data, 1, &part, 32, 1, 64, nullptr, &request); },
      [&](Member& m) {
        return m->ireducescatter(m.comm(), 1, &part, &data, 30, 0, 60, 7, 0, nullptr, &request);
      }};
  for (const auto& call : calls) {
    runGroup(2, [&](Member& member) {
      EXPECT((member.rank() == 0 ? call(member) : member.run(exercise)) == Result::kInvalidUsage);
    });
    EXPECT(request == nullptr);
  }
  runGroup(1, [&](Member& member) {
    EXPECT(member->regMr(member.comm(), &data, 64, nccl::kPtrCuda, &request) == Result::kInvalidUsage);
  });
}

ISOLATED_TEST("a member that was stopped while another gave up learns the cause", "[failures]") {
  const Mode mode(0);
  const Exercise exercise(allReduce(16 << 20), 2);
  ProcessGroup group(2, [&](Member& member, Result verdict, const Channel& parent) {
    EXPECT(verdict == Result::kSuccess);
    if (member.rank() == 0) parent.hear();
    Member::Posted& posted = member.post(exercise);
    for (int done = 0, tries = 0; tries < 100; ++tries)
      EXPECT(member->test(posted.request, &done, nullptr) == Result::kSuccess && done == 0);
    if (member.rank() == 0) {
      // Its last message now waits behind more data than the sockets take.
      void* request = nullptr;
      EXPECT(member->iallreduce(member.comm(), &request, &request, 1, 256, 0, nullptr, nullptr, &request) ==
             Result::kInvalidUsage);
    }
    parent.tell();
    parent.hear();
    EXPECT(member.finish(posted) == Result::kInvalidUsage && warned("type 256"));
  });
  group[1].hear();
  kill(group[1].pid(), SIGSTOP);
  group[0].tell();
  group[0].hear();
  kill(group[1].pid(), SIGCONT);
  group[1].tell();
  group[1].join();
  group[0].tell();
  group.join();
}

ISOLATED_TEST("a member's death fails the operation on all others", "[failures][sweeping]") {
  inBothModes([](bool usesReducers) {
    expectAllFail(usesReducers ? 4 : 18, "node ", [](ProcessGroup& group) { group[1].kill(); });
  });
}

ISOLATED_TEST("a reducer's death or stop fails the operation on all members", "[failures]") {
  for (const int signal : {SIGKILL, SIGTERM}) {
    Mode mode(2);
    Reducer& victim = mode.reducer(1);
    expectAllFail(3, signal == SIGTERM ? "the reducer was stopped" : "reducer ", [&](ProcessGroup&) {
      victim.awaitLine("group 1 began");
      kill(victim.pid(), signal);
      EXPECT(victim.finish().status == (signal == SIGTERM ? 0 : 128 + SIGKILL));
    });
  }
}

ISOLATED_TEST("an abort with an operation open ends at once, and the others hear of it",
              "[failures][transports]") {
  inBothModes([](bool) {
    const Exercise exercise(allReduce(1 << 20), 3);
    std::atomic<bool> aborted{false};
    runGroup(3, [&](Member& member) {
      Member::Posted& posted = member.post(exercise);
      if (member.rank() == 2) await([&] { return aborted.load(); });
      // Reducers may have all that they need for the first.
      if (member.rank() != 0) return EXPECT(member.finish(member.post(exercise)) == Result::kRemoteError);
      for (int done = 0, tries = 0; tries < 100; ++tries)
        EXPECT(member->test(posted.request, &done, nullptr) == Result::kSuccess && done == 0);
      member.close();
      aborted = true;
    });
    EXPECT(logged("reports: aborted"));
  });
}

ISOLATED_TEST("an operation after another member has closed fails", "[failures]") {
  inBothModes([](bool) {
    const Exercise exercise(allReduce(64), 2);
    for (const int leaver : {0, 1}) {
      runGroup(2, [&](Member& member) {
        if (member.rank() != leaver) EXPECT(member.run(exercise) != Result::kSuccess);
      });
    }
  });
}

}  // namespace braid::test
