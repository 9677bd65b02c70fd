#include "net_ib/fabric/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <bit>

#include "plugin/base/os/process.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

constexpr int kMayCallCuda = 10;  // FI_OPT_CUDA_API_PERMITTED, which the headers of 1.17 lack

constexpr size_t kCompletionsAtOnce = 32;

// Later releases append to structures that the caller allocates.
template <class T>
struct WithRoom : T {
  std::array<uint64_t, 8> room{};
};

Status checked(const char* action, ssize_t result) {
  return result == 0 ? Status() : failure(action, result);
}

Result<bool> taken(const char* action, ssize_t result, Blame blame) {
  if (result == 0 || result == -FI_EAGAIN) return result == 0;
  return failure(action, result, blame);
}

template <class Object>
void release(Object*& object) {
  if (object != nullptr) fi_close(&std::exchange(object, nullptr)->fid);
}

struct CudaDriver {
  SharedLibrary file{"libcuda.so.1"};
  int (*pointerAttribute)(void*, int,
                          uintptr_t) = file.optional<int(void*, int, uintptr_t)>("cuPointerGetAttribute");
};

int gpuOf(const std::byte* data) {
  constexpr int kDeviceOrdinal = 9;
  int ordinal = 0;
  if (const auto ask = perProcess<CudaDriver>().pointerAttribute)
    ask(&ordinal, kDeviceOrdinal, reinterpret_cast<uintptr_t>(data));
  return ordinal;
}

}  // namespace

Result<std::unique_ptr<Endpoint>> Endpoint::open(fi_info& nic, bool ll128Excluded) {
  auto endpoint = std::make_unique<Endpoint>();
  Status status;
  asGuest([&] { status = endpoint->create(nic, ll128Excluded); });
  BRAID_TRY(status.within(format("provider %s on %s", nic.fabric_attr->prov_name, nic.domain_attr->name)));
  return endpoint;
}

Status Endpoint::create(fi_info& nic, bool ll128Excluded) {
  maxInjectedBytes_ = nic.tx_attr->inject_size;
  maxMessageBytes_ = nic.ep_attr->max_msg_size;
  maxReceives_ = nic.rx_attr->size;
  memoryMode_ = nic.domain_attr->mr_mode;
  const uint64_t tagFormat = nic.ep_attr->mem_tag_format;
  tagMask_ = UINT64_MAX >> (tagFormat == 0 ? 0 : std::countl_zero(tagFormat));
  // A piece meant for an earlier endpoint at this address must match no receive.
  auto firstTag = randomValue<uint64_t>();
  BRAID_TRY(firstTag.status());
  lastTag_ = *firstTag;
  completions_.reserve(kCompletionsAtOnce);

  fi_av_attr table{.type = nic.domain_attr->av_type};
  fi_cq_attr queue{.size = std::min<size_t>(nic.tx_attr->size + nic.rx_attr->size, 8192),
                   .format = FI_CQ_FORMAT_MSG,
                   .wait_obj = FI_WAIT_NONE};
  BRAID_TRY(checked("cannot open the fabric", library().openFabric(nic.fabric_attr, &fabric_, nullptr)));
  BRAID_TRY(checked("cannot open the domain", fi_domain(fabric_, &nic, &domain_, nullptr)));
  BRAID_TRY(checked("cannot open an address vector", fi_av_open(domain_, &table, &addresses_, nullptr)));
  BRAID_TRY(checked("cannot open a completion queue", fi_cq_open(domain_, &queue, &queue_, nullptr)));
  BRAID_TRY(checked("cannot open an endpoint", fi_endpoint(domain_, &nic, &endpoint_, nullptr)));
  BRAID_TRY(checked("cannot bind the address vector", fi_ep_bind(endpoint_, &addresses_->fid, 0)));
  BRAID_TRY(checked("cannot bind the completion queue",
                    fi_ep_bind(endpoint_, &queue_->fid, FI_TRANSMIT | FI_RECV)));

  // Without one, EFA aborts the process at an error that belongs to no operation. Others may refuse it.
  fi_eq_attr events{.wait_obj = FI_WAIT_NONE};
  if (fi_eq_open(fabric_, &events, &events_, nullptr) == 0 && fi_ep_bind(endpoint_, &events_->fid, 0) != 0)
    release(events_);

  placesDirectly_ = ll128Excluded;
  // A copy through CUDA could wait for NCCL's kernel, which waits for the copy.
  reachesGpu_ = placesDirectly_ && (nic.caps & FI_HMEM) != 0 && setOption(kMayCallCuda, false);

  if (Status enabled = checked("cannot enable the endpoint", fi_enable(endpoint_)); !enabled.ok()) {
    if (nic.ep_attr->protocol != FI_PROTO_RXM) return enabled;
    return {Blame::kSystem, enabled.message() +
                                "; a device with small queues needs a lower FI_UNIVERSE_SIZE, "
                                "such as 16, and RDMA needs `ulimit -l unlimited`"};
  }
  size_t length = 256;
  name_.resize(length);
  BRAID_TRY(checked("cannot get the endpoint's address", fi_getname(&endpoint_->fid, name_.data(), &length)));
  name_.resize(length);
  return {};
}

