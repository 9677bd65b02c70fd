// The NICs, the instance and the limits.
#include <nlohmann/json.hpp>

#include "tests/fixtures/support/catch.h"
#include "tests/tools/doctor/test_host.h"

namespace braid::test {
namespace {

constexpr const char* kSeveralInterfaces = R"(
  unset NCCL_SOCKET_IFNAME
  for n in eth0 eth1 docker0 cut0; do ip link add name $n type veth peer name far-$n; done
  ip addr add 10.0.0.1/24 dev eth0; ip addr add 10.0.1.1/24 dev eth1
  ip addr add 172.17.0.1/16 dev docker0; ip addr add 10.0.2.1/24 dev cut0
  for n in eth0 eth1 docker0; do ip link set $n up; ip link set far-$n up; done
  for n in eth0 eth1 docker0 far-eth0; do until ip link show $n | grep -q 'state UP'; do sleep 0.02; done; done
  until ip addr show far-eth0 | grep -q fe80; do sleep 0.02; done)";

void becomeEbmgn7ex(TestHost& testHost, int erdma = 2) {
  testHost.sysfs.setAlibabaDmi();
  testHost.sysfs.setCpus(128);
  testHost.sysfs.addGpus(8, 0x20b2);
  testHost.sysfs.addErdma(erdma);
}

}  // namespace

TEST_CASE("The doctor shows which interfaces the plugin keeps, and why not the others", "[doctor]") {
  TestHost testHost;
  testHost.setUp = kSeveralInterfaces;
  const Diagnosis all = testHost.diagnose();
  CHECK(all.status == 0);
  CHECK(all.transport == "socket");
  CHECK(all.devices == std::vector<std::string>{"eth0+eth1"});
  CHECK(all.plugin.version.starts_with(BRAID_VERSION "+"));
  CHECK(all.about("plugin-differs").empty());
  CHECK(all.nic("eth0").kept);
  CHECK(all.nic("docker0").reason == "it is a dead end, and eth0 is a veth");
  CHECK(all.nic("lo").reason == "it is the loopback, and eth0 is a veth");
  CHECK(all.nic("cut0").reason == "it is down");
  CHECK(all.nic("far-eth0").reason == "it has only a link-local address");

  CHECK(testHost.diagnose({{"NCCL_BRAID_BOND", "0"}}).devices.size() == 2);
  CHECK(testHost.diagnose({{"NCCL_BRAID_IFNAME", "10.0.1.0/24"}}).nic("eth0").reason ==
        "it is left out by NCCL_BRAID_IFNAME=10.0.1.0/24");
  const Diagnosis none = testHost.diagnose({{"NCCL_BRAID_IFNAME", "cut0"}});
  CHECK(none.status == 1);
  CHECK(none.transport.empty());
  CHECK(none.count(doctor::Severity::kError) == 1);
  CHECK_MENTIONS(none.about("cannot-start"), "matches NCCL_BRAID_IFNAME=cut0");
}

TEST_CASE("The doctor notes a /dev/shm of Docker's default size", "[doctor]") {
  TestHost testHost;
  testHost.setUp = "mount -t tmpfs -o size=64m shm /dev/shm";
  CHECK_MENTIONS(testHost.diagnose().about("shm-small"), "--shm-size");
  testHost.setUp = "mount -t tmpfs -o size=1g shm /dev/shm";
  CHECK(testHost.diagnose().about("shm-small").empty());
}

TEST_CASE("On an EFA whose own plugin is installed, auto refuses to start and names that", "[doctor]") {
  TestHost testHost;
  testHost.useVerbs("none");
  testHost.home.write("verbs-none/bus/pci/drivers/efa/0000:10:1b.0", "");
  CHECK(testHost.diagnose().transport == "socket");
  std::filesystem::create_symlink(testSetting("BRAID_TEST_OTHER_PLUGIN"),
                                  testHost.at("lib/libnccl-net-ofi.so"));
  CHECK_MENTIONS(testHost.diagnose().about("cannot-start"), "EFA and its own plugin, libnccl-net-ofi.so");
  CHECK(testHost.diagnose({{"NCCL_BRAID_TRANSPORT", "socket"}}).transport == "socket");
}

