#include "tools/try/network/slow_network.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstdlib>
#include <system_error>

#include "tools/try/network/node.h"
#include "tools/try/network/socket_hooks.h"

namespace braid::tools::rig {
namespace {

Fabric* mapFabric(int memory) {
  if (lseek(memory, 0, SEEK_END) != sizeof(Fabric)) return nullptr;
  void* mapped = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  return mapped == MAP_FAILED ? nullptr : static_cast<Fabric*>(mapped);
}

}  // namespace

SlowNetwork::SlowNetwork(const LinkShape& shape) : memory_(memfd_create("slow network", MFD_CLOEXEC)) {
  Fabric* fabric = ftruncate(memory_, sizeof(Fabric)) == 0 ? mapFabric(memory_) : nullptr;
  if (!fabric) {
    const int error = errno;
    close(memory_);
    throw std::system_error(error, std::generic_category(), "cannot make the slow network");
  }
  fabric->configure(shape);
  munmap(fabric, sizeof(Fabric));
}

SlowNetwork::~SlowNetwork() { close(memory_); }

std::string SlowNetwork::ticketFor(int node) const {
  return fmt::format("{}/proc/{}/fd/{}", node, getpid(), memory_);
}

void joinSlowNetwork() {
  const char* ticket = std::getenv(kNodeVariable);
  if (!ticket) return;
  char* path = nullptr;
  const unsigned long node = std::strtoul(ticket, &path, 10);
  const int memory = open(path, O_RDWR | O_CLOEXEC);
  Fabric* fabric = mapFabric(memory);
  close(memory);
  if (!fabric || node >= LinkModel::kMaxNodes) {
    throw std::runtime_error(fmt::format("{} names no slow network; only braid try sets it", kNodeVariable));
  }
  prctl(PR_SET_TIMERSLACK, 1);  // Or every nap would end 50 microseconds late.
  Node::become(*fabric, static_cast<int>(node));
  hookSockets();
}

}  // namespace braid::tools::rig
