#include "tools/common/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <system_error>

#include "tools/common/descriptor.h"

namespace braid::tools {
namespace {

// The null-ended list that exec takes.
std::vector<char*> pointersTo(const std::vector<std::string>& words) {
  std::vector<char*> list(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) list[i] = const_cast<char*>(words[i].c_str());
  return list;
}

// An exception must not carry the child into its parent's code.
[[noreturn]] void becomeChild(pid_t parent, int output, const std::function<int()>& body) noexcept {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  _exit(body());
}

}  // namespace

Subprocess::Subprocess(int output, const std::function<int()>& body) {
  std::signal(SIGCHLD, SIG_DFL);  // If ignored, the status would be lost.
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (pid_ == 0) becomeChild(parent, output, body);
}

Subprocess Subprocess::run(int output, const Program& program, const std::function<void()>& prepare) {
  // A successful exec closes this pipe, and a failed one sends its error through it.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  const Descriptor errors(ends[0]);
  Descriptor childEnd(ends[1]);
  Subprocess child(output, [&] {
    prepare();
    execvpe(program.file.c_str(), pointersTo(program.arguments).data(),
            pointersTo(program.environment).data());
    const int error = errno;
    return write(childEnd.get(), &error, sizeof error) < 0 ? 126 : 127;
  });
  childEnd = Descriptor();
  if (int error = 0; TEMP_FAILURE_RETRY(read(errors.get(), &error, sizeof error)) > 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + program.file);
  return child;
}

Subprocess::Subprocess(Subprocess&& other) noexcept : pid_(other.pid_), status_(other.status_) {
  other.release();
}

std::optional<int> Subprocess::poll() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_;
}

int Subprocess::wait() {
  int status = status_.value_or(0);
  if (!status_) TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  status_ = status;
  return status;
}

int Subprocess::kill() {
  if (!status_) ::kill(pid_, SIGKILL);
  return wait();
}

std::string describeEnd(int status) {
  if (WIFSIGNALED(status)) return fmt::format("was ended by a signal ({})", strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace braid::tools
