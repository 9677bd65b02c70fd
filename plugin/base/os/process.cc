#include "plugin/base/os/process.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>
#include <thread>
#include <tuple>

#include "plugin/base/os/fd.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid {

std::atomic<uint32_t> detail::forkCount{0};

namespace {

std::mutex forkMutex;

void enterChild() {
  detail::forkCount.fetch_add(1);
  Fd::closeInherited();
  forkMutex.unlock();
}

[[gnu::constructor]] void watchForks() {
  pthread_atfork([] { forkMutex.lock(); }, [] { forkMutex.unlock(); }, enterChild);
}

// False if it threw.
bool runGuarded(const char* name, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    log::warn(format("thread %s: %s", name, error.what()));
    return false;
  }
}

void runNamed(const char* name, const std::function<void()>& work) {
  pthread_setname_np(pthread_self(), name);
  runGuarded(name, work);
}

struct NamedWork {
  const char* name;
  std::function<void()> work;
};

void* runAndDelete(void* argument) {
  const std::unique_ptr<NamedWork> named(static_cast<NamedWork*>(argument));
  runNamed(named->name, named->work);
  return nullptr;
}

}  // namespace

void detail::BuildLock::lock() {
  const uint32_t self = forkCount.load() + 1;
  while (holder_.exchange(self) == self) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

std::unique_lock<std::mutex> holdOffFork() { return std::unique_lock(forkMutex); }

std::string hostName() {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  return printable(host);
}

Status startThread(const char* name, std::function<void()> step) {
  return runOnThread(name, [name, step = std::move(step)] {
    for (;;) {
      if (!runGuarded(name, step)) std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  });
}

Status runOnThread(const char* name, std::function<void()> work) {
  auto named = std::make_unique<NamedWork>(NamedWork{name, std::move(work)});
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  // Detached from the start, since short work may end before a detach.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, runAndDelete, named.get());
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return Status::fromErrno(format("cannot start thread %s", name), error);
  std::ignore = named.release();  // the thread has it
  return {};
}

}  // namespace braid
