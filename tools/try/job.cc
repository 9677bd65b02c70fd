#include "tools/try/job.h"

#include <fmt/core.h>
#include <poll.h>

#include "tools/common/subprocess.h"
#include "tools/common/terminal.h"
#include "tools/try/environment.h"
#include "tools/try/rank_log.h"

namespace braid::tools::rig {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The first rank to fail is often not the cause, so the others get this long to speak.
constexpr auto kGrace = 300ms;
constexpr size_t kMaxQuotedLines = 4;

}  // namespace

Job::Job(const Rig& rig, Network network) : rig_(rig), network_(network) {
  const Options& options = rig.options;
  if (options.link.isSlow()) slowNetwork_.emplace(options.link);
  for (int index = 0; network == Network::kBraid && index < options.reducers; ++index)
    reducers_.add(environmentOf(options.nodes + index));
  Setup setup{.tensors = static_cast<int>(options.tensors.size()),
              .layout = rig.layout,
              .ranks = options.ranks(),
              .bufferBytes = options.bufferBytes(),
              .registerBuffers = options.registerBuffers,
              .playsKernels = !options.connectOnly,
              .rehearsal = options.rehearsal};
  rig.nccl.path().string().copy(setup.ncclPath, sizeof setup.ncclPath - 1);
  rig.workspace.leftoverList().string().copy(setup.leftoverList, sizeof setup.leftoverList - 1);
  rig.workspace.tensorStem().string().copy(setup.tensorStem, sizeof setup.tensorStem - 1);

  for (int rank = 0; rank < options.ranks(); ++rank) {
    setup.rank = rank;
    setup.machine = {rank / options.gpus, options.gpus, options.computeCapability};
    if (rank % options.ranksPerProcess() == 0) {
      const int node = setup.machine.node;
      processes_.emplace_back(options.ranksPerProcess(),
                              options.launchers.empty() ? "" : options.launchers[node], environmentOf(node),
                              rig.workspace.logFile(network, rank));
    }
    sendMessage(socketOf(rank), setup);
  }
}

std::vector<Reply> Job::tell(const Order& order, const std::string& activity) {
  std::set<int> waiting;
  for (int rank = 0; rank < rig_.options.ranks(); ++rank) {
    sendMessage(socketOf(rank), order);  // A dead rank shows below.
    waiting.insert(rank);
  }

  std::vector<Reply> replies(waiting.size());
  Faults faults;
  for (Deadline deadline = nextDeadline(); !waiting.empty() && Clock::now() < deadline;) {
    for (const int rank : awaitReadable(waiting, deadline)) {
      waiting.erase(rank);
      if (!receiveMessage(socketOf(rank), replies[rank])) {
        faults[rank] = describeLoss(rank);
      } else if (replies[rank].error[0] != '\0') {
        faults[rank] = replies[rank].error;
      }
    }
    if (!faults.empty()) deadline = std::min(deadline, Clock::now() + kGrace);
  }
  if (faults.empty()) {
    for (const int rank : waiting) {
      faults[rank] = fmt::format("timed out after {} s (see --timeout)", rig_.options.timeoutSeconds);
    }
  }
  if (!faults.empty()) fail(activity, faults);
  return replies;
}

PluginLog Job::finish() {
  for (const RankProcess& process : processes_) process.dismiss();
  const Deadline deadline = nextDeadline();
  Faults faults;
  for (int rank = 0; rank < rig_.options.ranks(); rank += rig_.options.ranksPerProcess()) {
    const std::optional<int> status = awaitEnd(rank, deadline);
    if (status != 0) faults[rank] = status ? describeEnd(*status) : "did not exit";
  }
  if (!faults.empty()) fail("the exit", faults);

  PluginLog plugin = readEvidence(faults);
  if (!faults.empty()) fail("the check of the logs", faults);
  return plugin;
}

std::vector<std::string> Job::environmentOf(int node) const {
  auto environment = rankEnvironment(rig_.options, rig_.workspace, rig_.nccl.version(), network_, node);
  if (slowNetwork_) environment.push_back(fmt::format("{}={}", kNodeVariable, slowNetwork_->ticketFor(node)));
  if (node < rig_.options.nodes) reducers_.announceIn(environment);
  return environment;
}

Job::Deadline Job::nextDeadline() const {
  return Clock::now() + std::chrono::seconds(rig_.options.timeoutSeconds);
}

