#include "tools/try/reducers.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "plugin/base/util/text.h"
#include "tools/common/child_process.h"
#include "tools/try/rank_log.h"

namespace braid::tools::rig {
namespace {

pid_t startReducer(const std::string& secretFile, const std::vector<std::string>& environment,
                   const std::filesystem::path& log) {
  const std::vector<std::string> words{"braid",        "reducer",       "--listen=127.0.0.1:0",
                                       "--memory=64G", "--secret-file", secretFile};
  const int logFile = open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
  const pid_t pid = logFile < 0 ? -1 : fork();
  if (pid == 0) {
    dup2(logFile, STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execve("/proc/self/exe", pointers(words).data(), pointers(environment).data());
    _exit(1);
  }
  const int error = errno;
  close(logFile);
  if (pid < 0) throw std::system_error(error, std::generic_category(), "cannot start a reducer");
  return pid;
}

}  // namespace

Reducers::~Reducers() {
  for (const pid_t pid : pids_) {
    if (kill(pid, SIGKILL) == 0) waitpid(pid, nullptr, 0);
  }
}

void Reducers::add(const std::vector<std::string>& environment) {
  if (pids_.empty()) {
    std::random_device random;
    std::ofstream(secretFile()) << fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(),
                                               random());
  }
  const auto log = workspace_.reducerLogFile(pids_.size());
  pids_.push_back(startReducer(secretFile(), environment, log));
  for (constexpr std::string_view kAnnouncement = "\nlistening on ";;) {
    const bool ended = waitpid(pids_.back(), nullptr, WNOHANG) != 0;
    const std::string text = RankLog::read(log).text;
    if (ended) {
      pids_.pop_back();
      throw std::runtime_error("a reducer could not start:\n  " + join(split(text, '\n'), "\n  "));
    }
    if (const size_t at = text.find(kAnnouncement); at != std::string::npos && text.ends_with('\n')) {
      const size_t start = at + kAnnouncement.size();
      addresses_ += text.substr(start, text.find('\n', start) - start) + ",";
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Reducers::announceIn(std::vector<std::string>& environment) const {
  if (pids_.empty()) return;
  std::erase_if(environment,
                [](const std::string& entry) { return entry.starts_with("NCCL_BRAID_REDUCER"); });
  environment.push_back("NCCL_BRAID_REDUCERS=" + addresses_);
  environment.push_back("NCCL_BRAID_REDUCER_SECRET_FILE=" + secretFile());
}

}  // namespace braid::tools::rig
