#include "tools/doctor/apart.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "tools/bench/channel.h"
#include "tools/common/subprocess.h"
#include "tools/doctor/report.h"

namespace braid::doctor {
namespace {

int takeStep(Checkup& checkup, const std::string& doing, const std::function<void(Checkup&)>& step,
             int answer) {
  try {
    step(checkup);
  } catch (const std::exception& error) {
    checkup.relay(Severity::kError, "probe-failed", "failed while " + doing + ": " + error.what(),
                  "remove the cause, and run this again");
  }
  FILE* pipe = fdopen(answer, "w");
  const bool told =
      pipe != nullptr && std::fputs(formatJson(checkup).c_str(), pipe) >= 0 && std::fclose(pipe) == 0;
  return told ? 0 : 1;
}

// False if the end did not come in time.
bool readToEnd(int pipe, bench::Clock::time_point deadline, std::string& text) {
  char block[16 << 10];
  for (pollfd waiting{pipe, POLLIN}; bench::pollUntil({&waiting, 1}, deadline);) {
    const ssize_t got = read(pipe, block, sizeof block);
    if (got <= 0) return true;
    text.append(block, got);
  }
  return false;
}

}  // namespace

void examineApart(Checkup& checkup, const std::string& doing, double timeoutSeconds,
                  const std::function<void(Checkup&)>& step) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  const tools::Descriptor answer(ends[0]);
  // What libraries print is no part of the report.
  tools::Subprocess child(STDERR_FILENO, [&] { return takeStep(checkup, doing, step, ends[1]); });
  close(ends[1]);

  std::string text;
  if (!readToEnd(answer.get(), bench::after(timeoutSeconds), text)) {
    kill(child.pid(), SIGKILL);
    child.release();  // no wait, as it may be stuck in a driver
    return checkup.error(
        "probe-hung", fmt::format("no answer in {} s while {}", timeoutSeconds, doing),
        "see `dmesg` for a stuck driver or file system; if the host is only slow, raise --timeout");
  }
  const int status = child.wait();
  if (status == 0 && !text.empty()) {
    checkup = parseJson(text);
  } else {
    checkup.error("probe-crashed", fmt::format("a process {} while {}", tools::describeEnd(status), doing),
                  "reinstall that library or driver; a job would end the same way");
  }
}

}  // namespace braid::doctor
