// Batches of eager messages spliced into the socket from Braid's copies, and copied again where that is
// refused.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {
namespace {

// As a container's sandbox does, in this thread and those that it starts.
void refuseCall(uint32_t number, uint32_t error) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void passBatches() {
  const Net net;
  Link link(net);
  for (const size_t size : {kLarge, kSmall, size_t{9 << 20} + 1}) link.pass(size);
  // Batches of eager messages, more than the ring of their copies holds.
  constexpr size_t kEach = 20'001;
  const Piece from = link.sender.allocate(8 * kEach);
  const Piece into = link.receiver.allocate(8 * kEach);
  for (uint32_t batch = 0; batch < 40; ++batch) {
    std::vector<void*> sends;
    std::vector<void*> receives;
    from.fill(batch);
    for (size_t i = 0; i < 8; ++i) {
      sends.push_back(link.sender.send(from.part(i * kEach, kEach)));
      receives.push_back(link.receiver.receive(into.part(i * kEach, kEach)));
    }
    link.finish(sends, receives.back());
    for (size_t i = 0; i < 7; ++i) link.receiver.finish(receives[i]);
    EXPECT(into.holds(batch));
  }
  link.sender.close();
  EXPECT(!logged("WARN"));
}

}  // namespace

ISOLATED_TEST("batches are spliced, also to a socket that takes little at a time", "") {
  setenv("NCCL_SOCKET_SNDBUF", "70000", 1);
  passBatches();
  EXPECT(!logged("copying batches"));
}

ISOLATED_TEST("where the memory or a sandbox refuses splicing, batches are copied", "") {
  for (const auto& refusal : {std::pair{SYS_vmsplice, EFAULT}, {SYS_vmsplice, ENOSYS}, {SYS_splice, EPERM}}) {
    Child([&](const Channel&) {
      refuseCall(refusal.first, refusal.second);
      // A send that the background thread takes first is in no batch.
      await([] { return passBatches(), logged("copying batches"); });
      EXPECT(timesLogged("copying batches") == 1);
    }).join();
  }
}

ISOLATED_TEST("with NCCL_BRAID_TCP_ZEROCOPY=0, splicing is not tried", "") {
  setenv("NCCL_BRAID_TCP_ZEROCOPY", "0", 1);
  refuseCall(SYS_vmsplice, EPERM);
  passBatches();
  EXPECT(!logged("copying batches"));
}

}  // namespace braid::test
