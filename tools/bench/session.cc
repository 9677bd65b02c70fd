#include "tools/bench/session.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "tools/bench/messages.h"
#include "tools/bench/progress.h"
#include "tools/bench/rank_process.h"
#include "tools/common/terminal.h"

namespace braid::bench {
namespace {

using Results = std::array<RankResult, 2>;

// The warm-up, the timed part, and a direction that has to catch up in each.
constexpr double kTrialLengths = 3;

Clock::time_point deadlineFor(const Trial& trial, const HostSettings& settings) {
  return after(kTrialLengths * trial.seconds + settings.timeoutSeconds);
}

// Adds to a failure what the ranks on this host have to say.
template <class Work>
auto withPostMortem(std::initializer_list<RankProcess*> ranks, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    std::string text = error.what();
    for (RankProcess* rank : ranks) text += rank->postMortem();
    throw std::runtime_error(text);
  }
}

// Lets the other host know of a failure here.
template <class Work>
auto sharingFailure(Channel& otherHost, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    otherHost.reportFailure(error.what());
    throw;
  }
}

Results collect(Channel& rank0, Channel& rank1, Clock::time_point deadline) {
  Results results;
  for (std::array<bool, 2> reported{}; !reported[0] || !reported[1];) {
    auto [rank, frame] = relay(rank0, rank1, deadline);
    results[rank] =
        decodeRankResult((rank == 0 ? rank0 : rank1).bodyOf(std::move(frame), FrameType::kResult));
    reported[rank] = true;
  }
  return results;
}

// One arm may count nothing, as when Braid runs TCP beside stock's IB.
void requireVerbs(const Case& what, const std::vector<Series>& arms) {
  if (std::ranges::any_of(arms, [](const Series& arm) { return arm.back().doorbells > 0; })) return;
  throw std::runtime_error(fmt::format(
      "--count-verbs was given, but no arm used verbs in {}; run over an RDMA device, as with --stock ib",
      what.name()));
}

Report runPlan(const Plan& plan, std::vector<Host> hosts, const std::function<Results(const Trial&)>& run) {
  Report report{.plan = plan, .hosts = std::move(hosts)};
  report.carriers.resize(plan.arms.size());
  report.samples.assign(plan.cases.size(), std::vector<Series>(plan.arms.size()));
  Progress progress(plan.rounds * plan.cases.size() * plan.arms.size());

  const auto runTrial = [&](size_t caseIndex, size_t arm) {
    const Trial trial{plan.cases[caseIndex], plan.arms[arm], plan.seconds, plan.yield,
                      plan.countsVerbsOf(plan.cases[caseIndex])};
    progress.begin(trial);
    try {
      const auto [rank0, rank1] = run(trial);
      report.samples[caseIndex][arm].push_back(sampleOf(trial.what, rank0.measurement, rank1.measurement));
      report.carriers[arm] = {rank0.carrier, rank1.carrier};
      report.warnings.insert(rank0.warnings.begin(), rank0.warnings.end());
      report.warnings.insert(rank1.warnings.begin(), rank1.warnings.end());
    } catch (const std::exception& error) {
      throw std::runtime_error(
          fmt::format("{} over {}: {}", trial.what.name(), trial.arm.name(), error.what()));
    }
  };
  // A case's arms run back to back, and its rounds far apart, so that a busy spell spoils few pairs.
  for (int round = 0; round < plan.rounds; ++round) {
    for (size_t caseIndex = 0; caseIndex < plan.cases.size(); ++caseIndex) {
      for (size_t turn = 0; turn < plan.arms.size(); ++turn) runTrial(caseIndex, plan.armAt(round, turn));
      const Case& what = plan.cases[caseIndex];
      if (plan.countsVerbsOf(what)) requireVerbs(what, report.samples[caseIndex]);
    }
  }
  return report;
}

Results playBothRanks(const Trial& trial, const HostSettings& settings) {
  RankProcess rank0(trial, settings, 0);
  RankProcess rank1(trial, settings, 1);
  return withPostMortem({&rank0, &rank1}, [&] {
    return collect(rank0.channel(), rank1.channel(), deadlineFor(trial, settings));
  });
}

void playRank1(const Trial& trial, const HostSettings& settings, Channel& leader) {
  RankProcess rank1(trial, settings, 1);
  withPostMortem({&rank1}, [&] {
    auto [rank, frame] = relay(leader, rank1.channel(), deadlineFor(trial, settings));
    if (rank == 0) throw std::runtime_error(leader.peer() + " broke off the trial");
    leader.send(frame.type, frame.body);
  });
}

}  // namespace

Report runOnThisHost(const Plan& plan, const HostSettings& settings) {
  constexpr int kMaxRepeats = 10;
  return runPlan(plan, {describeThisHost()}, [&](const Trial& trial) {
    // Stock's sockets lose their place if a packet ends between a tiny message's length and its payload.
    for (int repeats = 0; trial.arm.network == Network::kStockSocket && repeats < kMaxRepeats; ++repeats) {
      try {
        return playBothRanks(trial, settings);
      } catch (const std::runtime_error& error) {
        if (!std::strstr(error.what(), "message truncated") &&
            !std::strstr(error.what(), "data was corrupted"))
          throw;
        tools::printMessage(fmt::format("braid: stock NCCL garbled its own stream in {}; repeating the trial",
                                        trial.what.name()));
      }
    }
    return playBothRanks(trial, settings);
  });
}

Report lead(const Plan& plan, const HostSettings& settings, Channel& listener) {
  return sharingFailure(listener, [&] {
    listener.setDeadline(after(settings.timeoutSeconds));
    const Host other = decodeHost(listener.receive(FrameType::kHost));
    Report report = runPlan(plan, {describeThisHost(), other}, [&](const Trial& trial) {
      listener.send(FrameType::kTrial, encode(trial));
      RankProcess rank0(trial, settings, 0);
      return withPostMortem({&rank0},
                            [&] { return collect(rank0.channel(), listener, deadlineFor(trial, settings)); });
    });
    listener.send(FrameType::kEnd);
    return report;
  });
}

void follow(const HostSettings& settings, Channel& leader) {
  sharingFailure(leader, [&] {
    Progress progress;
    leader.send(FrameType::kHost, encode(describeThisHost()));
    while (true) {
      leader.setDeadline(after(settings.timeoutSeconds));
      Frame frame = leader.receive();
      if (frame.type == FrameType::kEnd) return;
      const Trial trial = decodeTrial(leader.bodyOf(std::move(frame), FrameType::kTrial));
      progress.begin(trial);
      playRank1(trial, settings, leader);
    }
  });
}

}  // namespace braid::bench
