// One reliable-datagram endpoint with its domain, addresses, completion queue and registered memory.
// The caller serialises all calls.
#pragma once

#include <rdma/fi_domain.h>

#include <unordered_map>
#include <vector>

#include "net_ib/fabric/library.h"
#include "plugin/transport/rail.h"

namespace braid::ofi {

// Bytes, and what the provider wants to be told about their registration.
struct Range {
  std::byte* data = nullptr;
  size_t size = 0;
  void* descriptor = nullptr;

  Range part(size_t offset, size_t length) const { return {data + offset, length, descriptor}; }
};

struct Completion {
  fi_context2* context;  // an error may have none
  size_t size;
  Status status;
};

inline Status outsideRegistration() {
  return {Blame::kUsage, "libfabric needs each buffer to lie inside the memory handle that regMr gave"};
}

class Endpoint {
 public:
  static Result<std::unique_ptr<Endpoint>> open(fi_info& nic, bool ll128Excluded);
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { close(); }

  // libfabric's only fence: afterwards the provider touches no buffer. Only forget() may follow.
  void close();
  // Leaks it instead. That too is a fence, if the provider works only when it is called.
  void abandon();

  bool isOpen() const { return endpoint_ != nullptr; }
  std::span<const std::byte> name() const { return name_; }
  size_t maxInjectedBytes() const { return maxInjectedBytes_; }
  size_t maxMessageBytes() const { return maxMessageBytes_; }
  size_t maxReceives() const { return maxReceives_; }
  bool needsRegistration() const { return (memoryMode_ & FI_MR_LOCAL) != 0; }
  // Whether the provider may put data straight into NCCL's buffers, which LL128 reads as they fill.
  bool placesDirectly() const { return placesDirectly_; }
  bool reachesGpu() const { return reachesGpu_; }

  Result<fi_addr_t> addressOf(std::span<const std::byte> name);
  uint64_t newTag() { return ++lastTag_ & tagMask_; }

  // Gives a key that is never used again.
  Result<uint64_t> remember(const Memory& memory);
  void forget(uint64_t key);
  // Empty unless the registration covers these bytes.
  std::optional<Range> rangeIn(uint64_t key, const std::byte* data, size_t size) const;

  // False means "try again", after reading completions.
  Result<bool> inject(const Range& from, fi_addr_t peer);
  Result<bool> send(const Range& from, fi_addr_t peer, fi_context2* context);
  Result<bool> receive(const Range& into, fi_context2* context);
  Result<bool> injectTagged(const Range& from, fi_addr_t peer, uint64_t tag);
  Result<bool> sendTagged(const Range& from, fi_addr_t peer, uint64_t tag, fi_context2* context);
  Result<bool> receiveTagged(const Range& into, uint64_t tag, fi_context2* context);
  // A completion follows either way, with ECANCELED if no message had matched.
  void cancel(fi_context2* context);

  // Also lets the provider work. What it gives lasts until the next call.
  Result<std::span<const Completion>> read();
  // The next error that belongs to no operation.
  Status strayError();

 private:
  struct Registered {
    Range range;
    fid_mr* handle;  // null where the provider needs none
  };

  Status create(fi_info& nic, bool ll128Excluded);
  bool setOption(int option, bool value);
  Result<fid_mr*> registerWithProvider(const Memory& memory, uint64_t key);
  Status readError();

  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
  fid_av* addresses_ = nullptr;
  fid_cq* queue_ = nullptr;
  fid_eq* events_ = nullptr;
  fid_ep* endpoint_ = nullptr;

  std::vector<std::byte> name_;
  size_t maxInjectedBytes_ = 0;
  size_t maxMessageBytes_ = 0;
  size_t maxReceives_ = 0;
  int memoryMode_ = 0;
  bool placesDirectly_ = false;
  bool reachesGpu_ = false;
  uint64_t tagMask_ = 0;
  uint64_t lastTag_ = 0;
  uint64_t lastKey_ = 0;
  std::unordered_map<uint64_t, Registered> memory_;
  std::vector<Completion> completions_;
};

}  // namespace braid::ofi