TEST_CASE("The doctor shows each port and GID", "[doctor]") {
  TestHost testHost;
  testHost.useVerbs("roce", "3");
  const Diagnosis roce = testHost.diagnose({{"NCCL_IB_HCA", "^mlx5_2"}});
  CHECK(roce.transport == "ib");
  CHECK(roce.about("plugin-differs").empty());
  CHECK(roce.nic("mlx5_2").reason == "it is left out by NCCL_IB_HCA");
  CHECK(roce.nic("mlx5_1").kept);
  std::string reasons;
  for (const doctor::GidFacts& gid : roce.nic("mlx5_1").gids) {
    CHECK(gid.kept == (gid.index == 5));
    reasons += gid.reason + ";";
  }
  CHECK_MENTIONS(reasons, "it is link-local");
  CHECK_MENTIONS(reasons, "RoCE v2 is preferred");
  CHECK(roce.rails.back().fallback);

  const Diagnosis narrowed = testHost.diagnose({{"NCCL_IB_ADDR_RANGE", "10.9.0.0/16"}});
  CHECK(narrowed.transport == "socket");
  CHECK(narrowed.nic("mlx5_0").gids.at(0).reason == "it is left out by NCCL_IB_ADDR_RANGE");
  CHECK_MENTIONS(narrowed.about("degraded"), "no GID fits");

  const Diagnosis down =
      testHost.diagnose({{"STRICT_VERBS_FAULT", "port-down"}, {"NCCL_BRAID_TRANSPORT", "ib"}});
  CHECK(down.status == 1);
  CHECK(down.nic("mlx5_0").reason == "it is down");
  CHECK_MENTIONS(down.about("cannot-start"), "=> check its link");
}

TEST_CASE("The doctor knows what an eRDMA instance wants", "[doctor]") {
  TestHost testHost;
  becomeEbmgn7ex(testHost);
  testHost.useVerbs("erdma-compat", "2");
  testHost.environment.insert({{"STRICT_VERBS_MTU", "8500"}, {"STRICT_VERBS_GPU", "peermem"}});
  const Diagnosis plain = testHost.diagnose();
  CHECK(plain.instance.type == "ecs.ebmgn7ex.32xlarge");
  CHECK(plain.tuner.profile == "ecs.ebmgn7ex.32xlarge");
  CHECK(plain.transport == "erdma");
  CHECK_MENTIONS(plain.about("gdr-level"), "warning (unconfirmed)");
  for (const char* id : {"nccl-bad-on-erdma", "erdma-not-attached", "no-gpu-direct", "p2p-off", "degraded"})
    CHECK(plain.about(id).empty());
  CHECK(testHost.diagnose({{"NCCL_NET_GDR_LEVEL", "SYS"}}).about("gdr-level").empty());
  CHECK_MENTIONS(testHost.diagnose({{"STRICT_VERBS_MTU", "1500"}, {"NCCL_PROTO", "LL128"}}).about("degraded"),
                 "=> For full speed set the MTU");
  CHECK(testHost.diagnose({{"STRICT_VERBS_MTU", "1500"}, {"NCCL_TOPO_FILE", "given.xml"}})
            .about("no-gpu-direct")
            .empty());

  testHost.useNccl("2.28.09");
  testHost.setUp = "ulimit -l 64";
  const Diagnosis bad = testHost.diagnose({{"NCCL_P2P_DISABLE", "1"},
                                           {"NCCL_BRAID_PORT_RANGE", "30600-30610"},
                                           {"STRICT_VERBS_GPU", "none"},
                                           {"STRICT_VERBS_SYSFS", testHost.at("no-peermem")}});
  CHECK(bad.status == 1);
  CHECK_MENTIONS(bad.about("nccl-bad-on-erdma"), "warning (unconfirmed): NCCL 2.28.9");
  CHECK_MENTIONS(bad.about("p2p-off"), "error");
  CHECK_MENTIONS(bad.about("no-gpu-direct"), "nvidia_peermem");
  CHECK_MENTIONS(bad.about("memlock"), "limited to 64 KiB");
  CHECK_MENTIONS(bad.about("ports"), "11 of the 16 ports");
  CHECK_MENTIONS(bad.about("ports"), "overlaps 30608-30623");
}

