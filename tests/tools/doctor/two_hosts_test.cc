// Every rail between two hosts.
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/tools/doctor/test_host.h"

namespace braid::test {
namespace {

std::string addressesEndingIn(int host, int cables) {
  std::string script;
  for (int i = 0; i < cables; ++i) script += format("ip addr add 10.0.%d.%d/24 dev eth%d; ", i, host, i);
  return script + "true";
}

std::string statesOf(const Diagnosis& diagnosis) {
  std::string states;
  for (const doctor::LinkFacts& link : diagnosis.links)
    states += link.local + "-" + link.remote + " " + link.state + ";";
  return states;
}

// For EXPECT, which shows only its own text.
bool shows(const Diagnosis& diagnosis, const std::string& states) {
  if (statesOf(diagnosis) != states) throw std::runtime_error(doctor::formatText(diagnosis));
  return true;
}

Diagnosis listenAt(const std::string& address, const TestHost& testHost, const Environment& more = {}) {
  return testHost.diagnose(more, {"--listen", address + ":7000", "--wait", "60"});
}

Diagnosis connectTo(const std::string& address, const TestHost& testHost, const Environment& more = {},
                    const std::string& minGbps = "0.001") {
  return testHost.diagnose(more, {"--connect", address + ":7000", "--seconds", "0.3", "--min-gbps", minGbps});
}

// Both ends on this host's loopback.
std::pair<Diagnosis, Diagnosis> meetLocally(TestHost& testHost, const Environment& leader,
                                            const Environment& listener,
                                            const std::string& minGbps = "0.001") {
  becomeHost();
  testHost.ownNetwork = false;
  Environment theirs = listener;
  theirs.insert(testHost.environment.begin(), testHost.environment.end());
  RunningCommand other(testHost.command({"--json", "--listen", "127.0.0.1:7000"}), theirs);
  Diagnosis ours = connectTo("127.0.0.1", testHost, leader, minGbps);
  return {std::move(ours), Diagnosis(other.finish())};
}

}  // namespace

ISOLATED_TEST("The doctor tells a broken and a slow rail from a good one", "[doctor]") {
  TestHost testHost;
  testHost.ownNetwork = false;
  const std::string expected = "eth0-eth0 ok;eth1-eth1 broken;eth2-eth2 slow;";
  // Packets for eth1's peer go to nobody's MAC, while both links stay up.
  SecondHost other(3,
                   addressesEndingIn(1, 3) +
                       "; ip neigh add 10.0.1.2 lladdr 02:00:00:00:00:99 dev eth1; tc qdisc add dev eth2 "
                       "root tbf rate 60mbit burst 64k latency 100ms",
                   addressesEndingIn(2, 3), [&](const Channel&) {
                     const Diagnosis theirs = listenAt("10.0.0.2", testHost);
                     EXPECT(shows(theirs, expected) && theirs.status == 1);
                   });
  const Diagnosis ours = connectTo("10.0.0.2", testHost);
  EXPECT(shows(ours, expected) && ours.status == 1);
  EXPECT(mentions(ours.about("rail-broken"), "10.0.1.2"));
  EXPECT(ours.links[2].gbps > 0 && ours.links[2].gbps < 0.07);
  EXPECT(ours.about("hosts-differ").empty());
  other->join();
}

ISOLATED_TEST("The doctor holds a lone rail against the instance's rating, and compares MTUs", "[doctor]") {
  TestHost testHost;
  testHost.ownNetwork = false;
  testHost.environment["NCCL_BRAID_INSTANCE"] = "gn7i-c32g1.8xlarge";
  SecondHost other(
      1, addressesEndingIn(1, 1) + "; tc qdisc add dev eth0 root tbf rate 200mbit burst 64k latency 100ms",
      addressesEndingIn(2, 1) + "; ip link set eth0 mtu 1400", [&](const Channel&) {
        const Diagnosis theirs = listenAt("10.0.0.2", testHost);
        EXPECT(shows(theirs, "eth0-eth0 slow;") && theirs.status == 1);
        EXPECT(mentions(theirs.about("rail-slow"), "the instance is rated at 16"));
      });
  const Diagnosis ours = connectTo("10.0.0.2", testHost);
  EXPECT(shows(ours, "eth0-eth0 ok;"));
  EXPECT(mentions(ours.about("hosts-differ"), "1500 (eth0) here, 1400 (eth0) on"));
  other->join();
}

ISOLATED_TEST("A rail that is slow in one direction alone is slow, not broken", "[doctor]") {
  TestHost testHost;
  testHost.ownNetwork = false;
  // Short packets pass the limit, so that acknowledgements do not hold the other direction back.
  SecondHost other(1,
                   addressesEndingIn(1, 1) +
                       "; tc qdisc add dev eth0 root handle 1: htb default 1; "
                       "tc class add dev eth0 parent 1: classid 1:1 htb rate 50mbit quantum 1500; "
                       "tc class add dev eth0 parent 1: classid 1:2 htb rate 10gbit quantum 1500; "
                       "tc filter add dev eth0 parent 1: u32 match u16 0 0xff00 at 2 flowid 1:2",
                   addressesEndingIn(2, 1), [&](const Channel&) { listenAt("10.0.0.2", testHost); });
  EXPECT(shows(testHost.diagnose({}, {"--connect", "10.0.0.2:7000", "--seconds", "1", "--min-gbps", "1"}),
               "eth0-eth0 slow;"));
  other->join();
}

ISOLATED_TEST("The doctor is not fooled by data that takes another NIC", "[doctor]") {
  TestHost testHost;
  testHost.ownNetwork = false;
  const auto detour = [](int own, int peer) {
    return addressesEndingIn(own, 2) +
           format(
               "; ip route add 10.0.1.%d via 10.0.0.%d; ip neigh add 10.0.1.%d lladdr 02:00:00:00:00:99 dev "
               "eth1; "
               "for n in all eth0; do echo 0 > /proc/sys/net/ipv4/conf/$n/rp_filter; done",
               peer, peer, peer);
  };
  SecondHost other(2, detour(1, 2), detour(2, 1), [&](const Channel&) { listenAt("10.0.0.2", testHost); });
  const Diagnosis ours = connectTo("10.0.0.2", testHost);
  EXPECT(shows(ours, "eth0-eth0 ok;eth1-eth1 broken;"));
  EXPECT(mentions(ours.about("rail-broken"), "another interface than eth1"));
  other->join();
}

ISOLATED_TEST("The doctor checks RDMA ports and their fallback, and compares the hosts", "[doctor]") {
  TestHost testHost;
  testHost.useVerbs("erdma-compat");
  const auto [ours, theirs] = meetLocally(testHost, {{"NCCL_BRAID_TUNER", "off"}}, {}, "100000");
  EXPECT(shows(ours, "erdma_0-erdma_0 slow;lo-lo ok;"));
  EXPECT(shows(theirs, "erdma_0-erdma_0 ok;lo-lo ok;"));
  EXPECT(mentions(ours.about("rail-slow"), "--min-gbps"));
  EXPECT(mentions(theirs.about("hosts-differ"), "what steers the tuner"));
}

ISOLATED_TEST("The doctor does not let TCP stand in for broken RDMA", "[doctor]") {
  TestHost testHost;
  testHost.useVerbs("roce");
  testHost.environment["STRICT_VERBS_FAULT"] = "unroutable";
  EXPECT(shows(meetLocally(testHost, {}, {}).first, "mlx5_0-mlx5_0 broken;lo-lo ok;"));
}

ISOLATED_TEST("The doctor finds a wrong byte", "[doctor]") {
  TestHost testHost;
  std::filesystem::copy_file(testSetting("BRAID_TEST_FAULTY_PLUGIN"),
                             testHost.at("lib/libnccl-net-faulty.so"));
  testHost.environment["LD_LIBRARY_PATH"] += ":" + testSetting("BRAID_TEST_STRICT_VERBS");
  const Diagnosis ours =
      meetLocally(testHost, {}, {{"NCCL_NET_PLUGIN", "faulty"}, {"BRAID_TEST_FAULT", "flip-timed"}}).first;
  EXPECT(shows(ours, "lo-lo broken;"));
  EXPECT(mentions(ours.about("rail-broken"), "byte 0"));
}

TEST_CASE("The doctor reports on this host when the other never comes", "[doctor]") {
  const TestHost testHost;
  const Diagnosis alone = testHost.diagnose({}, {"--listen", "127.0.0.1:7000", "--wait", "0.05"});
  CHECK(alone.status == 1);
  CHECK(alone.transport == "socket");
  CHECK_MENTIONS(alone.about("peer-lost"), "=> run `braid doctor --connect`");
}

}  // namespace braid::test
