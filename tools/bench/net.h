// One device of an ncclNet table of any version. Every call throws if the table returns an error.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "plugin/abi/nccl_types.h"

namespace braid::bench {

inline constexpr int kOldestNetVersion = 6;
inline constexpr int kNewestNetVersion = 12;

using Handle = std::array<char, nccl::kHandleBytes>;

struct NetTable {
  const void* address;
  int version;

  std::string name() const { return *static_cast<const char* const*>(address); }
};

// A null comm or request means "ask again".
class Net {
 public:
  static std::unique_ptr<Net> open(NetTable table, int device, nccl::Logger logger);
  virtual ~Net() = default;

  virtual std::string deviceName() = 0;
  virtual void* listen(Handle& handle) = 0;
  virtual void* connect(Handle& handle) = 0;
  virtual void* accept(void* listener) = 0;
  virtual void* registerMemory(void* comm, void* data, size_t bytes) = 0;
  virtual void deregisterMemory(void* comm, void* region) = 0;
  virtual void* isend(void* comm, void* data, size_t bytes, void* region) = 0;
  virtual void* irecv(void* comm, void* data, size_t bytes, void* region) = 0;
  virtual bool test(void* request, int& bytes) = 0;
  virtual void closeSend(void* comm) = 0;
  virtual void closeRecv(void* comm) = 0;
  virtual void closeListen(void* listener) = 0;
  virtual void finalize() = 0;
};

}  // namespace braid::bench
