#include "tools/bench/plain_fabric.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "net_ib/fabric/endpoint.h"
#include "net_ib/fabric/providers.h"
#include "plugin/base/net/interface_choice.h"

namespace braid::bench {
namespace {

template <class T>
T orThrow(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

// It shares only the choice of provider with Braid, and wrappers that are one libfabric call each.
class PlainFabric final : public Net {
 public:
  explicit PlainFabric(fi_info& nic)
      : name_(nic.domain_attr->name), endpoint_(orThrow(ofi::Endpoint::open(nic, true))) {
    if (endpoint_->name().size() > sizeof(Address::name))
      throw std::runtime_error("the provider's addresses do not fit in a handle");
  }

  std::string deviceName() override { return name_; }

  void* listen(Handle& handle) override {
    Address own{endpoint_->newTag()};
    std::ranges::copy(endpoint_->name(), own.name.begin());
    handle = std::bit_cast<Handle>(own);
    return &comms_.emplace_back(Comm{.tag = own.tag});
  }

  void* connect(Handle& handle) override {
    const auto peer = std::bit_cast<Address>(handle);
    if (!peer_) peer_ = orThrow(endpoint_->addressOf(peer.name));
    return &comms_.emplace_back(Comm{.tag = peer.tag});
  }

  void* accept(void* listener) override { return listener; }

  void* registerMemory(void* /*comm*/, void* data, size_t bytes) override {
    auto* start = static_cast<std::byte*>(data);
    const uint64_t key = orThrow(endpoint_->remember({start, bytes, MemoryKind::kHost}));
    return endpoint_->rangeIn(key, start, bytes)->descriptor;
  }

  void* isend(void* comm, void* data, size_t bytes, void* region) override {
    const ofi::Range from{static_cast<std::byte*>(data), bytes, region};
    const bool injects = bytes <= endpoint_->maxInjectedBytes();
    return post(comm, injects, [&](uint64_t tag, Request* request) {
      return injects ? endpoint_->injectTagged(from, *peer_, tag)
                     : endpoint_->sendTagged(from, *peer_, tag, request);
    });
  }

  void* irecv(void* comm, void* data, size_t bytes, void* region) override {
    return post(comm, false, [&](uint64_t tag, Request* request) {
      return endpoint_->receiveTagged({static_cast<std::byte*>(data), bytes, region}, tag, request);
    });
  }

  bool test(void* request, int& bytes) override {
    const Request& tested = *static_cast<Request*>(request);
    if (!tested.done) readCompletions();
    bytes = tested.bytes;
    return tested.done;
  }

  // The process ends with the trial.
  void deregisterMemory(void* /*comm*/, void* /*region*/) override {}
  void closeSend(void* /*comm*/) override {}
  void closeRecv(void* /*comm*/) override {}
  void closeListen(void* /*listener*/) override {}
  void finalize() override {}

 private:
  struct Address {
    uint64_t tag;
    std::array<std::byte, sizeof(Handle) - sizeof(uint64_t)> name;
  };
  struct Request : fi_context2 {
    bool done;
    int bytes;
  };
  struct Comm {
    uint64_t tag;
    uint64_t posted;
    std::array<Request, kDepth> requests;
  };

  template <class Call>
  void* post(void* comm, bool doneAtOnce, Call call) {
    Comm& own = *static_cast<Comm*>(comm);
    Request& request = own.requests[own.posted % kDepth];
    request.done = doneAtOnce;
    if (!orThrow(call(own.tag, &request))) return readCompletions(), nullptr;
    ++own.posted;
    return &request;
  }

  void readCompletions() {
    for (const ofi::Completion& completion : orThrow(endpoint_->read())) {
      if (!completion.status.ok()) throw std::runtime_error(completion.status.message());
      auto& request = static_cast<Request&>(*completion.context);
      request.done = true;
      request.bytes = static_cast<int>(completion.size);
    }
  }

  std::string name_;
  std::deque<Comm> comms_;
  std::unique_ptr<ofi::Endpoint> endpoint_;
  std::optional<fi_addr_t> peer_;
};

}  // namespace

std::unique_ptr<Net> openPlainFabric(int device, Carrier& carrier) {
  braid::Host host{.settings = orThrow(parseSettings(processEnvironment())),
                   .allInterfaces = orThrow(discoverInterfaces())};
  host.interfaces = orThrow(chooseInterfaces(host.allInterfaces, host.settings));
  const std::vector<ofi::OwnedInfo> nics = orThrow(ofi::findNics(host));
  if (static_cast<size_t>(device) >= nics.size())
    throw std::runtime_error(
        fmt::format("libfabric has no device {} (it found {}); check --device", device, nics.size()));
  carrier = {.version = ofi::releaseText(ofi::library().version()),
             .transport = nics[device]->fabric_attr->prov_name};
  return std::make_unique<PlainFabric>(*nics[device]);
}

}  // namespace braid::bench
