#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "tests/strict_verbs/endpoint.h"
#include "tests/support/catch.h"

using namespace strict_verbs;

namespace {

char gpuMemory[2][4096];  // The device's addresses, then their alias.

// Runs `body` in a second process, which is joined to this one by a socket.
class Child {
 public:
  template <class Body>
  explicit Child(Body body) {
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_ = fork();
    fd_ = ends[pid_ == 0];
    close(ends[pid_ != 0]);
    if (pid_ != 0) return;
    signal(SIGABRT, [](int) { _exit(SIGABRT); });
    alarm(20);
    try {
      body(*this);
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  ~Child() { close(fd_); }

  template <class T>
  T exchange(T value) {
    must(write(fd_, &value, sizeof value) > 0 && read(fd_, &value, sizeof value) > 0);
    return value;
  }
  int exitCode() const {
    int status = 0;
    waitpid(pid_, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  void kill() const { ::kill(pid_, SIGKILL); }

 private:
  pid_t pid_;
  int fd_;
};

rdma_cm_id* expect(rdma_event_channel* channel, rdma_cm_event_type type, Address* privateData = nullptr) {
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(channel, &event) == 0 && event->event == type);
  if (privateData) memcpy(privateData, event->param.conn.private_data, sizeof *privateData);
  rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

void join(rdma_cm_id* id, Endpoint& end, decltype(&rdma_connect) connectOrAccept) {
  must(rdma_create_qp(id, end.pd, &end.shape) == 0);
  end.qp = id->qp;
  end.postReceive();
  const Address address = end.address();
  rdma_conn_param param{&address, sizeof address, 1, 1};
  must(connectOrAccept(id, &param) == 0);
}

sockaddr_in loopback(uint16_t port) { return {AF_INET, port, {htonl(INADDR_LOOPBACK)}}; }

}  // namespace

extern "C" uint64_t strict_verbs_counter(const char* name);
extern "C" const char* ibv_get_sysfs_path();
extern "C" void* braid_try_host_view(const void* pointer) {
  return pointer == gpuMemory[0] ? gpuMemory[1] : const_cast<void*>(pointer);
}

// ThreadSanitizer otherwise refuses to start a thread in the child of a process that has one.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }

TEST_CASE("data moves to and from a process that makes no calls, until it is killed") {
  play(GENERATE("ib", "roce", "erdma-compat", "erdma-roce"));
  Child child([](Child& parent) {
    Endpoint end;
    end.connect(parent.exchange(end.address()));
    end.postReceive();
    parent.exchange(0);
    pause();
  });
  Endpoint end;
  REQUIRE(end.connect(child.exchange(end.address())) == 0);
  child.exchange(0);
  for (size_t i = 0; i < end.memory.size(); ++i) end.memory[i] = static_cast<char>(i % 251);
  const std::vector<char> written = end.memory;
  CHECK(end.run(IBV_WR_RDMA_WRITE_WITH_IMM, Endpoint::kBytes) == IBV_WC_SUCCESS);
  memset(end.memory.data(), 0, Endpoint::kBytes);
  CHECK(end.run(IBV_WR_RDMA_READ, Endpoint::kBytes) == IBV_WC_SUCCESS);
  CHECK((end.memory == written));

  child.kill();
  child.exitCode();
  end.postReceive();
  CHECK(end.run(IBV_WR_RDMA_WRITE, 8) == IBV_WC_RETRY_EXC_ERR);
  CHECK(end.wait() == IBV_WC_WR_FLUSH_ERR);
}

TEST_CASE("standard eRDMA connects only through rdma_cm, and the passive side may not send first") {
  play("erdma-standard");
  const bool passiveSendsFirst = GENERATE(false, true);
  Child child([&](Child& parent) {
    rdma_event_channel* channel = rdma_create_event_channel();
    rdma_cm_id* id = nullptr;
    sockaddr_in address = loopback(0);
    must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0);
    must(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&address)) == 0 && rdma_listen(id, 1) == 0);
    parent.exchange(rdma_get_src_port(id));
    Endpoint end(id->verbs);
    join(expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST, &end.peer), end, rdma_accept);
    if (!passiveSendsFirst) must(end.wait() == IBV_WC_SUCCESS);
    must(end.run(IBV_WR_SEND, 1) == IBV_WC_SUCCESS);
  });
  sockaddr_in address = loopback(child.exchange<uint16_t>(0));
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&address), 1000) == 0);
  expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  REQUIRE(rdma_resolve_route(id, 1000) == 0);
  expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  Endpoint end(id->verbs);
  join(id, end, rdma_connect);
  expect(channel, RDMA_CM_EVENT_ESTABLISHED, &end.peer);
  if (!passiveSendsFirst) {
    CHECK(end.run(IBV_WR_RDMA_WRITE_WITH_IMM, 5000) == IBV_WC_SUCCESS);
    CHECK(end.wait() == IBV_WC_SUCCESS);
  }
  CHECK(child.exitCode() == (passiveSendsFirst ? SIGABRT : 0));
  expect(channel, RDMA_CM_EVENT_DISCONNECTED);
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);

  Endpoint byHand;
  CHECK(byHand.connect(byHand.address()) == EINVAL);
}

