// The parts of the cluster check that need no network.
#include <bit>

#include "tests/fixtures/support/catch.h"
#include "tools/doctor/cluster/hosts_compared.h"
#include "tools/doctor/cluster/launcher.h"
#include "tools/doctor/cluster/links_judged.h"
#include "tools/doctor/cluster/messages.h"
#include "tools/doctor/cluster/report.h"
#include "tools/doctor/cluster/rounds.h"

namespace braid::doctor {
namespace {

using Names = std::vector<std::string>;

// Hosts n0, n1 and so on, with two rails each. `speedOf` gives a link's Gb/s.
Cluster measured(size_t hosts, const std::function<double(LinkEnd, LinkEnd)>& speedOf) {
  Cluster cluster;
  for (size_t host = 0; host < hosts; ++host) {
    cluster.hosts.push_back(
        {static_cast<int>(host),
         "n" + std::to_string(host),
         {.plugin = {.version = "1"}, .rails = {{"a", "ib", "RoCE"}, {"b", "ib", "RoCE"}}}});
  }
  for (const Round& round : planRounds(hosts)) {
    ++cluster.rounds;
    for (const auto& [one, other] : round) {
      for (const size_t rail : {0, 1})
        cluster.links.push_back({.ends = {{{one, rail}, {other, rail}}},
                                 .round = cluster.rounds,
                                 .gbps = speedOf({one, rail}, {other, rail})});
    }
  }
  return cluster;
}

std::string judged(Cluster cluster) {
  compareHosts(cluster);
  gradeLinks(0, cluster);
  explainLinks(cluster);
  std::string text;
  for (const ClusterFinding& finding : cluster.findings) text += finding.id + ": " + finding.message + "\n";
  return text;
}

TEST_CASE("The rounds grow as log N, and give every host several partners", "[cluster]") {
  for (const size_t hosts : {2, 3, 4, 5, 6, 7, 9, 16, 17, 100, 1023, 4096}) {
    CAPTURE(hosts);
    const std::vector<Round> rounds = planRounds(hosts);
    CHECK(rounds.size() <= std::max<size_t>(3, std::bit_width(hosts - 1)));
    std::vector<std::set<size_t>> partners(hosts);
    for (const Round& round : rounds) {
      std::set<size_t> busy;
      for (const auto& [one, other] : round) {
        busy.insert({one, other});
        partners.at(one).insert(other);
        partners.at(other).insert(one);
      }
      REQUIRE(busy.size() == 2 * round.size());
    }
    CHECK(std::ranges::min(partners, {}, &std::set<size_t>::size).size() == rounds.size() - hosts % 2);
  }
}

TEST_CASE("A slow rail is named wherever it is, and no partner of it", "[cluster]") {
  for (const size_t hosts : {3, 4, 5, 16, 17}) {
    for (size_t slow = 0; slow < hosts; ++slow) {
      const LinkEnd culprit{slow, 1};
      const std::string text = judged(measured(
          hosts, [&](LinkEnd one, LinkEnd other) { return one == culprit || other == culprit ? 20 : 90; }));
      CHECK_THAT(text, Mentions("host-slow: b of n" + std::to_string(slow) + " is slow"));
      CHECK(std::ranges::count(text, '\n') == 1);
    }
  }
}

TEST_CASE("Hosts and rails of other kinds are not slow for that", "[cluster]") {
  CHECK(judged(measured(8, [](LinkEnd one, LinkEnd) { return one.rail == 0 ? 10 : 100; })).empty());
  Cluster mixed =
      measured(8, [](LinkEnd one, LinkEnd other) { return one.host == 2 || other.host == 2 ? 20 : 90; });
  for (Member& host : mixed.hosts) {
    for (RailFacts& rail : host.checkup.rails) rail.rated = host.rank == 2 ? 25 : 100;
  }
  CHECK(judged(mixed).empty());
}

TEST_CASE("Load that slows a whole round blames no link, and a quarter of the hosts can still be slow",
          "[cluster]") {
  Cluster cluster = measured(16, [](LinkEnd, LinkEnd) { return 90; });
  for (Link& link : cluster.links) link.gbps = link.round == 2 ? 30 : 90;
  CHECK(judged(cluster).empty());
  const std::string text = judged(measured(16, [](LinkEnd one, LinkEnd other) {
    return std::min(one.host, other.host) < 4 && one.rail == 0 ? 20 : 90;
  }));
  for (const char* host : {"n0", "n1", "n2", "n3"})
    CHECK_THAT(text, Mentions(std::string("a of ") + host + " is slow"));
}

TEST_CASE("Profiles, tuner settings and NCCL are compared, and a tie names both sides", "[cluster]") {
  Cluster cluster = measured(4, [](LinkEnd, LinkEnd) { return 90; });
  for (Member& host : cluster.hosts) {
    const int rank = host.rank;
    host.checkup.nccl.version = rank < 2 ? "2.28.9" : "2.30.7";
    host.checkup.tuner = {"p", rank == 1 ? "off" : "model", "", rank == 1 ? "1" : "2",
                          rank == 3 ? "aa" : "bb"};
    host.checkup.variables = {{"NCCL_HOSTID", host.name}};
  }
  CHECK_THAT(judged(cluster), Mentions("NCCL: 2.28.9 on n0, n1; 2.30.7 on n2, n3") &&
                                  Mentions("tuner: off on n1; model on 3") &&
                                  Mentions("profile: p (figures aa) on n3") && !Mentions("NCCL_HOSTID"));
}

TEST_CASE("The summary of a thousand hosts stays short, and their names stay text", "[cluster]") {
  Cluster cluster = measured(
      1000, [](LinkEnd one, LinkEnd other) { return one.host % 9 == 0 || other.host % 9 == 0 ? 1 : 90; });
  cluster.hosts[0].name = "\x1b[2J\nforged";
  for (Member& host : cluster.hosts) host.checkup.warn("ports", "few ports", "widen");
  gradeLinks(0, cluster);
  explainLinks(cluster);
  gatherFindings(cluster);
  const std::string text = formatText(cluster);
  CHECK(std::ranges::count(text, '\n') < 50);
  CHECK_THAT(text, Mentions("\\x1b[2J\\x0aforged is slow") && Mentions("on every host, few ports") &&
                       Mentions("224 errors, 1 warning"));
}

TEST_CASE("A host of another protocol is still known by name and release", "[cluster]") {
  const Greeting greeting = decodeGreeting(
      R"({"protocol": 7, "job": "", "rank": 1, "size": 2, "name": "n1", "machine": "m", "release": "3.0", "checkup": 0})");
  CHECK((greeting.name == "n1" && greeting.release == "3.0" && !greeting.checkup));
  CHECK_THROWS_WITH(decodeGreeting("GET / HTTP/1.1"), Mentions("another --port"));
}

TEST_CASE("Each launcher's variables lead to rank 0", "[cluster]") {
  tools::Variables variables{{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "pod"}};
  CHECK(findSeat(variables, "").leaders == Names{"pod"});
  variables.insert({{"SLURM_PROCID", "3"},
                    {"SLURM_STEP_NUM_TASKS", "4"},
                    {"SLURM_STEP_NODELIST", "r[2,5]-gpu[007-009],x"}});
  CHECK(findSeat(variables, "").leaders == Names{"r2-gpu007", "pod"});
  CHECK(findSeat(variables, "").rank == 3);
  variables.insert({{"OMPI_COMM_WORLD_RANK", "5"},
                    {"OMPI_COMM_WORLD_SIZE", "8"},
                    {"OMPI_MCA_orte_hnp_uri", "9.0;tcp://10.0.0.1,10.1.0.1:46541;tcp6://[fd00::1]:46542"},
                    {"OMPI_MCA_orte_node_regex", "login[1:1],gpu[3:8-12]@0(6)"}});
  CHECK(findSeat(variables, "").leaders ==
        Names{"10.0.0.1", "10.1.0.1", "fd00::1", "gpu008", "r2-gpu007", "pod"});
  CHECK(findSeat(variables, "mine").leaders == Names{"mine"});
  variables["TORCHELASTIC_RUN_ID"] = "none";
  CHECK((findSeat(variables, "").leaders == Names{"pod"} && findSeat(variables, "").rank == 1));

  CHECK_THROWS_WITH(findSeat({}, ""), Mentions("srun, mpirun or torchrun"));
  CHECK_THROWS_WITH(findSeat({{"MPI_LOCALRANKID", "0"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "2"}}, ""),
                    Mentions("--leader HOST"));
  CHECK_THROWS_WITH(findSeat({{"RANK", "0"}, {"WORLD_SIZE", "1"}}, "x"), Mentions("two nodes or more"));
  CHECK_THROWS_WITH(findSeat({{"RANK", "2"}, {"WORLD_SIZE", "2"}}, "x"), Mentions("RANK is '2'"));
}

}  // namespace
}  // namespace braid::doctor
