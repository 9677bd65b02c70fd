#include "net_ib/verbs/library.h"

#include <sys/resource.h>

#include "plugin/base/os/process.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

struct ForkSafeLibrary : Library {
  // Before Linux 5.12, a fork could move pinned pages from under the NIC.
  ForkSafeLibrary() {
    if (file.status().ok() && (forkStatus == nullptr || forkStatus() == 0)) forkInit();
  }
};

}  // namespace

const Library& library() { return perProcess<ForkSafeLibrary>(); }

std::string sysfsRoot() { return library().sysfsPath == nullptr ? "/sys" : library().sysfsPath(); }

Status stopQueuePair(ibv_qp& qp) {
  ibv_qp_attr stopped{.qp_state = IBV_QPS_ERR};
  const int error = library().modifyQp(&qp, &stopped, IBV_QP_STATE);
  return error == 0 ? Status() : failure("cannot stop its queue pair", error);
}

Status failure(const std::string& action, int error) {
  return {Blame::kSystem, Status::fromErrno(action, std::abs(error)).message(), Code::kOther,
          std::abs(error)};
}

Status pinningFailure(const std::string& action, int error, size_t bytes) {
  const std::string advice = error == ENOMEM || error == EPERM || error == EIO ? memlockAdvice(bytes) : "";
  return {Blame::kSystem, failure(action, error).message() + (advice.empty() ? "" : "; " + advice)};
}

Status failureOf(const ibv_wc& completion) {
  const auto because = [&](Blame blame, const char* meaning, Code code = Code::kOther) {
    return Status(
        blame,
        format("an RDMA operation ended with \"%s\" (status %d, vendor error 0x%x): %s",
               library().statusText(completion.status), completion.status, completion.vendor_err, meaning),
        code);
  };
  switch (completion.status) {
    case IBV_WC_RETRY_EXC_ERR:
      return because(Blame::kPeer,
                     "the peer does not answer, because its process ended or the network drops RDMA packets");
    case IBV_WC_WR_FLUSH_ERR:
      return because(Blame::kPeer, "the queue pair was shut down, by the peer closing or a link failing");
    case IBV_WC_REM_ACCESS_ERR:
      return because(Blame::kPeer, "the peer's NIC refused the memory access; the peer may have aborted",
                     Code::kBadAddress);
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
      return because(Blame::kSystem,
                     "this NIC cannot reach the buffer; for GPU memory check PCIe ACS and the IOMMU",
                     Code::kBadAddress);
    default:
      return because(Blame::kPeer, "see the peer's log, and `dmesg` on both hosts");
  }
}

std::string memlockAdvice(size_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return format(
      "locked memory is limited to %llu KiB, and RDMA needs %sabout 10 MiB for each connection. Lift the "
      "limit: Docker --ulimit memlock=-1; systemd LimitMEMLOCK=infinity; Slurm the same for slurmd, and "
      "PropagateResourceLimitsExcept=MEMLOCK",
      static_cast<unsigned long long>(limit.rlim_cur >> 10),
      bytes == 0 ? "" : format("%zu KiB more now and ", (bytes + 1023) >> 10).c_str());
}

}  // namespace braid::verbs