TEST_CASE("a missing receive is fatal on eRDMA and awaited on InfiniBand") {
  play("erdma-compat");
  Pair erdma;
  CHECK(erdma.from.run(IBV_WR_SEND, 8) == IBV_WC_GENERAL_ERR);
  CHECK(erdma.to.post(IBV_WR_SEND, 8) == -EIO);

  play("ib");
  Pair ib;
  REQUIRE(ib.from.post(IBV_WR_SEND, 8) == 0);
  usleep(10'000);
  ib.to.postReceive();
  CHECK(ib.from.wait() == IBV_WC_SUCCESS);
}

TEST_CASE("eRDMA keeps to its limits") {
  play("erdma-roce");
  Pair pair;
  Endpoint& end = pair.from;
  CHECK(end.post(IBV_WR_RDMA_WRITE, 97, IBV_SEND_INLINE) == -EINVAL);
  CHECK(ibv_reg_mr(end.pd, end.memory.data(), 0, kAllAccess) == nullptr);
  end.shape.cap.max_recv_sge = 2;
  CHECK(ibv_create_qp(end.pd, &end.shape) == nullptr);

  const uint64_t inlined = strict_verbs_counter("inline");
  for (uint32_t i = 1; i < Endpoint::kDepth; ++i) end.post(IBV_WR_RDMA_WRITE, 96, IBV_SEND_INLINE);
  end.post(IBV_WR_RDMA_WRITE, 96, IBV_SEND_INLINE | IBV_SEND_SIGNALED);
  CHECK(strict_verbs_counter("inline") == inlined + Endpoint::kDepth);
  usleep(10'000);
  CHECK(end.post(IBV_WR_RDMA_WRITE, 8) == -ENOMEM);
  end.wait();
  CHECK(end.post(IBV_WR_RDMA_WRITE, 8) == 0);
}

TEST_CASE("eRDMA tears 128-byte lines unless the MTU is a safe one") {
  const std::string mtu = GENERATE("1500", "1400");
  play("erdma-compat", {{"STRICT_VERBS_MTU", mtu.c_str()}});
  Pair pair;
  constexpr int kBytes = 2048;
  const volatile char* seen = pair.to.memory.data();
  bool reordered = false, torn = false;
  const bool tears = mtu == "1500";
  // A busy machine can keep this thread from looking at the right moment.
  for (int round = 0; round < 100 || (round < 5000 && (!reordered || torn != tears)); ++round) {
    const char mark = static_cast<char>(1 + round % 100);
    memset(pair.from.memory.data(), mark, kBytes);
    pair.from.post(IBV_WR_RDMA_WRITE, kBytes);
    for (ibv_wc wc; ibv_poll_cq(pair.from.cq, 1, &wc) == 0;) {
      reordered |= seen[kBytes - 1] == mark && seen[0] != mark;
      for (int line = 0; line < kBytes; line += 128) torn |= seen[line + 127] == mark && seen[line] != mark;
    }
    must(pair.to.memory == pair.from.memory);
  }
  CHECK(reordered);
  CHECK(torn == tears);
}

TEST_CASE("keys, bounds and GIDs are checked") {
  play("roce");
  Pair pair;
  SECTION("out of bounds") {
    pair.from.peer.memory += 1;
    CHECK(pair.from.run(IBV_WR_RDMA_WRITE, Endpoint::kBytes) == IBV_WC_REM_ACCESS_ERR);
  }
  SECTION("deregistered") {
    ibv_dereg_mr(std::exchange(pair.to.mr, nullptr));
    CHECK(pair.from.run(IBV_WR_RDMA_READ, 8) == IBV_WC_REM_ACCESS_ERR);
  }
  SECTION("a RoCE v1 GID") {
    Endpoint end;
    const uint8_t index = end.lastGid() - 1;
    std::string type;
    getline(std::ifstream(std::string(ibv_get_sysfs_path()) +
                          "/class/infiniband/mlx5_0/ports/1/gid_attrs/types/" + std::to_string(index)),
            type);
    CHECK(type == "IB/RoCE v1");
    end.connect(end.address(), index);
    CHECK(end.run(IBV_WR_RDMA_WRITE, 8) == IBV_WC_RETRY_EXC_ERR);
  }
}

TEST_CASE("GPU memory needs peer memory, and a flush") {
  play("ib");
  CHECK(ibv_reg_mr(Endpoint().pd, gpuMemory[0], 8, kAllAccess) == nullptr);

  play("ib", {{"STRICT_VERBS_GPU", "peermem"}, {"STRICT_VERBS_NEEDS_FLUSH", "1"}});
  Pair pair;
  ibv_mr* region = ibv_reg_mr(pair.to.pd, gpuMemory[0], 8, kAllAccess);
  REQUIRE(region != nullptr);
  pair.from.peer = {0, region->rkey, reinterpret_cast<uint64_t>(gpuMemory[0])};
  pair.from.memory[0] = 'x';
  pair.from.run(IBV_WR_RDMA_WRITE, 8);
  CHECK(gpuMemory[1][0] == 0);
  pair.from.run(IBV_WR_RDMA_READ, 1);
  CHECK(gpuMemory[1][0] == 'x');
  ibv_dereg_mr(region);
}

TEST_CASE("faults strike on request") {
  Child child([](Child&) {
    play("ib", {{"STRICT_VERBS_FAULT", "completion-error:2"}, {"STRICT_VERBS_MEMLOCK", "1"}});
    Pair pair;
    must(pair.from.run(IBV_WR_RDMA_WRITE, 8) == IBV_WC_SUCCESS);
    must(pair.from.run(IBV_WR_RDMA_WRITE, 8) == IBV_WC_REM_ACCESS_ERR);
    const rlimit low{65536, 65536};
    setrlimit(RLIMIT_MEMLOCK, &low);
    must(!ibv_reg_mr(pair.to.pd, pair.to.memory.data(), 8, kAllAccess) && errno == ENOMEM);
  });
  CHECK(child.exitCode() == 0);
}
