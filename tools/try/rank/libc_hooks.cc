#include "tools/try/rank/libc_hooks.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "tools/try/gpu/redirect.h"

namespace braid::tools::rig {
namespace {

std::atomic<int> timedSections = 0;
int listFd = -1;

void yieldUnlessTimed() {
  if (timedSections.load(std::memory_order_relaxed) == 0) sched_yield();
}

int politePoll(pollfd* descriptors, nfds_t count, int timeout) {
  const int ready = poll(descriptors, count, timeout);
  if (ready == 0 && timeout == 0) yieldUnlessTimed();
  return ready;
}

ssize_t politeRecv(int socket, void* data, size_t bytes, int flags) {
  const ssize_t received = recv(socket, data, bytes, flags);
  if (received < 0 && errno == EAGAIN) yieldUnlessTimed();
  return received;
}

int listedMkstemp(char* name) {
  const int fd = mkstemp(name);
  if (fd >= 0) dprintf(listFd, "%s\n", name);
  return fd;
}

}  // namespace

void makeSpinningPolite(const NcclLibrary& library) {
  redirectImport(library, "poll", reinterpret_cast<void*>(&politePoll));
  redirectImport(library, "recv", reinterpret_cast<void*>(&politeRecv));
}

TimedSection::TimedSection() { ++timedSections; }
TimedSection::~TimedSection() { --timedSections; }

void listTemporaryFiles(const NcclLibrary& library, const char* list) {
  listFd = open(list, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  redirectImport(library, "mkstemp", reinterpret_cast<void*>(&listedMkstemp));
}

}  // namespace braid::tools::rig