TEST_CASE("The doctor finds eRDMA that the image cannot drive", "[doctor]") {
  TestHost testHost;
  becomeEbmgn7ex(testHost, 1);
  testHost.sysfs.write("class/infiniband/erdma_0/device/vendor", "0x1ded");
  testHost.sysfs.write("class/infiniband/erdma_0/device/device", "0x107f");
  testHost.home.write("lib/libibverbs.so.1", "cut short");
  const Diagnosis diagnosis = testHost.diagnose({{"NCCL_BRAID_TRANSPORT", "auto"}});
  CHECK(diagnosis.transport == "socket");
  CHECK(diagnosis.libraries.at(0).path.empty());
  CHECK(diagnosis.nic("erdma_0").reason == "the kernel has it, but libibverbs does not");
  CHECK_MENTIONS(diagnosis.about("degraded"), "=> Install the erdma provider");
  CHECK_MENTIONS(diagnosis.about("erdma-not-attached"), "takes 2 eRDMA interfaces and has 1");
}

TEST_CASE("The doctor checks descriptors and ports", "[doctor]") {
  TestHost testHost;
  testHost.useNccl("2.28.09");
  testHost.setUp = "ulimit -n 256; echo 40000 40099 > /proc/sys/net/ipv4/ip_local_port_range";
  const Diagnosis tight = testHost.diagnose();
  CHECK(tight.limits.descriptors == 256);
  CHECK_MENTIONS(tight.about("descriptors"), "ulimit -n");
  CHECK_MENTIONS(tight.about("ports"), "only 100 ports");
  CHECK(tight.about("memlock").empty());
  CHECK(tight.about("nccl-bad-on-erdma").empty());

  // A user namespace below the network's owner has no right to its low ports.
  testHost.setUp = "set -- unshare -U \"$@\"";
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_BRAID_PORT_RANGE", "80-90"}}).about("cannot-listen"), "error");
}

TEST_CASE("The doctor tries the metrics folder, and leaves nothing in it", "[doctor]") {
  TestHost testHost;
  const auto about = [&](const std::string& folder) {
    return testHost.diagnose({{"NCCL_BRAID_METRICS_DIR", testHost.at(folder)}}).about("metrics-folder");
  };
  std::filesystem::create_directory(testHost.at("metrics"));
  CHECK(about("metrics/not/yet").empty());
  CHECK(std::filesystem::is_empty(testHost.at("metrics")));
  CHECK_MENTIONS(about("libnccl.so.2/below"), "Not a directory");
  testHost.setUp = "mount -t tmpfs -o ro none " + testHost.at("metrics");
  CHECK_MENTIONS(about("metrics/not/yet"), "Read-only");
  testHost.setUp = "cd " + testHost.at("") + "; mount -t tmpfs -o size=4k none metrics; echo > metrics/all";
  CHECK_MENTIONS(about("metrics"), "No space");
}

TEST_CASE("The doctor's exit status and formats", "[doctor]") {
  const TestHost testHost;
  const CommandResult text = testHost.run({}, {{"NCCL_ODD", "a\033[2J\nb\xff"}});
  CHECK(text.status == 0);
  CHECK_MENTIONS(text.out, "it would use Braid's network and tuner");
  CHECK_MENTIONS(text.out, "[loopback-only]\n           Fix: ");
  CHECK_MENTIONS(text.out, "NCCL_ODD=a\\x1b[2J\\x0ab");

  const CommandResult strict = testHost.run({"--json", "--strict"}, {{"NCCL_ODD", "\xff"}});
  CHECK(strict.status == 1);
  const auto json = nlohmann::json::parse(strict.out);
  CHECK(json.at("version") == 1);
  CHECK(json.at("errors") == 0);
  CHECK(json.at("warnings") >= 1);
  CHECK(json.at("findings").at(0).at("severity") == "note");

  for (const std::vector<std::string>& wrong : std::vector<std::vector<std::string>>{{"--env", "--json"},
                                                                                     {"--connect", "7000"},
                                                                                     {"--timeout", "nan"},
                                                                                     {"--min-gbps", "1"},
                                                                                     {"--wait", "1"}}) {
    CHECK(testHost.run(wrong).status == 2);
  }
}

}  // namespace braid::test
