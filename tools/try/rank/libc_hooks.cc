#include "tools/try/rank/libc_hooks.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tools/try/gpu/redirect.h"

namespace braid::tools::rig {
namespace {

std::atomic<int> timedSections = 0;
int listFd = -1;
const std::filesystem::path* spillFolder = nullptr;  // NCCL's threads may use it while the process exits.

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

// Other ranks open the file by its name in /dev/shm.
int mkstempElsewhere(char* name) {
  constexpr size_t kRandomLetters = 6;
  std::string real = *spillFolder / "shm-XXXXXX";
  const int fd = mkstemp(real.data());
  if (fd < 0) return fd;
  real.copy(name + std::strlen(name) - kRandomLetters, kRandomLetters, real.size() - kRandomLetters);
  if (symlink(real.c_str(), name) == 0) return fd;
  close(fd);
  return -1;
}

int listedMkstemp(char* name) {
  const int fd = spillFolder != nullptr ? mkstempElsewhere(name) : mkstemp(name);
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

void watchSharedFiles(const NcclLibrary& library, const char* list, int ranks) {
  // A rank takes about 33 MiB for each communicator, and there may be two jobs with two each.
  constexpr uint64_t kBytesPerRank = uint64_t{160} << 20;
  struct statvfs room {};
  if (statvfs("/dev/shm", &room) == 0 && room.f_blocks > 0 &&
      room.f_bavail * room.f_frsize < kBytesPerRank * ranks)
    spillFolder = new std::filesystem::path(std::filesystem::path(list).parent_path());
  listFd = open(list, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  redirectImport(library, "mkstemp", reinterpret_cast<void*>(&listedMkstemp));
}

}  // namespace braid::tools::rig
