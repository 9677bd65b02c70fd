#include "net_ib/fabric/library.h"

#include <link.h>

#include <array>
#include <csignal>
#include <set>

#include "plugin/base/os/process.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

std::set<std::string> loadedFiles() {
  std::set<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t /*size*/, void* into) {
        static_cast<std::set<std::string>*>(into)->emplace(file->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

// Debian's libfabric needs libinfinipath, which takes SIGINT, SIGTERM, SIGSEGV and others as it is loaded.
class SignalKeeper {
 public:
  SignalKeeper() {
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &actions_[signal]);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask_);
  }
  SignalKeeper(const SignalKeeper&) = delete;
  SignalKeeper& operator=(const SignalKeeper&) = delete;

  ~SignalKeeper() {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction now {};
      if (sigaction(signal, nullptr, &now) == 0 && isInNewFile(reinterpret_cast<void*>(now.sa_handler)))
        sigaction(signal, &actions_[signal], nullptr);
    }
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  // Another thread of the application may have installed a handler of its own meanwhile.
  bool isInNewFile(void* handler) const {
    Dl_info place{};
    link_map* file = nullptr;
    return dladdr1(handler, &place, reinterpret_cast<void**>(&file), RTLD_DL_LINKMAP) != 0 &&
           !files_.contains(file->l_name);
  }

  const std::set<std::string> files_ = loadedFiles();
  std::array<struct sigaction, NSIG> actions_{};
  sigset_t mask_{};
};

}  // namespace

const Library& library() { return perProcess<Library>(); }

void asGuest(const std::function<void()>& work) {
  const SignalKeeper keeper;
  work();
}

std::string releaseText(uint32_t version) { return format("%u.%u", FI_MAJOR(version), FI_MINOR(version)); }

Status failure(const std::string& action, ssize_t error, Blame blame) {
  return {blame, action + ": " + library().errorText(static_cast<int>(std::abs(error)))};
}

}  // namespace braid::ofi
