#include "tools/try/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "plugin/base/util/text.h"
#include "tools/common/own_process.h"
#include "tools/try/messages.h"

namespace braid::tools::rig {
namespace {

std::system_error failure(const std::string& what) { return {errno, std::generic_category(), what}; }

// Puts this process's end of each rank's socket in `ours`.
Subprocess startRanks(int ranks, const std::string& launcher, const std::vector<std::string>& environment,
                      const std::filesystem::path& log, std::vector<Descriptor>& ours) {
  const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644));
  if (!output) throw failure("cannot write " + log.string());
  std::vector<std::string> arguments = split(launcher, ' ');
  const bool launched = !arguments.empty();
  arguments.insert(arguments.end(),
                   {launched ? fmt::format("/proc/{}/exe", getpid()) : "braid", "try", kRankSocketsOption});
  std::vector<Descriptor> theirs;
  for (int i = 0; i < ranks; ++i) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
      throw failure("cannot make a socket");
    ours.emplace_back(pair[0]);
    theirs.emplace_back(pair[1]);
    arguments.push_back(std::to_string(pair[1]));
  }
  return Subprocess::run(output.get(),
                         {launched ? arguments.front() : "/proc/self/exe", arguments, environment}, [&] {
                           for (const Descriptor& socket : theirs) fcntl(socket.get(), F_SETFD, 0);
                           const rlimit noCoreFile{};
                           setrlimit(RLIMIT_CORE, &noCoreFile);
                           // Each allocation on the stand-in GPU holds a descriptor.
                           raiseOpenFileLimit();
                         });
}

}  // namespace

RankProcess::RankProcess(int ranks, const std::string& launcher, const std::vector<std::string>& environment,
                         const std::filesystem::path& log)
    : process_(startRanks(ranks, launcher, environment, log, sockets_)) {}

void RankProcess::dismiss() const {
  for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_WR);
}

}  // namespace braid::tools::rig
