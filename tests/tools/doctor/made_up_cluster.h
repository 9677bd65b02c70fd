// Hosts h01, h02 and so on, each with a name and a network of its own, and an eth0 on one switch.
#pragma once

#include <fmt/core.h>
#include <sys/mount.h>

#include <list>
#include <nlohmann/json.hpp>

#include "tests/fixtures/support/namespaces.h"
#include "tests/tools/doctor/test_host.h"

namespace braid::test {

struct ClusterReport {
  explicit ClusterReport(const CommandResult& result) : status(result.status) {
    if (!result.out.starts_with('{')) throw std::runtime_error(result.out + result.err);
    json = nlohmann::json::parse(result.out);
  }

  // Its errors and warnings, as "ID HOST HOST;". For EXPECT, which shows only its own text.
  bool finds(const std::string& expected) const {
    std::string found;
    for (const auto& finding : json.at("findings")) {
      if (finding.at("severity") == "note") continue;
      found += finding.at("id").get<std::string>();
      for (const auto& host : finding.at("hosts")) found += " " + host.get<std::string>();
      found += ";";
    }
    if (found != expected) throw std::runtime_error(json.at("findings").dump(1) + json.at("links").dump());
    return status == (expected.empty() ? 0 : 1);
  }
  bool says(const std::string& words) const { return mentions(json.at("findings").dump(), words); }

  nlohmann::json json;
  int status;
};

// The calling process becomes the switch. The links are rate-limited, so that their speed is not the CPU's.
class MadeUpCluster {
 public:
  using Words = std::vector<std::string>;

  explicit MadeUpCluster(int hosts) : hosts_(hosts) {
    becomeHost();
    EXPECT(unshare(CLONE_NEWNS) == 0);
    shell("mount --make-rprivate /; mkdir " + at("ns") + "; mount -t tmpfs none " + at("ns") +
          "; mount --bind " + testHost.sysfs.path().string() +
          " /sys; ip link add switch up type bridge; ip addr add 10.7.0.100/24 dev switch");
    std::string names = "127.0.0.1 localhost\n";
    for (int host = 1; host <= hosts; ++host) {
      // torchrun looks its callers up by the second form.
      names += fmt::format("10.7.0.{0} {1}\n::ffff:10.7.0.{0} {1}\n", host, nameOf(host));
      shell(
          fmt::format("touch {0}.net {0}.uts; unshare --net={0}.net --uts={0}.uts hostname {1}; "
                      "ip link add {1} up master switch type veth peer name eth0 netns {0}.net",
                      at("ns/" + nameOf(host)), nameOf(host)));
      testHost.home.write(nameOf(host) + ".env", "");
    }
    testHost.home.write("hosts", names);
    // As ssh does, it takes a host and the pieces of a shell's command.
    testHost.home.write("enter", fmt::format("#!/bin/sh\nh=$1; shift; . {0}/$h.env\nexec nsenter "
                                             "--net={1}/$h.net --uts={1}/$h.uts sh -c \"$*\"\n",
                                             testHost.home.path().string(), at("ns")));
    shell("chmod +x " + at("enter") + "; mount --bind " + at("hosts") + " /etc/hosts");
    for (int host = 1; host <= hosts; ++host) {
      on(host,
         fmt::format("ip link set lo up; ip addr add 10.7.0.{}/24 dev eth0; ip link set eth0 up", host));
      limit(host, 200);
    }
    for (int host = 1; host <= hosts; ++host)
      on(host,
         "timeout 10 sh -c \"until ip link show eth0 | grep -q LOWER_UP.*state.UP; do sleep 0.02; done\"");
  }
  ~MadeUpCluster() { umount2(at("ns").c_str(), MNT_DETACH); }

  static std::string nameOf(int host) { return fmt::format("h{:02}", host); }
  std::string at(const std::string& file) const { return testHost.at(file); }

  void on(int host, const std::string& script) const {
    shell(fmt::format("{} {} '{}'", at("enter"), nameOf(host), script));
  }
  void limit(int host, int megabits) const {
    on(host, fmt::format("tc qdisc replace dev eth0 root tbf rate {}mbit burst 128k latency 50ms", megabits));
  }
  void setVariable(int host, const std::string& assignment) const {
    testHost.home.write(nameOf(host) + ".env", "export " + assignment + "\n");
  }
  void installOtherRelease(int host) const {
    testHost.install("other");
    const std::string path = at("other/libnccl-net-braid.so");
    std::string library = tools::readWholeFile(path, SIZE_MAX);
    for (size_t place = 0; (place = library.find(BRAID_VERSION, place)) != std::string::npos;)
      library[place] = '9';
    tools::replaceFile(path, library);
    setVariable(host, "LD_LIBRARY_PATH=" + at("other"));
  }

  static std::string doctor(const std::string& options) {
    return testSetting("BRAID_TEST_COMMAND") + " doctor --cluster --seconds 0.3 " + options;
  }

  // From the first host, or else from the switch, which stands for a login node.
  CommandResult mpirun(const std::string& options, bool fromFirstHost = true) const {
    std::string list;
    for (int host = 1; host <= hosts_; ++host) list += (host > 1 ? "," : "") + nameOf(host);
    const std::string command =
        fmt::format("mpirun --allow-run-as-root --mca plm_rsh_agent {} --bind-to none -H {} {}", at("enter"),
                    list, doctor(options));
    return runCommand(fromFirstHost ? Words{at("enter"), "h01", command} : Words{"sh", "-c", command},
                      testHost.environment, kLimit);
  }

  // `commandOf` gives a host's command, or nothing if it has none. The results are in the hosts' order.
  std::vector<CommandResult> onEach(const std::function<std::string(int host)>& commandOf) const {
    std::list<RunningCommand> running;
    for (int host = 1; host <= hosts_; ++host) {
      if (const std::string command = commandOf(host); !command.empty())
        running.emplace_back(Words{at("enter"), nameOf(host), command}, testHost.environment);
    }
    std::vector<CommandResult> results;
    for (RunningCommand& command : running) results.push_back(command.finish(kLimit));
    return results;
  }

  // With the variables that srun would set.
  std::string asSlurmTask(int host, const std::string& options) const {
    return fmt::format("SLURM_PROCID={} SLURM_STEP_NUM_TASKS={} SLURM_STEP_NODELIST='h[01-{:02}]' {}",
                       host - 1, hosts_, hosts_, doctor(options));
  }

  TestHost testHost;

 private:
  static constexpr std::chrono::seconds kLimit{200};

  int hosts_;
};

}  // namespace braid::test
