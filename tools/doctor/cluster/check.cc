#include "tools/doctor/cluster/check.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <set>
#include <system_error>

#include "tools/common/subprocess.h"
#include "tools/common/terminal.h"
#include "tools/doctor/cluster/hosts_compared.h"
#include "tools/doctor/cluster/links_judged.h"
#include "tools/doctor/cluster/meeting.h"
#include "tools/doctor/cluster/report.h"
#include "tools/doctor/cluster/rounds.h"

namespace braid::doctor {
namespace {

// Every trial brings a frame, if only an empty one, so silence means that rank 0 is lost.
bool obey(const ClusterCheck& check, const Checkup& checkup, bench::Channel& leader) {
  const double maxSilence = 3 * check.rails.seconds + 3 * check.rails.timeoutSeconds;
  for (leader.setDeadline(bench::after(check.waitSeconds + maxSilence));;
       leader.setDeadline(bench::after(maxSilence))) {
    bench::Frame frame = leader.receive();
    if (frame.type == bench::FrameType::kEnd) return frame.body == kPassed;
    const std::string body = leader.bodyOf(std::move(frame), bench::FrameType::kTrial);
    if (body.empty()) continue;
    const Order order = decodeOrder(body);
    runOnRail(order.trial, checkup, checkup.rails.at(order.rail), check.rails.timeoutSeconds, order.side,
              leader);
  }
}

void noteMissing(const ClusterCheck& check, const std::map<int, Guest>& guests, Cluster& cluster) {
  std::vector<std::string> missing;
  for (int rank = 0; rank < check.seat.size; ++rank) {
    if (!guests.contains(rank)) missing.push_back(fmt::format("rank {}", rank));
  }
  if (missing.empty()) return;
  cluster.findings.push_back(
      {{Severity::kError, "host-missing",
        fmt::format("{} did not join in {} s", listOfHosts(missing), check.waitSeconds),
        fmt::format("see the launcher's output for that node, check that it has braid and reaches port {} of "
                    "{}, or raise --wait",
                    check.port, guests.at(0).greeting.name)},
       missing});
}

// One process speaks for each host, so that a launcher which starts one for each GPU does no harm.
void seatHosts(std::map<int, Guest>& guests, Cluster& cluster, std::vector<Attendee>& attendees) {
  std::set<std::string> machines;
  std::map<std::string, int> namesakes;
  std::vector<Attendee> spares;
  for (auto& [rank, guest] : guests) {
    const Greeting& greeting = guest.greeting;
    const bool isNew = machines.insert(greeting.machine).second;
    (isNew ? attendees : spares).push_back({std::move(guest.channel)});
    if (!isNew) continue;
    ++namesakes[greeting.name];
    const Checkup unread{.host = greeting.name,
                         .plugin = {.version = greeting.release + " (another protocol)"}};
    cluster.hosts.push_back({rank, greeting.name, greeting.checkup.value_or(unread),
                             greeting.checkup ? "" : "its braid command is of another release"});
  }
  for (Member& host : cluster.hosts) {
    if (namesakes[host.name] > 1) host.name += fmt::format(" (rank {})", host.rank);
  }
  for (Attendee& spare : spares) attendees.push_back(std::move(spare));
}

}  // namespace

void leadCluster(const ClusterCheck& check, const Checkup& checkup,
                 const std::function<bool(const Cluster&)>& report) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  bench::Channel own(bench::Descriptor{ends[0]}, "rank 0");
  const tools::Subprocess ownPart(STDERR_FILENO, [&] {
    try {
      bench::Channel leader(bench::Descriptor{ends[1]}, "rank 0");
      obey(check, checkup, leader);
    } catch (const std::exception& error) {
      tools::printMessage(error.what());
    }
    return 0;
  });
  close(ends[1]);

  constexpr uint64_t kSpareDescriptors = 128;
  if (const uint64_t limit = tools::raiseOpenFileLimit(); limit < check.seat.size + kSpareDescriptors) {
    throw std::runtime_error(fmt::format("rank 0 may open {} descriptors, and needs {}; raise `ulimit -Hn`",
                                         limit, check.seat.size + kSpareDescriptors));
  }
  std::map<int, Guest> guests = gatherGuests(check);
  guests.emplace(0, Guest{greetingOf(check.seat, checkup), std::move(own)});

  Cluster cluster{check.seat.launcher, check.seat.size};
  std::vector<Attendee> attendees;
  noteMissing(check, guests, cluster);
  seatHosts(guests, cluster, attendees);
  compareHosts(cluster);
  runRounds(check.rails, attendees, cluster);
  explainLinks(cluster);
  gatherFindings(cluster);

  const bool passed = report(cluster);
  for (Attendee& attendee : attendees)
    attendee.tell(bench::FrameType::kEnd, passed ? kPassed : "failed", check.rails.timeoutSeconds);
}

bool followCluster(const ClusterCheck& check, const Checkup& checkup) {
  bench::Channel leader = joinLeader(check, greetingOf(check.seat, checkup));
  try {
    return obey(check, checkup, leader);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("on {}: {}; see the output of rank 0", checkup.host, error.what()));
  }
}

}  // namespace braid::doctor
