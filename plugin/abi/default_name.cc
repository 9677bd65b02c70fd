#include "plugin/abi/default_name.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "plugin/base/config/environment.h"
#include "plugin/base/os/fd.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

// An empty library with the SONAME libnccl-net.so that needs libnccl-net-braid.so. The loader matches both
// names against what is already loaded, and dlsym on it goes on to search Braid.
asm(".pushsection .rodata\n"
    ".hidden braidForwarder, braidForwarderEnd\n"
    "braidForwarder: .incbin \"" BRAID_FORWARDER
    "\"\n"
    "braidForwarderEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char braidForwarder[], braidForwarderEnd[];

namespace braid::abi {
namespace {

Status pinForwarder() {
  auto file = Fd::open("memfd_create", [] { return memfd_create("braid-forwarder", MFD_CLOEXEC); });
  BRAID_TRY(file.status());
  const ssize_t size = braidForwarderEnd - braidForwarder;
  if (write(file->get(), braidForwarder, size) != size) return Status::fromErrno("write", errno);
  // The loader also matches by path, so this must be one that nobody uses for a later descriptor.
  // /proc may be another PID namespace's, where getpid() names another process.
  std::array<char, 16> self{};
  if (readlink("/proc/self", self.data(), self.size() - 1) < 0) return Status::fromErrno("/proc/self", errno);
  const std::string path = format("/proc/%s/fd/../fd/%d", self.data(), file->get());
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) == nullptr)
    return {Blame::kSystem, dlerror()};
  return {};
}

}  // namespace

void answerToDefaultName() noexcept {
  static std::atomic_flag done;
  if (lookUpVariable("NCCL_NET_PLUGIN") == nullptr || done.test_and_set()) return;
  try {
    if (const Status status = pinForwarder(); !status.ok()) {
      log::warn("a communicator made after the last one is destroyed may not find Braid: " +
                status.message());
    }
  } catch (const std::bad_alloc&) {
    done.clear();
  }
}

}  // namespace braid::abi
