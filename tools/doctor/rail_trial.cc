#include "tools/doctor/rail_trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include "plugin/base/util/text.h"
#include "tools/bench/host.h"
#include "tools/bench/messages.h"
#include "tools/bench/rank_process.h"
#include "tools/bench/statistics.h"
#include "tools/doctor/environment.h"

namespace braid::doctor {
namespace {

using bench::FrameType;

// Leaves the plugin no other rail to recover onto, until it goes out of scope.
class Confinement {
 public:
  Confinement(const RailFacts& rail, double timeoutSeconds) {
    set("NCCL_BRAID_TRANSPORT", rail.transport);
    set("NCCL_BRAID_BOND", "0");
    if (!rail.selector.empty())
      set(rail.transport == "socket" ? "NCCL_BRAID_IFNAME" : "NCCL_IB_HCA", rail.selector);
    // So that the plugin gives up first, and says why.
    set("NCCL_BRAID_PEER_TIMEOUT", std::to_string(std::clamp(static_cast<int>(timeoutSeconds / 4), 1, 3)));
    // Hosts that disagree on these would not connect, which is a finding of its own.
    set("NCCL_BRAID_TUNER", "off");
    set("NCCL_BRAID_DETERMINISTIC", "0");
    set("NCCL_BRAID_METRICS_DIR", "");
  }
  ~Confinement() {
    for (const auto& [name, value] : before_) value ? setenv(name, value->c_str(), 1) : unsetenv(name);
  }
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;

 private:
  void set(const char* name, const std::string& value) {
    before_.emplace_back(name, variable(name));
    setenv(name, value.c_str(), 1);
  }

  std::vector<std::pair<const char*, std::optional<std::string>>> before_;
};

// The bytes that an interface of this namespace has sent, if the kernel says.
std::optional<uint64_t> bytesSentBy(const std::string& interface) {
  constexpr int kColumn = 9;
  std::ifstream table("/proc/self/net/dev");
  for (std::string line; std::getline(table, line);) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos || trim(line.substr(0, colon)) != interface) continue;
    std::istringstream columns(line.substr(colon + 1));
    uint64_t value = 0;
    for (int column = 0; column < kColumn; ++column) columns >> value;
    return value;
  }
  return std::nullopt;
}

bool hasFailed(const bench::RankResult& result) { return result.carrier.transport.empty(); }

// The rank's last warning is the plugin's word on the cause, where the error is only NCCL's code.
std::string causeOf(const std::string& error, bench::RankProcess& process) {
  constexpr std::string_view kWarning = "WARN NET/Braid : ";
  const std::string output = process.postMortem();
  const size_t last = output.rfind(kWarning);
  const std::string words = error.starts_with("rank ") && error.find(": ") == 6 ? error.substr(8) : error;
  if (last == std::string::npos) return words + join(split(output, '\n'), "; ");
  return words + " (" + std::string(trim(output.substr(last + kWarning.size()))) + ")";
}

// Why a trial that ended well is still no proof of this rail; empty if it is.
std::string doubtAbout(const bench::RankResult& result, const RailFacts& rail) {
  if (result.carrier.device != rail.name && result.carrier.device != rail.name + "-host")
    return "the plugin took " + result.carrier.device;
  for (const std::string& warning : result.warnings) {
    for (const std::string& recovery :
         {"going on without " + rail.name, "lost " + rail.name, std::string("reconnected ")}) {
      if (const size_t at = warning.find(recovery); at != std::string::npos)
        return "it had to recover: " + warning.substr(at);
    }
  }
  return {};
}

class TrialRelay {
 public:
  TrialRelay(bench::Channel& peer, double trialSeconds, double timeoutSeconds)
      : peer_(peer), trialSeconds_(trialSeconds), timeoutSeconds_(timeoutSeconds) {}

