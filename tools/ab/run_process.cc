#include "tools/ab/run_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>

#include "tools/common/descriptor.h"
#include "tools/common/subprocess.h"

namespace braid::ab {
namespace {

using Clock = std::chrono::steady_clock;

// A launcher needs time to end its remote ranks.
constexpr std::chrono::seconds kGrace(15);

tools::Subprocess spawn(const Launch& launch, const std::string& log) {
  const tools::Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
  if (!output) throw std::system_error(errno, std::generic_category(), "cannot write " + log);
  tools::Program program{launch.command.front(), launch.command};
  for (const auto& [name, value] : launch.environment)
    program.environment.push_back(fmt::format("{}={}", name, value));
  try {
    return tools::Subprocess::run(output.get(), program, [] {
      setsid();
      prctl(PR_SET_PDEATHSIG, SIGTERM);  // A launcher needs time to end its remote ranks.
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    });
  } catch (const std::system_error&) {
    unlink(log.c_str());
    throw;
  }
}

// Also what the run left behind, which would disturb the next one.
void endGroup(pid_t leader) {
  kill(-leader, SIGTERM);
  const Clock::time_point deadline = Clock::now() + kGrace;
  const auto lives = [leader] {
    while (waitpid(-leader, nullptr, WNOHANG) > 0) continue;
    return kill(-leader, 0) == 0;
  };
  while (lives()) {
    if (Clock::now() > deadline) return static_cast<void>(kill(-leader, SIGKILL));
    poll(nullptr, 0, kPollMilliseconds);
  }
}

}  // namespace

Ending runProcess(const Launch& launch, const std::string& log, int timeoutSeconds,
                  const tools::Interruption& interruption) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // A container's first process may never reap orphans.
  tools::Subprocess run = spawn(launch, log);
  const Clock::time_point start = Clock::now(), deadline = start + std::chrono::seconds(timeoutSeconds);
  Ending ending;
  while (ending.failure.empty()) {
    pollfd signals{interruption.fd(), POLLIN};
    if (poll(&signals, 1, kPollMilliseconds) > 0) {
      ending = {true, "was interrupted"};
    } else if (const auto status = run.poll()) {
      if (*status != 0) ending.failure = tools::describeEnd(*status);
      break;
    } else if (timeoutSeconds > 0 && Clock::now() > deadline) {
      ending.failure = fmt::format("took longer than the --timeout of {} s", timeoutSeconds);
    }
  }
  ending.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  run.release();
  endGroup(run.pid());
  return ending;
}

}  // namespace braid::ab
