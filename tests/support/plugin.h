// The built library, loaded and called as NCCL does.
//
// BRAID_TEST_PLUGIN is its path, BRAID_TEST_TRANSPORT the transport that must carry the data (socket if
// unset), and BRAID_TEST_DEVICES the sender's and the receiver's device ("0,0" if unset).
#pragma once

#include <array>
#include <string>

#include "plugin/abi/net_tables.h"

namespace braid::test {

using nccl::Result;
using HandleBytes = std::array<char, nccl::kHandleBytes>;

void* openPlugin();

// NCCL's logger, and all that it has been given in this process. Warnings start with "WARN ".
void logger(nccl::LogLevel level, unsigned long flags, const char* file, int line, const char* format, ...);
std::string pluginLog();
bool logged(const std::string& text);
size_t timesLogged(const std::string& text);

// Those of start-up, such as eRDMA's about its MTU, do not count.
size_t warningsSinceStart();

std::string expectedTransport();
int senderDevice();
int receiverDevice();

struct Listener {
  void* comm = nullptr;
  HandleBytes handle{};

  std::string handleText() const { return {handle.data(), handle.size()}; }
};
HandleBytes handleFrom(const std::string& text);

// One communicator's use of the newest table.
class Net {
 public:
  explicit Net(int trafficClass = -1);
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;
  ~Net() { finalize(); }

  const nccl::NetV12* operator->() const { return table_; }
  void* context() const { return context_; }
  void finalize();

  Listener listen(int device = receiverDevice()) const;
  // One call each; null is "not yet".
  void* tryConnect(HandleBytes& handle, int device = senderDevice()) const;
  void* tryAccept(const Listener& listener) const;
  // These wait. accept also closes the listener.
  void* connect(HandleBytes handle, int device = senderDevice()) const;
  void* accept(const Listener& listener) const;
  // Polls connect until it fails.
  Result connectError(HandleBytes handle) const;

 private:
  const nccl::NetV12* table_;
  void* context_ = nullptr;
};

const void* tableSymbol(int version);
template <class Table>
const Table& netTable(int version) {
  return *static_cast<const Table*>(tableSymbol(version));
}

}  // namespace braid::test