  // Passes frames both ways until this host's rank has a result, or either has failed.
  bench::RankResult run(bench::RankProcess& process) {
    bench::Channel& own = process.channel();
    const auto deadline = bench::after(3 * trialSeconds_ + timeoutSeconds_);
    own.setDeadline(deadline);
    for (pollfd ends[] = {{own.fd(), POLLIN}, {peer_.fd(), POLLIN}}; bench::pollUntil(ends, deadline);) {
      const bool isOwn = ends[0].revents != 0;
      const std::optional<bench::Frame> forOwn = isOwn ? std::nullopt : hearPeer();
      if (theirs_ && hasFailed(*theirs_)) return failedResult("");
      bench::Frame frame{};
      try {
        if (forOwn) own.send(forOwn->type, forOwn->body);
        if (!isOwn) continue;
        frame = own.receive();
        if (frame.type == FrameType::kResult) return bench::decodeRankResult(frame.body);
      } catch (const std::runtime_error& error) {
        return failedResult(causeOf(error.what(), process));
      }
      peer_.setDeadline(bench::after(timeoutSeconds_));
      peer_.send(frame.type, frame.body);
    }
    return failedResult(causeOf(fmt::format("it did not finish in {} s", timeoutSeconds_), process));
  }

  bench::RankResult swapResults(const bench::RankResult& own) {
    peer_.setDeadline(bench::after(timeoutSeconds_));
    peer_.send(FrameType::kResult, bench::encode(own));
    while (!theirs_) hearPeer();
    return *theirs_;
  }

 private:
  // Gives a frame for this host's rank, and keeps a result.
  std::optional<bench::Frame> hearPeer() {
    peer_.setDeadline(bench::after(3 * trialSeconds_ + 2 * timeoutSeconds_));
    bench::Frame frame = peer_.receive();
    if (frame.type == FrameType::kForPeerRank) return frame;
    theirs_ = bench::decodeRankResult(peer_.bodyOf(std::move(frame), FrameType::kResult));
    return std::nullopt;
  }

  bench::Channel& peer_;
  double trialSeconds_;
  double timeoutSeconds_;
  std::optional<bench::RankResult> theirs_;
};

}  // namespace

TrialOutcome runOnRail(const bench::Trial& trial, const Checkup& host, const RailFacts& rail,
                       double timeoutSeconds, int rank, bench::Channel& peer) {
  const bench::HostSettings settings{
      .plugin = host.plugin.path,
      .devices = {rail.selector.empty() ? static_cast<int>(&rail - host.rails.data()) : 0},
      .timeoutSeconds = timeoutSeconds,
      .keepsInStep = true};
  const Confinement confinement(rail, timeoutSeconds);
  const auto before = rail.transport == "socket" ? bytesSentBy(rail.name) : std::nullopt;
  bench::RankProcess process(trial, settings, rank);
  TrialRelay relay(peer, trial.seconds, timeoutSeconds);
  bench::RankResult results[2];
  bench::RankResult& own = results[rank] = relay.run(process);
  // TCP's last resort is an unbound socket, which may leave by any NIC. Some drivers count late.
  if (before && !hasFailed(own) &&
      bytesSentBy(rail.name).value_or(0) - *before < own.measurement.messagesSent * trial.what.bytes / 2) {
    own = failedResult("the data arrived, but left by another interface than " + rail.name);
  }
  if (const std::string doubt = hasFailed(own) ? "" : doubtAbout(own, rail); !doubt.empty())
    own = failedResult(doubt);
  if (hasFailed(own) && !own.warnings[0].empty())
    own.warnings[0].insert(0, "on " + bench::describeThisHost().name + ", ");
  results[1 - rank] = relay.swapResults(own);
  return outcomeOf(trial.what, results[0], results[1]);
}

TrialOutcome outcomeOf(const bench::Case& what, const bench::RankResult& rank0,
                       const bench::RankResult& rank1) {
  for (const bench::RankResult* result : {&rank0, &rank1}) {
    if (hasFailed(*result) && !result->warnings.empty() && !result->warnings[0].empty())
      return {result->warnings[0]};
  }
  if (hasFailed(rank0) || hasFailed(rank1)) return {"it failed"};
  const double value = bench::sampleOf(what, rank0.measurement, rank1.measurement).value;
  if (!std::isfinite(value)) return {"nothing was measured"};
  return {.figure = what.kind == bench::Kind::kThroughput ? value * 8 : value};
}

}  // namespace braid::doctor
