#include "tools/doctor/cluster/meeting.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <deque>

#include "plugin/base/util/text.h"
#include "tools/bench/rendezvous.h"

namespace braid::doctor {
namespace {

constexpr double kSecondsForGreeting = 3;
constexpr int kPauseMilliseconds = 200;
constexpr size_t kMaxUnknownCallers = 64;

std::string objectionTo(const Greeting& greeting, const Seat& seat, const std::map<int, Guest>& guests) {
  if (greeting.job != seat.job || greeting.size != seat.size)
    return "it leads another job's check; give this one another --port";
  if (greeting.rank < 1 || greeting.rank >= seat.size || guests.contains(greeting.rank))
    return fmt::format("rank {} is taken; give each process a rank of its own", greeting.rank);
  return {};
}

void admit(bench::Channel caller, const Seat& seat, std::map<int, Guest>& guests) {
  try {
    caller.setDeadline(bench::after(kSecondsForGreeting));
    Greeting greeting = decodeGreeting(caller.receive(bench::FrameType::kHost));
    const std::string objection = objectionTo(greeting, seat, guests);
    caller.send(bench::FrameType::kHost, objection);
    const int rank = greeting.rank;
    if (objection.empty()) guests.emplace(rank, Guest{std::move(greeting), std::move(caller)});
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): one of ours calls again
  }
}

}  // namespace

Greeting greetingOf(const Seat& seat, const Checkup& checkup) {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  const std::string machine =
      fmt::format("{} {} {}", checkup.host, readSmallFile("/proc/sys/kernel/random/boot_id"), network.st_ino);
  Checkup told = checkup;
  // A node of Kubernetes has hundreds.
  std::erase_if(told.nics, [](const NicFacts& nic) { return !nic.kept; });
  return {seat.job, seat.rank, seat.size, checkup.host, machine, BRAID_VERSION, std::move(told)};
}

std::map<int, Guest> gatherGuests(const ClusterCheck& check) {
  const bench::Descriptor listener = bench::listenOn({"", std::to_string(check.port)});
  const size_t expected = check.seat.size - 1;
  std::map<int, Guest> guests;
  std::deque<bench::Descriptor> callers;
  for (const auto deadline = bench::after(check.waitSeconds); guests.size() < expected;) {
    std::vector<pollfd> sockets{{listener.get(), POLLIN}};
    for (const bench::Descriptor& caller : callers) sockets.push_back({caller.get(), POLLIN});
    if (!bench::pollUntil(sockets, deadline)) break;
    for (size_t i = 0; i < callers.size() && bench::Clock::now() < deadline; ++i) {
      if (sockets[i + 1].revents != 0) admit({std::move(callers[i]), "a caller"}, check.seat, guests);
    }
    std::erase_if(callers, [](const bench::Descriptor& caller) { return !caller; });
    if (bench::Descriptor caller{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      if (callers.size() + guests.size() >= expected + kMaxUnknownCallers) callers.pop_front();
      callers.push_back(std::move(caller));
    }
  }
  return guests;
}

bench::Channel joinLeader(const ClusterCheck& check, const Greeting& greeting) {
  std::vector<std::string> failures;
  for (const auto deadline = bench::after(check.waitSeconds);
       failures.empty() || bench::Clock::now() < deadline; poll(nullptr, 0, kPauseMilliseconds)) {
    failures.clear();
    for (const std::string& host : check.seat.leaders) {
      const bench::Endpoint endpoint{host, std::to_string(check.port)};
      std::string objection;
      try {
        bench::Channel leader(bench::dial(endpoint, kSecondsForGreeting), "rank 0 at " + nameOf(endpoint));
        leader.setDeadline(bench::after(check.rails.timeoutSeconds));
        leader.send(bench::FrameType::kHost, encode(greeting));
        objection = leader.receive(bench::FrameType::kHost);
        if (objection.empty()) return leader;
      } catch (const std::runtime_error& error) {
        failures.emplace_back(error.what());
        continue;
      }
      throw std::runtime_error(fmt::format("{} refuses: {}", nameOf(endpoint), objection));
    }
  }
  throw std::runtime_error(fmt::format(
      "rank {} on {} did not reach rank 0 in {} s ({}); see whether rank 0 started, open its port "
      "{}, name its host with --leader, or raise --wait",
      greeting.rank, greeting.name, check.waitSeconds, join(failures, "; "), check.port));
}

}  // namespace braid::doctor
