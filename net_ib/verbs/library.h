// libibverbs, and owners for its objects.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "plugin/base/os/shared_library.h"

namespace braid::verbs {

// ibv_ece, which older headers lack.
struct EceOptions {
  uint32_t vendor;
  uint32_t options;
  uint32_t unused;
};

// Posting and polling go through each context's own table, by the header's inline functions.
struct Library {
  SharedLibrary file{"libibverbs.so.1"};

  BRAID_REQUIRED(getDeviceList, ibv_get_device_list);
  BRAID_REQUIRED(freeDeviceList, ibv_free_device_list);
  BRAID_REQUIRED(openDevice, ibv_open_device);
  BRAID_REQUIRED(closeDevice, ibv_close_device);
  BRAID_REQUIRED(queryDevice, ibv_query_device);
  BRAID_REQUIRED(queryGid, ibv_query_gid);
  BRAID_REQUIRED(allocPd, ibv_alloc_pd);
  BRAID_REQUIRED(deallocPd, ibv_dealloc_pd);
  BRAID_REQUIRED(regMr, ibv_reg_mr);
  BRAID_REQUIRED(deregMr, ibv_dereg_mr);
  BRAID_REQUIRED(createCq, ibv_create_cq);
  BRAID_REQUIRED(destroyCq, ibv_destroy_cq);
  BRAID_REQUIRED(createQp, ibv_create_qp);
  BRAID_REQUIRED(modifyQp, ibv_modify_qp);
  BRAID_REQUIRED(destroyQp, ibv_destroy_qp);
  BRAID_REQUIRED(forkInit, ibv_fork_init);
  BRAID_REQUIRED(statusText, ibv_wc_status_str);
  BRAID_REQUIRED(getEvent, ibv_get_async_event);
  BRAID_REQUIRED(ackEvent, ibv_ack_async_event);
  BRAID_REQUIRED(eventText, ibv_event_type_str);

  // The header hides these signatures, or older headers lack them.
  using QueryPort = int(ibv_context*, uint8_t, ibv_port_attr*);
  using RegMrIova2 = ibv_mr*(ibv_pd*, void*, size_t, uint64_t iova, unsigned access);
  using RegDmaBuf = ibv_mr*(ibv_pd*, uint64_t offset, size_t, uint64_t iova, int fd, int access);
  using Ece = int(ibv_qp*, EceOptions*);
  using QueryPortSpeed = int(ibv_context*, uint32_t port, uint64_t* hundredsOfMbps);
  using SysfsPath = const char*();
  QueryPort* queryPort = file.required<QueryPort>("ibv_query_port");
  RegMrIova2* regMrIova2 = file.optional<RegMrIova2>("ibv_reg_mr_iova2");
  RegDmaBuf* regDmaBuf = file.optional<RegDmaBuf>("ibv_reg_dmabuf_mr");
  SysfsPath* sysfsPath = file.optional<SysfsPath>("ibv_get_sysfs_path");
  Ece* queryEce = file.optional<Ece>("ibv_query_ece");
  Ece* setEce = file.optional<Ece>("ibv_set_ece");
  QueryPortSpeed* queryPortSpeed = file.optional<QueryPortSpeed>("ibv_query_port_speed");
  int (*forkStatus)() = file.optional<int()>("ibv_is_fork_initialized");
};

// Check file.status() before any other use.
const Library& library();

// Where libibverbs looks for sysfs.
std::string sysfsRoot();

// Moves it to the error state, after which it touches no memory.
Status stopQueuePair(ibv_qp& qp);

struct Release {
  void operator()(ibv_device** list) const { library().freeDeviceList(list); }
  void operator()(ibv_context* context) const { library().closeDevice(context); }
  void operator()(ibv_pd* pd) const { library().deallocPd(pd); }
  void operator()(ibv_mr* mr) const { library().deregMr(mr); }
  void operator()(ibv_cq* cq) const { library().destroyCq(cq); }
  // This is a lane's fence, and on eRDMA the command can fail.
  void operator()(ibv_qp* qp) const {
    if (library().destroyQp(qp) != 0) (void)stopQueuePair(*qp);
  }
};
template <class Object>
using Owned = std::unique_ptr<Object, Release>;

// "<action>: <error in words>". Providers differ in the error's sign.
Status failure(const std::string& action, int error);
// The same for a call that locks memory, with the cure if the limit may be the cause.
Status pinningFailure(const std::string& action, int error, size_t bytes = 0);

// A failed completion in words.
Status failureOf(const ibv_wc& completion);

// What to tell someone whose RLIMIT_MEMLOCK is too low for `bytes` more. Empty if there is no limit.
std::string memlockAdvice(size_t bytes);

}  // namespace braid::verbs
