#include "tests/support/child.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "tests/support/plugin.h"

namespace braid::test {
namespace {

constexpr auto kPatience = 60s;
constexpr unsigned kChildLifetimeSeconds = 240;

std::atomic<int> expectations{0};

[[noreturn]] void runChild(const std::function<void(const Channel&)>& body, int socket, int failureFile) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int signal : {SIGSEGV, SIGABRT, SIGILL, SIGFPE, SIGTERM, SIGINT}) std::signal(signal, SIG_DFL);
  alarm(kChildLifetimeSeconds);
  try {
    body(Channel(socket));
  } catch (const std::exception& error) {
    dprintf(failureFile, "%s\nThe plugin's log:\n%s", error.what(), pluginLog().c_str());
    _exit(1);
  }
  std::exit(0);  // lets a leak checker run
}

}  // namespace

void expect(bool holds, const char* what, const char* file, int line) {
  ++expectations;
  if (!holds) throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": expected " + what);
}

void await(const std::function<bool()>& condition, const char* file, int line) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) expect(false, "the wait to end", file, line);
    sched_yield();
  }
  ++expectations;
}

void Channel::tell(const std::string& text) const {
  EXPECT(send(socket_, text.data(), text.size(), MSG_NOSIGNAL) > 0);
}

std::string Channel::hear() const {
  std::array<char, 4096> text{};
  const ssize_t length = recv(socket_, text.data(), text.size(), 0);
  if (length <= 0) throw std::runtime_error("the other process ended early");
  return {text.data(), static_cast<size_t>(length)};
}

bool Channel::hasNews() const {
  pollfd watched{socket_, POLLIN};
  return poll(&watched, 1, 0) > 0;
}

Child::Child(const std::function<void(const Channel&)>& body)
    : failureFile_(memfd_create("failure", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0);
  std::fflush(nullptr);
  pid_ = fork();
  EXPECT(pid_ >= 0);
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ == 0) runChild(body, ends[1], failureFile_);
  socket_ = ends[0];
}

Child::~Child() {
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    // Its failure is usually the cause of ours.
    if (const std::string text = outcome(); std::uncaught_exceptions() > 0)
      std::fprintf(stderr, "Child: %s\n", text.c_str());
  }
  close(socket_);
  close(failureFile_);
}

void Child::kill() {
  ::kill(pid_, SIGKILL);
  outcome();
}

std::string Child::outcome() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  std::string text(size_t{8} << 10, '\0');
  text.resize(std::max<ssize_t>(pread(failureFile_, text.data(), text.size(), 0), 0));
  if (!text.empty() || status == 0) return text;
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                             : "exit status " + std::to_string(WEXITSTATUS(status));
}

void Child::join() {
  if (const std::string text = outcome(); !text.empty()) throw std::runtime_error("in a child: " + text);
}

std::string runIsolated(void (*body)()) {
  return Child([&](const Channel&) {
           expectations = 0;
           body();
           EXPECT(expectations > 0);
         })
      .outcome();
}

}  // namespace braid::test
