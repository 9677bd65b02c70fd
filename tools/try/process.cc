#include "tools/try/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "plugin/base/util/text.h"
#include "tools/common/child_process.h"
#include "tools/common/own_process.h"
#include "tools/try/messages.h"

namespace braid::tools::rig {
namespace {

// Closes what it still holds.
struct Descriptors {
  ~Descriptors() {
    for (const int fd : all) close(fd);
  }
  std::vector<int> all;
};

std::system_error failure(const std::string& what) { return {errno, std::generic_category(), what}; }

[[noreturn]] void becomeRanks(const std::vector<int>& sockets, int log, const std::string& launcher,
                              char** environment) {
  std::vector<std::string> arguments = split(launcher, ' ');
  const bool launched = !arguments.empty();
  arguments.insert(arguments.end(),
                   {launched ? fmt::format("/proc/{}/exe", getppid()) : "braid", "try", kRankSocketsOption});
  for (const int socket : sockets) {
    fcntl(socket, F_SETFD, 0);
    arguments.push_back(std::to_string(socket));
  }
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const rlimit noCoreFile{};
  setrlimit(RLIMIT_CORE, &noCoreFile);
  // Each allocation on the stand-in GPU holds a descriptor.
  raiseOpenFileLimit();

  const std::string program = launched ? arguments.front() : "/proc/self/exe";
  execvpe(program.c_str(), pointers(arguments).data(), environment);
  std::perror(("cannot run " + program).c_str());
  _exit(1);
}

}  // namespace

RankProcess::RankProcess(int ranks, const std::string& launcher, const std::vector<std::string>& environment,
                         const std::filesystem::path& log) {
  const Descriptors logFile{{open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644)}};
  if (logFile.all.front() < 0) throw failure("cannot write " + log.string());
  Descriptors ours, theirs;
  for (int i = 0; i < ranks; ++i) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
      throw failure("cannot make a socket");
    ours.all.push_back(pair[0]);
    theirs.all.push_back(pair[1]);
  }
  pid_ = fork();
  if (pid_ < 0) throw failure("cannot start a rank");
  if (pid_ == 0) becomeRanks(theirs.all, logFile.all.front(), launcher, pointers(environment).data());
  sockets_.swap(ours.all);
}

RankProcess::~RankProcess() {
  if (!status_ && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  for (const int socket : sockets_) close(socket);
}

void RankProcess::dismiss() const {
  for (const int socket : sockets_) shutdown(socket, SHUT_WR);
}

std::optional<int> RankProcess::status() {
  // If SIGCHLD is ignored, the system reaps the process and its status is lost.
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_;
}

}  // namespace braid::tools::rig
