#include "tools/bench/net.h"

#include <fmt/core.h>

#include <stdexcept>

#include "plugin/abi/net_tables.h"

namespace braid::bench {
namespace {

constexpr int kTag = 0;

[[noreturn]] void fail(const char* call, nccl::Result result) {
  constexpr const char* kMeanings[] = {"success",          "CUDA error",    "system error", "internal error",
                                       "invalid argument", "invalid usage", "remote error"};
  const auto code = static_cast<size_t>(result);
  throw std::runtime_error(
      fmt::format("{} failed with {} ({})", call, code, code < std::size(kMeanings) ? kMeanings[code] : "?"));
}

void check(const char* call, nccl::Result result) {
  if (result != nccl::Result::kSuccess) fail(call, result);
}

template <int kVersion, class Table, class Properties>
class VersionedNet final : public Net {
 public:
  VersionedNet(NetTable table, int device, nccl::Logger logger)
      : table_(*static_cast<const Table*>(table.address)), device_(device) {
    int count = 0;
    const bool started = init(logger) == nccl::Result::kSuccess;
    if (started) check("devices", table_.devices(&count));
    if (device >= count) {
      throw std::runtime_error(
          fmt::format("{} has no device {} ({}); check --device, NCCL_SOCKET_IFNAME and, for RDMA, "
                      "`ibv_devices` and NCCL_IB_HCA",
                      table_.name, device, started ? fmt::format("it found {}", count) : "its init failed"));
    }
  }

  std::string deviceName() override {
    Properties properties{};
    check("getProperties", table_.getProperties(device_, &properties));
    return properties.name;
  }

  void* listen(Handle& handle) override {
    void* listener = nullptr;
    if constexpr (kVersion >= 11) {
      check("listen", table_.listen(context_, device_, handle.data(), &listener));
    } else {
      check("listen", table_.listen(device_, handle.data(), &listener));
    }
    return listener;
  }

  void* connect(Handle& handle) override {
    void* comm = nullptr;
    if constexpr (kVersion >= 11) {
      check("connect", table_.connect(context_, device_, handle.data(), &comm, &offload_));
    } else if constexpr (kVersion == 10) {
      check("connect", table_.connect(device_, &config_, handle.data(), &comm, &offload_));
    } else if constexpr (kVersion >= 7) {
      check("connect", table_.connect(device_, handle.data(), &comm, &offload_));
    } else {
      check("connect", table_.connect(device_, handle.data(), &comm));
    }
    return comm;
  }

  void* accept(void* listener) override {
    void* comm = nullptr;
    if constexpr (kVersion >= 7) {
      check("accept", table_.accept(listener, &comm, &offload_));
    } else {
      check("accept", table_.accept(listener, &comm));
    }
    return comm;
  }

  void* registerMemory(void* comm, void* data, size_t bytes) override {
    using RegionBytes = std::conditional_t<(kVersion >= 8), size_t, int>;
    const auto narrowed = static_cast<RegionBytes>(bytes);
    if (static_cast<size_t>(narrowed) != bytes) {
      throw std::runtime_error("this NCCL registers less than 2 GiB at once; choose a smaller size");
    }
    void* region = nullptr;
    check("regMr", table_.regMr(comm, data, narrowed, nccl::kPtrHost, &region));
    return region;
  }

  void* isend(void* comm, void* data, size_t bytes, void* region) override {
    void* request = nullptr;
    if constexpr (kVersion >= 10) {
      check("isend", table_.isend(comm, data, bytes, kTag, region, nullptr, &request));
    } else {
      check("isend", table_.isend(comm, data, static_cast<MessageBytes>(bytes), kTag, region, &request));
    }
    return request;
  }

  void* irecv(void* comm, void* data, size_t bytes, void* region) override {
    void* request = nullptr;
    auto size = static_cast<MessageBytes>(bytes);
    int tag = kTag;
    if constexpr (kVersion >= 10) {
      void* profiled = nullptr;
      check("irecv", table_.irecv(comm, 1, &data, &size, &tag, &region, &profiled, &request));
    } else {
      check("irecv", table_.irecv(comm, 1, &data, &size, &tag, &region, &request));
    }
    return request;
  }

  bool test(void* request, int& bytes) override {
    int done = 0;
    check("test", table_.test(request, &done, &bytes));
    return done != 0;
  }

  void deregisterMemory(void* comm, void* region) override { check("deregMr", table_.deregMr(comm, region)); }
  void closeSend(void* comm) override { check("closeSend", table_.closeSend(comm)); }
  void closeRecv(void* comm) override { check("closeRecv", table_.closeRecv(comm)); }
  void closeListen(void* listener) override { check("closeListen", table_.closeListen(listener)); }

  void finalize() override {
    if constexpr (kVersion >= 11) check("finalize", table_.finalize(context_));
  }

 private:
  using MessageBytes = std::conditional_t<(kVersion >= 9), size_t, int>;

  nccl::Result init(nccl::Logger logger) {
    if constexpr (kVersion >= 11) {
      return table_.init(&context_, /*commId=*/1, &config_, logger, nullptr);
    } else if constexpr (kVersion == 10) {
      return table_.init(logger, nullptr);
    } else {
      return table_.init(logger);
    }
  }

  const Table& table_;
  int device_;
  void* context_ = nullptr;
  nccl::CommConfig config_{.trafficClass = -1};
  nccl::DeviceHandle* offload_ = nullptr;
};

template <int kVersion, class Table, class Properties>
std::unique_ptr<Net> openAs(NetTable table, int device, nccl::Logger logger) {
  return std::make_unique<VersionedNet<kVersion, Table, Properties>>(table, device, logger);
}

}  // namespace

std::unique_ptr<Net> Net::open(NetTable table, int device, nccl::Logger logger) {
  using namespace nccl;
  constexpr std::array kOpeners = {
      openAs<6, NetV6, PropertiesV6>,    openAs<7, NetV7, PropertiesV7>,    openAs<8, NetV8, PropertiesV8>,
      openAs<9, NetV9, PropertiesV9>,    openAs<10, NetV10, PropertiesV10>, openAs<11, NetV11, PropertiesV11>,
      openAs<12, NetV12, PropertiesV12>,
  };
  return kOpeners.at(table.version - kOldestNetVersion)(table, device, logger);
}

}  // namespace braid::bench
