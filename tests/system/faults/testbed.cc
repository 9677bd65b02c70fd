#include "tests/system/faults/testbed.h"

#include <sstream>

#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/namespaces.h"

namespace braid::test {
namespace {

using std::to_string;

std::string tableOf(int cable) { return "inet cable" + to_string(cable); }

}  // namespace

Testbed::Testbed(int mtu) {
  becomeHost();
  std::string ports;
  for (int cable = 0; cable <= kCables; ++cable)
    ports += "link add bridge" + to_string(cable) + " up type bridge\n";
  std::string hosts;
  for (const int host : {kNear, kFar}) {
    keepers_[host].emplace([](const Channel& parent) {
      alarm(0);
      becomeHost();
      parent.tell();
      parent.hear();
    });
    keepers_[host]->hear();
    std::ostringstream switchSide, hostSide;
    for (int cable = 0; cable <= kCables; ++cable) {
      const std::string name = cable == kCables ? "boot" : interface(host, cable);
      // With an index that its peer cannot have, a veth reports its carrier at once.
      switchSide << "link add port" << host << cable << " index 1" << host << cable << " master bridge"
                 << cable << " mtu " << mtu << " up type veth peer name " << name << " mtu " << mtu
                 << " netns " << keepers_[host]->pid() << "\n";
      hostSide << "address add 10.0." << cable << "." << host + 1 << "/24 dev " << name << "\nlink set "
               << name << " up\n";
    }
    ports += switchSide.str();
    hosts += "echo '" + hostSide.str() + "' | " + on(host, "ip -batch -; ");
  }
  shell("echo '" + ports + "' | ip -batch -; " + hosts +
        "until [ $(bridge link | grep -c forwarding) = 6 ]; do sleep 0.02; done");
  for (const int host : {kNear, kFar})
    shell("until [ $(" + on(host, "ip link") + " | grep -c 'state UP') = 3 ]; do sleep 0.02; done");
}

Testbed::Testbed(std::string labKind) : labKind_(std::move(labKind)) {}

void Testbed::enter(int host) const {
  for (const auto& [name, value] : variables(host)) setenv(name.c_str(), value.c_str(), 1);
  if (inLab()) return;
  const int space = open((process(host) + "/ns/net").c_str(), O_RDONLY | O_CLOEXEC);
  EXPECT(setns(space, CLONE_NEWNET) == 0);
  close(space);
}

std::string Testbed::launcher(int host) const {
  std::string command = "env";
  for (const auto& [name, value] : variables(host))
    command.append(" ").append(name).append("=").append(value);
  return on(host, command);
}

std::string Testbed::rail(int host, int cable) const {
  return (inLab() ? labKind_ + "_" : "") + interface(host, cable);
}

void Testbed::shape(int cable, int megabits, std::chrono::milliseconds queue) const {
  // The lab's kernel has no tbf.
  const std::string rate = " rate " + to_string(megabits) + "mbit";
  const std::string limiter = inLab() ? "netem limit 10000" + rate
                                      : "tbf burst 128k latency " + to_string(queue.count()) + "ms" + rate;
  for (const int host : {kNear, kFar}) {
    const std::string place = "dev " + interface(host, cable) + " root " + (megabits == 0 ? "" : limiter);
    shell(on(host, (megabits == 0 ? "tc qdisc delete " : "tc qdisc replace ") + place));
  }
}

void Testbed::setLink(int host, int cable, bool up) const {
  shell(on(host, "ip link set " + interface(host, cable) + (up ? " up" : " down")));
  // The kernel has dropped the route that keeps the lab's traffic off its loopback.
  if (up && inLab()) {
    shell("ip route replace 10.0." + to_string(cable) + "." + to_string(2 - host) + " dev " +
          interface(host, cable) + " table 100");
  }
}

void Testbed::reset(int cable) const {
  const std::string once = " numgen inc mod 2000000000 0";
  const std::string reject = "reject with tcp reset";
  // A hello is shorter.
  if (!inLab()) return filter(kFar, cable, "meta l4proto tcp meta length > 2000" + once, reject);

  // iWARP's stream has data both ways, so a reset may be outdated when it arrives. One stream is therefore
  // picked, and all its packets are refused.
  const std::string table = tableOf(cable);
  const std::string stream = "tcp sport . tcp dport";
  shell("nft 'add table " + table + "; add set " + table + " struck { typeof " + stream +
        "; flags dynamic; }'");
  filter(kFar, cable, "meta length > 1400" + once + " add @struck { " + stream + " }", "");
  filter(kFar, cable, stream + " @struck", reject);
}

// Soft-iWARP's connect, unlike eRDMA's, blocks its caller for as long as it gets no answer.
void Testbed::refuseCalls(int cable) const {
  filter(kFar, cable, "tcp flags == syn", inLab() ? "reject with tcp reset" : "drop");
}

void Testbed::blackHole(int cable) const {
  for (const int host : {kFar, kNear}) filter(host, cable, "", "drop");
}

void Testbed::setArp(int cable, bool answers) const {
  for (const int host : {kFar, kNear}) {
    const std::string link = interface(host, cable);
    shell(std::string("echo ") + (answers ? "0" : "8") + " >/proc/sys/net/ipv4/conf/" + link +
          "/arp_ignore; ip neighbour flush dev " + link);
  }
}

void Testbed::filter(int host, int cable, const std::string& match, const std::string& verdict) const {
  const std::string table = tableOf(cable);
  shell(on(host, "nft 'add table " + table + "; add chain " + table +
                     " faults { type filter hook input priority 0; }; add rule " + table +
                     " faults iifname " + interface(host, cable) + " " + match + " counter " + verdict +
                     "'"));
}

uint64_t Testbed::hits(int cable) const {
  const std::string list = "nft list table " + tableOf(cable) + "; ";
  const std::string commands =
      "PATH=$PATH:/usr/sbin:/sbin; " + on(kNear, list) + (inLab() ? "" : on(kFar, list));
  std::istringstream rules(runCommand({"sh", "-c", commands}).out);
  uint64_t sum = 0;
  for (std::string word; rules >> word;) {
    if (uint64_t packets = 0; word == "packets" && rules >> packets) sum += packets;
  }
  return sum;
}

void Testbed::repair(int cable) const {
  const std::string command = "nft 'add table " + tableOf(cable) + "; delete table " + tableOf(cable) + "'; ";
  shell(on(kNear, command) + (inLab() ? "" : on(kFar, command)));
}

uint64_t Testbed::bytesSent(int host, int cable) const {
  return bytesThrough(interface(host, cable), true, process(host));
}

void Testbed::awaitDataOn(int cable) const {
  const uint64_t before = bytesSent(kNear, cable);
  awaitIdly([&] { return bytesSent(kNear, cable) > before + (inLab() ? 256 << 10 : 1 << 20); });
}

std::string Testbed::interface(int host, int cable) const {
  return (!inLab() ? "eth" : host == kNear ? "a" : "b") + to_string(cable);
}

std::string Testbed::process(int host) const {
  return "/proc/" + (inLab() ? "self" : to_string(keepers_[host]->pid()));
}

std::string Testbed::on(int host, const std::string& command) const {
  return inLab() ? command : "nsenter --net=" + process(host) + "/ns/net " + command;
}

std::array<std::pair<std::string, std::string>, 2> Testbed::variables(int host) const {
  if (!inLab()) return {{{"NCCL_SOCKET_IFNAME", "boot"}, {"NCCL_BRAID_IFNAME", "eth"}}};
  return {{{"NCCL_SOCKET_IFNAME", "lo"}, {"NCCL_IB_HCA", rail(host, 0) + "," + rail(host, 1)}}};
}

void awaitIdly(const std::function<bool()>& condition, const char* file, int line) {
  await([&] { return condition() || (usleep(10'000), false); }, file, line);
}

}  // namespace braid::test