bool Endpoint::setOption(int option, bool value) {
  return fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, option, &value, sizeof value) == 0;
}

void Endpoint::close() {
  // Memory that is bound to the endpoint has to go before it, and other memory after.
  if ((memoryMode_ & FI_MR_ENDPOINT) == 0) release(endpoint_);
  for (auto& [key, registered] : memory_) release(registered.handle);
  memory_.clear();
  release(endpoint_);
  release(queue_);
  release(addresses_);
  release(domain_);
  release(events_);
  release(fabric_);
}

void Endpoint::abandon() {
  memory_.clear();
  endpoint_ = nullptr;
  queue_ = nullptr;
  addresses_ = nullptr;
  domain_ = nullptr;
  events_ = nullptr;
  fabric_ = nullptr;
}

Status Endpoint::strayError() {
  WithRoom<fi_eq_err_entry> entry{};
  if (events_ == nullptr || fi_eq_readerr(events_, &entry, 0) <= 0) return {};
  return failure("libfabric reports an error of its own", entry.err);
}

Result<fi_addr_t> Endpoint::addressOf(std::span<const std::byte> name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(addresses_, name.data(), 1, &address, 0, nullptr);
  if (inserted == 1) return address;
  return failure("libfabric refuses the peer's address", inserted < 0 ? inserted : FI_EINVAL);
}

Result<uint64_t> Endpoint::remember(const Memory& memory) {
  const uint64_t key = ++lastKey_;
  Registered registered{{memory.data, memory.size}, nullptr};
  if (memory.size > 0 && (needsRegistration() || memory.kind == MemoryKind::kGpu)) {
    auto handle = registerWithProvider(memory, key);
    BRAID_TRY(handle.status());
    registered.handle = *handle;
    registered.range.descriptor = fi_mr_desc(*handle);
  }
  memory_.emplace(key, registered);
  return key;
}

// No key ever goes to a peer. A provider that moves messages by RDMA makes its own.
Result<fid_mr*> Endpoint::registerWithProvider(const Memory& memory, uint64_t key) {
  const bool onGpu = memory.kind == MemoryKind::kGpu;
  const iovec range{memory.data, memory.size};
  WithRoom<fi_mr_attr> request{};
  request.mr_iov = &range;
  request.iov_count = 1;
  request.access = FI_SEND | FI_RECV;
  request.requested_key = key;
  request.iface = onGpu ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
  if (onGpu) request.device.cuda = gpuOf(memory.data);

  fid_mr* handle = nullptr;
  int error = fi_mr_regattr(domain_, &request, 0, &handle);
  if (error == 0 && (memoryMode_ & FI_MR_ENDPOINT) != 0) {
    error = fi_mr_bind(handle, &endpoint_->fid, 0);
    if (error == 0) error = fi_mr_enable(handle);
    if (error != 0) release(handle);
  }
  if (error == 0) return handle;
  return failure(format("libfabric cannot register %zu bytes of %s", memory.size,
                        onGpu ? "GPU memory (NCCL_NET_GDR_LEVEL=LOC does without GPU-direct)"
                              : "host memory (see `ulimit -l`)"),
                 error);
}