std::vector<int> Job::awaitReadable(const std::set<int>& ranks, Deadline deadline) {
  std::vector<pollfd> watched{{rig_.interruption.fd(), POLLIN}};
  for (const int rank : ranks) watched.push_back({socketOf(rank), POLLIN});
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  poll(watched.data(), watched.size(), static_cast<int>(std::max(left, 0ms).count()));
  if (watched.front().revents != 0) throw std::runtime_error("interrupted");

  std::vector<int> readable;
  auto entry = watched.begin();
  for (const int rank : ranks) {
    if ((++entry)->revents != 0) readable.push_back(rank);
  }
  return readable;
}

std::optional<int> Job::awaitEnd(int rank, Deadline deadline) {
  while (!processOf(rank).status() && Clock::now() < deadline) awaitReadable({}, Clock::now() + 2ms);
  return processOf(rank).status();
}

std::string Job::describeLoss(int rank) {
  const std::optional<int> status = awaitEnd(rank, nextDeadline());
  return status ? describeEnd(*status) : "stopped answering";
}

PluginLog Job::readEvidence(Faults& faults) const {
  const Options& options = rig_.options;
  PluginLog plugin;
  std::set<std::string> warnings;  // They matter in a run that passes too.
  for (int rank = 0; rank < options.ranks(); rank += options.ranksPerProcess()) {
    const RankLog log = RankLog::read(rig_.workspace.logFile(network_, rank));
    if (std::ssize(log.networks) < options.ranksPerProcess())
      faults[rank] = "never said which network it used";
    for (const std::string& used : log.networks) {
      if (used == ncclName(network_)) continue;
      faults[rank] = fmt::format("used the network {} instead{}", used,
                                 options.asIs ? "; `braid doctor --env` prints what a job needs" : "");
    }
    plugin.read(log.text);
    for (const std::string& problem : log.problems) {
      if (problem.find("WARN NET/Braid") != std::string::npos && warnings.insert(problem).second) {
        printMessage(fmt::format("rank {}: {}", rank, problem));
      }
    }
  }
  for (const std::string& nic : options.nics) {
    // NCCL knows a port whose GPU-direct is withheld by a longer name.
    const std::string port = nic.ends_with("-host") ? nic.substr(0, nic.rfind('-')) : nic;
    if (!plugin.nics.empty() && (" " + plugin.nics).find(" " + port + " (") == std::string::npos) {
      faults.try_emplace(0, fmt::format("has no NIC '{}' for --nics; it has {}", nic, plugin.nics));
    }
  }
  const bool carried = options.connectOnly ? !plugin.sent.empty() : plugin.sentBytes() > 0;
  if (network_ == Network::kBraid && options.nodes > 1 && !carried) {
    for (int rank = 0; rank < options.ranks(); ++rank) {
      faults.try_emplace(rank, "no `NET/Braid : sent` line shows that Braid carried data; see --plugin");
    }
  }
  if (network_ == Network::kBraid && options.reducers > 0 && !plugin.collNet.contains("through reducers"))
    faults.try_emplace(0, "no `NET/Braid : CollNet did` line shows that it joined the reducers");
  return plugin;
}

std::string Job::quoteLogs() const {
  std::string text;
  const int step = rig_.options.ranksPerProcess();
  for (int rank = 0; rank < rig_.options.ranks(); rank += step) {
    const RankLog log = RankLog::read(rig_.workspace.logFile(network_, rank));
    const std::string source =
        step == 1 ? fmt::format("rank {}", rank) : fmt::format("ranks {}-{}", rank, rank + step - 1);
    for (size_t i = 0; i < log.problems.size(); ++i) {
      // The first lines tend to hold the cause, and the last a dying process's words.
      if (i >= kMaxQuotedLines && i + 1 < log.problems.size()) continue;
      text += fmt::format("\n  log of {}: {}", source, log.problems[i]);
    }
  }
  return text;
}

void Job::fail(const std::string& activity, const Faults& faults) const {
  std::string text = fmt::format("the run over {} failed in {}", displayName(network_), activity);
  for (const auto& [rank, fault] : faults) text += fmt::format("\n  rank {}: {}", rank, fault);
  const std::string& logs = rig_.options.logs;
  throw std::runtime_error(fmt::format("{}{}\n  {}", text, quoteLogs(),
                                       logs.empty() ? "To keep NCCL's whole logs, add --logs DIR."
                                                    : fmt::format("NCCL's whole logs are in {}.", logs)));
}

}  // namespace braid::tools::rig
