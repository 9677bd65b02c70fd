// Known verbs work on the strict stand-in, and what the counter makes of it.
#include "tools/bench/verbs_counter.h"

#include <dlfcn.h>

#include "tests/fixtures/strict_verbs/endpoint.h"
#include "tests/fixtures/support/catch.h"

namespace braid::bench {
namespace {

using strict_verbs::Endpoint;

// As a net does it.
ibv_context* openByLookUp() {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context =
      reinterpret_cast<decltype(&ibv_open_device)>(dlsym(library, "ibv_open_device"))(devices[0]);
  ibv_free_device_list(devices);
  return context;
}

TEST_CASE("Each request of a chain counts, but not a refused one or an empty poll") {
  strict_verbs::play("ib");
  startCountingVerbs();
  Endpoint from(openByLookUp()), to(openByLookUp());
  for (Endpoint* end : {&from, &to}) {
    end->qp = ibv_create_qp(end->pd, &end->shape);
    end->ownsContext = true;
  }
  REQUIRE(from.connect(to.address()) == 0);
  REQUIRE(to.connect(from.address()) == 0);
  ibv_wc completion;
  REQUIRE(ibv_poll_cq(to.cq, 1, &completion) == 0);
  CHECK(verbsWorkSoFar() == VerbsWork{});

  ibv_recv_wr receives[3] = {{.next = &receives[1]}, {.next = &receives[2]}, {}};
  ibv_recv_wr* refusedReceive = nullptr;
  REQUIRE(ibv_post_recv(to.qp, receives, &refusedReceive) == 0);
  ibv_send_wr last{.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr first{.next = &last, .opcode = IBV_WR_SEND};
  ibv_send_wr* refusedSend = nullptr;
  REQUIRE(ibv_post_send(from.qp, &first, &refusedSend) == 0);
  for (Endpoint* end : {&from, &to, &to}) REQUIRE(end->wait() == IBV_WC_SUCCESS);
  const VerbsWork before = verbsWorkSoFar();
  CHECK(before == VerbsWork{.sendRequests = 2, .receiveRequests = 3, .doorbells = 1, .completions = 3});

  last.num_sge = receives[2].num_sge = 1000;
  REQUIRE(ibv_post_recv(to.qp, receives, &refusedReceive) != 0);
  REQUIRE(ibv_post_send(from.qp, &first, &refusedSend) != 0);
  CHECK(verbsWorkSoFar() - before == VerbsWork{.sendRequests = 1, .receiveRequests = 2, .doorbells = 1});
}

}  // namespace
}  // namespace braid::bench
