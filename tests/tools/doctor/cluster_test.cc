// braid doctor --cluster, on hosts in namespaces.
#include "tests/fixtures/support/isolated.h"
#include "tests/tools/doctor/made_up_cluster.h"

namespace braid::test {

ISOLATED_TEST("Under mpirun, 16 healthy hosts pass, and then three faulty ones are named", "[cluster]") {
  const MadeUpCluster cluster(16);
  const ClusterReport healthy(cluster.mpirun("--json --strict"));
  EXPECT(healthy.finds(""));
  EXPECT(healthy.json["launcher"] == "mpirun" && healthy.json["rounds"] == 4);
  EXPECT(healthy.json["links"].size() == 32);
  // Bytes that compress would seem to beat the link.
  for (const auto& link : healthy.json["links"]) EXPECT(link["gbps"] > 0 && link["gbps"] < 0.25);

  cluster.limit(6, 30);
  cluster.on(9, "ip link set eth0 mtu 1400");
  cluster.installOtherRelease(12);
  const ClusterReport faulty(cluster.mpirun("--json", false));
  EXPECT(faulty.finds(
      "hosts-differ h09;hosts-differ h12;host-slow h06;plugin-differs h12;plugin-other-copy h12;"));
  EXPECT(faulty.says("1400 (eth0) on h09; 1500 (eth0) on 15 others") &&
         faulty.says("the release of Braid: 9"));
}

ISOLATED_TEST("Under torchrun, a slow link is not taken for a slow host", "[cluster]") {
  const MadeUpCluster cluster(4);
  cluster.on(2,
             "tc qdisc del dev eth0 root; tc qdisc add dev eth0 root handle 1: htb default 1; "
             "tc class add dev eth0 parent 1: classid 1:1 htb rate 200mbit quantum 1500; "
             "tc class add dev eth0 parent 1: classid 1:2 htb rate 40mbit quantum 1500; "
             "tc filter add dev eth0 parent 1: u32 match ip dst 10.7.0.3 flowid 1:2");
  cluster.setVariable(4, "NCCL_BUFFSIZE=1");
  const auto results = cluster.onEach([&](int host) {
    return fmt::format(
        "{} -m torch.distributed.run --nnodes 4 --node-rank {} --master-addr h01 --nproc-per-node {} "
        "--no-python {}",
        testSetting("BRAID_TEST_TORCH_PYTHON"), host - 1, host == 3 ? 2 : 1, cluster.doctor(""));
  });
  const std::string& summary = results[0].out;
  for (const char* words : {"4 hosts, started by torchrun; 6 links in 3 rounds", "5 of 6 links ok",
                            "though both do well with others", "[link-slow]", "1 error,",
                            "differ in NCCL_BUFFSIZE: '1' on h04; unset on 3 others"}) {
    if (!mentions(summary, words)) throw std::runtime_error(summary + results[0].err);
  }
  EXPECT(mentions(summary, "eth0 of h02 to eth0 of h03") || mentions(summary, "eth0 of h03 to eth0 of h02"));
  for (size_t host = 0; host < results.size(); ++host)
    EXPECT(results[host].status != 0 && results[host].out.empty() == (host > 0));
}

ISOLATED_TEST("Hosts that are all far under their rating fail, unless the user sets the floor", "[cluster]") {
  MadeUpCluster cluster(3);
  cluster.testHost.environment["NCCL_BRAID_INSTANCE"] = "gn7i-c32g1.8xlarge";
  const auto check = [&](const std::string& options) {
    return ClusterReport(cluster.onEach([&](int host) { return cluster.asSlurmTask(host, options); })[0]);
  };
  const ClusterReport rated = check("--json");
  EXPECT(rated.finds("cluster-slow;") && rated.says("rated at 16") && rated.json["launcher"] == "srun");
  EXPECT(check("--json --min-gbps 0.01").finds(""));
}

// The stand-in for libibverbs reaches no other namespace.
ISOLATED_TEST("Each rail is judged alone, and hosts that share a name are told apart", "[cluster]") {
  MadeUpCluster cluster(2);
  cluster.testHost.useVerbs("roce");
  cluster.on(2, "hostname h01");
  const ClusterReport report(
      cluster.onEach([&](int host) { return cluster.asSlurmTask(host, "--json"); })[0]);
  EXPECT(report.says("from mlx5_0 of h01 (rank 0) to mlx5_0 of h01 (rank 1) fails"));
  const nlohmann::json& links = report.json["links"];
  EXPECT(links.size() == 2 && links[0]["state"] == "broken" && links[1]["state"] == "ok");
}

ISOLATED_TEST("A host that never joins, one that dies and one that freezes are named", "[cluster]") {
  const MadeUpCluster cluster(6);
  const auto results = cluster.onEach([&](int host) -> std::string {
    const std::string task = cluster.asSlurmTask(host, "--json --wait 3 --timeout 4");
    // Once its first trial has sent a megabyte.
    const std::string midway =
        " & for i in $(seq 600); do [ $(awk '/eth0/ {print $10}' /proc/net/dev) -gt 1000000 ] && break; "
        "sleep 0.05; done; ";
    if (host == 3) return "";
    if (host == 4) return task + midway + "kill -KILL $!";
    return host == 5 ? task + midway + "kill -STOP $!; sleep 8; kill -KILL $!" : task;
  });
  const ClusterReport report(results[0]);
  EXPECT(report.finds("host-missing rank 2;host-lost h04;host-lost h05;"));
  EXPECT(report.says("rank 2 did not join in 3 s") && report.says("raise --wait"));
  EXPECT(results.back().status == 1 && results.back().err.empty());
}

ISOLATED_TEST("A host that no data reaches is named, and one without a leader says so", "[cluster]") {
  const MadeUpCluster cluster(4);
  cluster.on(3,
             "nft \"add table ip t; add chain ip t c { type filter hook input priority 0; }; "
             "add rule ip t c tcp flags == syn reject with tcp reset\"");
  const ClusterReport report(
      cluster.onEach([&](int host) { return cluster.asSlurmTask(host, "--json --timeout 4"); })[0]);
  EXPECT(report.finds("host-broken h03;") && report.says("security group"));

  const CommandResult alone =
      cluster.onEach([&](int host) { return host == 2 ? cluster.asSlurmTask(host, "--wait 0.2") : ""; })[0];
  EXPECT(alone.status == 1 && mentions(alone.err, "rank 1 on h02 did not reach rank 0") &&
         mentions(alone.err, "--leader"));
}

}  // namespace braid::test
