// The calls that list, open and describe devices.
#include <endian.h>
#include <unistd.h>

#include <cstring>
#include <string_view>
#include <utility>

#include "tests/strict_verbs/queue_pair.h"

using namespace strict_verbs;

namespace {

// Devices last as long as the process, since contexts outlive the list that they came from.
Device* deviceFor(const Config& config, int index) {
  for (Device* device : nic().devices) {
    if (device->config == config && device->index == index) return device;
  }
  auto* device = adopt(new Device(config, index));
  writeSysfs(*device);
  nic().devices.push_back(device);
  return device;
}

}  // namespace

ibv_device** ibv_get_device_list(int* num_devices) {
  const Config config = Config::fromEnvironment();
  const Call call;
  auto** list = new ibv_device*[config.count + 1]();
  for (int i = 0; i < config.count; ++i) list[i] = deviceFor(config, i);
  if (num_devices) *num_devices = config.count;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

extern "C" const char* ibv_get_sysfs_path() {
  static auto& paths = *new std::set<std::string>;
  const Config config = Config::fromEnvironment();
  const Call call;
  return paths.insert(config.sysfs).first->c_str();
}

int ibv_fork_init() { return 0; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

ibv_context* strict_verbs::openContext(ibv_device* device) {
  auto* context = adopt(new Context{{.device = device, .cmd_fd = -1, .async_fd = -1, .num_comp_vectors = 1}});
  context->ops.post_send = postSend;
  context->ops.post_recv = postReceive;
  context->ops.poll_cq = pollCompletions;
  ++nic().counters.openContexts;
  return context;
}

ibv_context* ibv_open_device(ibv_device* device) {
  const Call call(device);
  return openContext(device);
}

int ibv_close_device(ibv_context* context) {
  const Call call(context);
  auto* opened = static_cast<Context*>(context);
  if (opened->users > 0) misuse("a context was closed while in use, or while librdmacm owns it");
  --nic().counters.openContexts;
  retire(opened);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const Call call(context);
  const Device& device = deviceOf(context);
  const Limits limits = device.limits();
  ibv_device_attr& attr = *device_attr = {};
  strcpy(attr.fw_ver, "1.0.0");
  attr.node_guid = attr.sys_image_guid = htobe64(0x00163efffe0b4a1d + device.index);
  attr.max_mr_size = kMaxRegionBytes;
  attr.page_size_cap = 0x7ffff000;
  attr.vendor_id = device.vendorId();
  attr.vendor_part_id = device.partId();
  attr.max_qp = (1 << kLocalBits) - 1;
  attr.max_qp_wr = static_cast<int>(limits.sendDepth);
  // The kernel reports the smaller of the two directions' limits.
  attr.max_sge = static_cast<int>(limits.receiveSges);
  attr.max_sge_rd = static_cast<int>(limits.readSges);
  attr.max_cq = attr.max_mr = attr.max_pd = 2 << kLocalBits;
  attr.max_cqe = kMaxCompletions;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = static_cast<int>(limits.reads);
  attr.max_pkeys = device.isInfiniBand() ? 128 : 1;
  attr.phys_port_cnt = 1;
  return 0;
}

int(ibv_query_port)(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const Call call(context);
  if (port_num != 1) return errno = EINVAL;
  const Device& device = deviceOf(context);
  const bool down = device.isDown();
  auto& attr = *reinterpret_cast<ibv_port_attr*>(port_attr);
  attr.state = down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
  attr.phys_state = down ? 3 : 5;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = device.activeMtu();
  attr.gid_tbl_len = static_cast<int>(device.gids.size());
  attr.max_msg_sz = device.isErdma() ? UINT32_MAX : kMaxMessageBytes;
  attr.pkey_tbl_len = device.isInfiniBand() ? 128 : 1;
  attr.lid = device.lid();
  attr.active_width = 2;                           // 4X
  attr.active_speed = device.isErdma() ? 32 : 64;  // EDR, HDR
  attr.link_layer = device.isInfiniBand() ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  const Call call(context);
  const Device& device = deviceOf(context);
  if (port_num != 1 || static_cast<size_t>(index) >= device.gids.size()) {
    errno = EINVAL;
    return -1;
  }
  *gid = device.gids[index].gid;
  return 0;
}

int ibv_query_pkey(ibv_context* context, uint8_t /*port_num*/, int index, __be16* pkey) {
  const Call call(context);
  *pkey = index == 0 ? 0xffff : 0;
  return 0;
}

// No event ever comes. NCCL waits for one on a thread of its own, and will not start without these calls.
int ibv_get_async_event(ibv_context* /*context*/, ibv_async_event* /*event*/) {
  for (;;) pause();
}

void ibv_ack_async_event(ibv_async_event* /*event*/) { misuse("an event that never came was acknowledged"); }

const char* ibv_event_type_str(ibv_event_type /*event*/) { return "unknown"; }

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Call call(context);
  ++static_cast<Context*>(context)->users;
  return adopt(new Domain{{.context = context}});
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const Call call(pd);
  auto* domain = static_cast<Domain*>(pd);
  if (domain->users > 0) return errno = EBUSY;
  --static_cast<Context*>(pd->context)->users;
  retire(domain);
  return 0;
}

extern "C" void strict_verbs_set_port(int index, bool up) {
  const Call call;
  for (Device* device : nic().devices) {
    if (device->index == index) device->unplugged = !up;
  }
}

extern "C" uint64_t strict_verbs_counter(const char* name) {
  static constexpr std::pair<std::string_view, uint64_t Counters::*> kNames[] = {
      {"open_contexts", &Counters::openContexts},
      {"live_mrs", &Counters::liveRegions},
      {"registrations", &Counters::registrations},
      {"relaxed_mrs", &Counters::relaxedRegions},
      {"live_qps", &Counters::liveQueuePairs},
      {"stopped_qps", &Counters::stoppedQueuePairs},
      {"sends", &Counters::sends},
      {"writes", &Counters::writes},
      {"writes_with_imm", &Counters::writesWithImmediate},
      {"reads", &Counters::reads},
      {"inline", &Counters::inlined},
      {"doorbells", &Counters::doorbells},
      {"signalled", &Counters::signalled},
      {"sl", &Counters::serviceLevel},
      {"traffic_class", &Counters::trafficClass},
      {"timeout", &Counters::timeout},
      {"retry_cnt", &Counters::retryCount},
      {"pkey_index", &Counters::partitionIndex},
      {"sgid_index", &Counters::gidIndex},
  };
  const Call call;
  for (const auto& [known, counter] : kNames) {
    if (known == name) return nic().counters.*counter;
  }
  misuse("unknown counter");
}
