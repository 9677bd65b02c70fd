#include "tools/bench/rank_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <sstream>
#include <system_error>

#include "tools/bench/messages.h"
#include "tools/bench/rank.h"

namespace braid::bench {
namespace {

constexpr off_t kMaxOutputBytes = 2048;

[[noreturn]] void failToStart() {
  throw std::system_error(errno, std::generic_category(), "cannot start a rank");
}

[[noreturn]] void playRank(const Trial& trial, const HostSettings& settings, int rank, Channel host) {
  try {
    host.send(FrameType::kResult, encode(runRank(trial, settings, rank, host)));
  } catch (const std::exception& error) {
    host.reportFailure(error.what());
  }
  // The parent takes an exit for a crash, and the other rank would report it as a second failure.
  while (true) pause();
}

std::string tailOf(const Descriptor& file) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  std::string text(std::clamp<off_t>(size, 0, kMaxOutputBytes), '\0');
  return pread(file.get(), text.data(), text.size(), size - std::ssize(text)) > 0 ? text : "";
}

}  // namespace

RankProcess::RankProcess(const Trial& trial, const HostSettings& settings, int rank)
    : output_(memfd_create("rank output", MFD_CLOEXEC)) {
  int ends[2];
  if (!output_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) failToStart();
  channel_ = Channel(Descriptor(ends[0]), fmt::format("rank {}", rank));
  Descriptor childEnd(ends[1]);

  fcntl(output_.get(), F_SETFL, O_APPEND);
  process_.emplace(output_.get(), [&]() -> int {
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    playRank(trial, settings, rank, Channel(std::move(childEnd), "braid bench"));
  });
}

std::string RankProcess::postMortem() {
  const int status = process_ ? process_->kill() : 0;
  std::string text;
  if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) {
    text = fmt::format("\n  {} crashed: {}", channel_.peer(), strsignal(WTERMSIG(status)));
  }
  std::istringstream output(tailOf(output_));
  for (std::string line; std::getline(output, line);) {
    if (!line.empty()) text += fmt::format("\n  {}: {}", channel_.peer(), line);
  }
  return text;
}

}  // namespace braid::bench
