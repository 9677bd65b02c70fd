#include "tools/bench/workloads.h"

#include <algorithm>
#include <ctime>

#include "tools/bench/statistics.h"
#include "tools/bench/verbs_counter.h"

namespace braid::bench {
namespace {

constexpr int kSweepsPerClockReading = 16;
constexpr uint64_t kMaxLead = 2 * kDepth;

// User and system time of all threads.
double processCpuSeconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

uint64_t messagesSent(Proxy& proxy) {
  uint64_t messages = 0;
  for (const Connection& connection : proxy.busy()) messages += connection.sender.messages();
  return messages;
}

template <class Work>
Measurement measure(Proxy& proxy, Work work) {
  proxy.beginPhase(Coverage::kSpots);
  const uint64_t messagesBefore = messagesSent(proxy);
  const VerbsWork verbsBefore = verbsWorkSoFar();
  const double cpuBefore = processCpuSeconds();
  const Clock::time_point start = Clock::now();
  work();
  return {.seconds = secondsSince(start),
          .cpuSeconds = processCpuSeconds() - cpuBefore,
          .messagesSent = messagesSent(proxy) - messagesBefore,
          .verbs = verbsWorkSoFar() - verbsBefore};
}

std::vector<double> ping(Proxy& proxy, double seconds) {
  const Clock::time_point end = after(seconds);
  std::vector<double> roundTrips;
  for (Clock::time_point sent = Clock::now(); roundTrips.empty() || sent < end;) {
    Connection& connection = proxy.busy()[roundTrips.size() % proxy.busy().size()];
    connection.sender.sendUpTo(connection.sender.goal() + 1);
    proxy.sweepUntil([&] { return connection.receiver.messages() == connection.sender.goal(); });
    const Clock::time_point answered = Clock::now();
    roundTrips.push_back(std::chrono::duration<double>(answered - sent).count());
    sent = answered;
  }
  return roundTrips;
}

void answerUntilMarked(Proxy& proxy) {
  const Connection& first = proxy.busy().front();
  proxy.sweepUntil([&] {
    for (auto& [sender, receiver] : proxy.busy()) sender.sendUpTo(receiver.messages());
    return first.receiver.marks() > first.sender.marks();
  });
}

void sendFor(Proxy& proxy, double seconds, bool keepInStep) {
  const Clock::time_point end = after(seconds);
  const uint64_t messagesBefore = messagesSent(proxy);
  for (Connection& connection : proxy.busy()) connection.sender.sendUpTo(kEndless);
  uint64_t sweeps = 0;
  proxy.sweepUntil([&] {
    if (keepInStep) {
      for (auto& [sender, receiver] : proxy.busy()) sender.sendUpTo(receiver.messages() + kMaxLead);
    }
    return ++sweeps % kSweepsPerClockReading == 0 && Clock::now() >= end &&
           messagesSent(proxy) > messagesBefore;
  });
}

// Each rank marks how far it got, and goes on to the further of the two points.
void drawLevel(Proxy& proxy) {
  for (auto& [sender, receiver] : proxy.busy()) {
    sender.sendUpTo(sender.messages());
    sender.mark(1);
  }
  proxy.sweepUntil([&] {
    for (auto& [sender, receiver] : proxy.busy()) {
      sender.sendUpTo(std::max(sender.goal(), receiver.messagesBeforeLastMark()));
    }
    return std::ranges::all_of(proxy.busy(), &Connection::isSettled);
  });
}

}  // namespace

void verifyEverySlot(Proxy& proxy) {
  proxy.beginPhase(Coverage::kEveryByte);
  for (auto& [sender, receiver] : proxy.busy()) sender.sendUpTo(sender.goal() + kDepth);
  proxy.settle();
}

Measurement pingPong(Proxy& proxy, int rank, double seconds) {
  std::vector<double> roundTrips;
  Measurement measurement = measure(proxy, [&] {
    if (rank == 0) {
      roundTrips = ping(proxy, seconds);
    } else {
      answerUntilMarked(proxy);
    }
    proxy.busy().front().sender.mark(1);
    proxy.settle();
  });
  if (rank == 0) measurement.medianRoundTripSeconds = median(std::move(roundTrips));
  return measurement;
}

Measurement streamBothWays(Proxy& proxy, double seconds, bool keepInStep) {
  return measure(proxy, [&] {
    sendFor(proxy, seconds, keepInStep);
    drawLevel(proxy);
  });
}

}  // namespace braid::bench