void Endpoint::forget(uint64_t key) {
  if (auto entry = memory_.extract(key)) release(entry.mapped().handle);
}

std::optional<Range> Endpoint::rangeIn(uint64_t key, const std::byte* data, size_t size) const {
  const auto found = memory_.find(key);
  if (found == memory_.end()) return std::nullopt;
  const Range& whole = found->second.range;
  const size_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(whole.data);
  if (offset > whole.size || size > whole.size - offset) return std::nullopt;
  return whole.part(offset, size);
}

Result<bool> Endpoint::inject(const Range& from, fi_addr_t peer) {
  return taken("libfabric cannot send", fi_inject(endpoint_, from.data, from.size, peer), Blame::kPeer);
}

Result<bool> Endpoint::send(const Range& from, fi_addr_t peer, fi_context2* context) {
  return taken("libfabric cannot send",
               fi_send(endpoint_, from.data, from.size, from.descriptor, peer, context), Blame::kPeer);
}

Result<bool> Endpoint::receive(const Range& into, fi_context2* context) {
  return taken("libfabric cannot post a receive",
               fi_recv(endpoint_, into.data, into.size, into.descriptor, FI_ADDR_UNSPEC, context),
               Blame::kSystem);
}

Result<bool> Endpoint::injectTagged(const Range& from, fi_addr_t peer, uint64_t tag) {
  return taken("libfabric cannot send", fi_tinject(endpoint_, from.data, from.size, peer, tag), Blame::kPeer);
}

Result<bool> Endpoint::sendTagged(const Range& from, fi_addr_t peer, uint64_t tag, fi_context2* context) {
  return taken("libfabric cannot send",
               fi_tsend(endpoint_, from.data, from.size, from.descriptor, peer, tag, context), Blame::kPeer);
}

Result<bool> Endpoint::receiveTagged(const Range& into, uint64_t tag, fi_context2* context) {
  return taken("libfabric cannot post a receive",
               fi_trecv(endpoint_, into.data, into.size, into.descriptor, FI_ADDR_UNSPEC, tag, 0, context),
               Blame::kSystem);
}

void Endpoint::cancel(fi_context2* context) { fi_cancel(&endpoint_->fid, context); }

Result<std::span<const Completion>> Endpoint::read() {
  completions_.clear();
  std::array<fi_cq_msg_entry, kCompletionsAtOnce> entries;
  const ssize_t count = fi_cq_read(queue_, entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    BRAID_TRY(readError());
  } else if (count < 0 && count != -FI_EAGAIN) {
    return failure("libfabric cannot read completions", count);
  }
  for (ssize_t i = 0; i < count; ++i)
    completions_.push_back({static_cast<fi_context2*>(entries[i].op_context), entries[i].len, {}});
  return {completions_};
}

Status Endpoint::readError() {
  WithRoom<fi_cq_err_entry> entry{};
  const ssize_t count = fi_cq_readerr(queue_, &entry, 0);
  if (count <= 0)
    return count == 0 ? Status() : taken("libfabric cannot read an error", count, Blame::kSystem).status();
  std::array<char, 256> room{};
  const char* detail = entry.prov_errno == 0 ? nullptr
                                             : fi_cq_strerror(queue_, entry.prov_errno, entry.err_data,
                                                              room.data(), room.size() - 1);
  const int error = std::abs(entry.err);
  completions_.push_back({static_cast<fi_context2*>(entry.op_context), 0,
                          Status(Blame::kPeer,
                                 format("a libfabric operation ended with \"%s\" (the provider says: %s)",
                                        library().errorText(error), detail == nullptr ? "nothing" : detail),
                                 Code::kOther, error)});
  return {};
}

}  // namespace braid::ofi
