// Short real runs of `braid bench`. Nothing here depends on speed.
#include "tests/fixtures/support/command.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tools/bench/rendezvous.h"
#include "tuner/profile.h"

namespace braid::test {
namespace {

using nlohmann::json;

constexpr const char* kBrief = "--rounds 1 --seconds 0.005 --yield ";
constexpr const char* kEndless = "--no-stock --yield --case latency-8 --seconds 100 ";

std::vector<std::string> benchWith(const std::string& options) {
  std::vector<std::string> words{testSetting("BRAID_TEST_COMMAND"), "bench"};
  std::istringstream text(options);
  for (std::string word; text >> word;) words.push_back(word);
  return words;
}

CommandResult runWithFault(const std::string& fault, const std::string& options = "") {
  auto words = benchWith(kBrief + options + " --no-stock --case throughput-4K --plugin");
  words.push_back(testSetting("BRAID_TEST_FAULTY_PLUGIN"));
  return runCommand(words, {{"BRAID_TEST_FAULT", fault},
                            {"NCCL_BRAID_TRANSPORT", "socket"},
                            {"LD_LIBRARY_PATH", testSetting("BRAID_TEST_STRICT_VERBS")}});
}

void requireSuccess(const CommandResult& result) {
  INFO(result.err);
  REQUIRE(result.status == 0);
  std::istringstream lines(result.err);
  for (std::string line; std::getline(lines, line);) CHECK_THAT(line, Mentions("stock NCCL garbled"));
}

json reportOf(const CommandResult& result) {
  requireSuccess(result);
  return json::parse(result.out);
}

void checkFailure(const CommandResult& result, int status, const std::string& cause) {
  CHECK(result.status == status);
  CHECK(result.out.empty());
  CHECK_THAT(result.err, Mentions(cause));
}

template <class Condition>
bool eventually(Condition condition) {
  for (int attempt = 0; attempt < 2000 && !condition(); ++attempt) usleep(5000);
  return condition();
}

std::vector<pid_t> ranksOf(const RunningCommand& command, size_t count) {
  const std::string id = std::to_string(command.pid());
  std::vector<pid_t> ranks;
  REQUIRE(eventually([&] {
    std::ifstream children("/proc/" + id + "/task/" + id + "/children");
    ranks.assign(std::istream_iterator<pid_t>(children), {});
    return ranks.size() == count;
  }));
  return ranks;
}

bool hasEnded(pid_t process) {
  std::string id, name, state;
  std::ifstream("/proc/" + std::to_string(process) + "/stat") >> id >> name >> state;
  return state.empty() || state == "Z";
}

struct Listener {
  explicit Listener(const std::string& options) : command(benchWith(options)) {
    REQUIRE(eventually([&] { return command.errSoFar().ends_with('\n'); }));
    const std::string line = command.errSoFar();
    REQUIRE_THAT(line, Mentions("Listening on "));
    std::istringstream(line.substr(line.rfind(' '))) >> address;
  }

  // A plain TCP client. Tests that use it listen on 127.0.0.1.
  bench::Channel call() const {
    bench::Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in to{
        AF_INET, htons(std::stoi(bench::parseEndpoint(address).port)), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(connect(client.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0);
    bench::Channel channel(std::move(client), "the listener");
    channel.setDeadline(bench::after(10));
    return channel;
  }

  RunningCommand command;
  std::string address;
};

TEST_CASE("The table has every standard case and says what carried the data") {
  const CommandResult result = runCommand(benchWith(kBrief));
  requireSuccess(result);
  CHECK_THAT(result.out,
             Mentions("Arm braid: Braid " BRAID_VERSION "+") && Mentions(", transport socket, device lo"));
  CHECK_THAT(result.out, Mentions("Arm stock: NCCL 2.") && Mentions("Arm stock-threads: NCCL 2."));
  const std::string names = runCommand(benchWith("--list")).out;
  CHECK(std::ranges::count(names, '\n') == 10);
  std::istringstream lines(names);
  for (std::string name; lines >> name;) CHECK_THAT(result.out, Mentions("\n" + name + " "));
}

TEST_CASE("JSON holds every sample, from which the ratio follows") {
  const json report = reportOf(
      runCommand(benchWith("--json --yield --seconds 0.005 --rounds 3 --case throughput-1001-x3-idle2"),
                 {{"NCCL_SOCKET_NTHREADS", "1"}, {"NCCL_NSOCKS_PERTHREAD", "3"}}));
  CHECK(report.at("format_version") == 1);
  CHECK(report.at("nccl_version").is_string());
  CHECK(report.at("/hosts/0/root"_json_pointer) == (geteuid() == 0));
  CHECK(report.at("/hosts/0/congestion_control"_json_pointer).is_string());
  CHECK(report.at("/arms/braid/ranks/1/transport"_json_pointer) == "socket");
  CHECK(report.at("/arms/stock-threads/sockets_per_thread"_json_pointer) == 3);

  const json& measured = report.at("cases").at(0);
  CHECK(measured.at("name") == "throughput-1001B-x3-idle2");
  const json& braid = measured.at("arms").at("braid").at("samples");
  const json& stock = measured.at("arms").at(measured.at("better_stock").get<std::string>()).at("samples");
  REQUIRE(braid.size() == 3);
  std::vector<double> ratios;
  for (size_t round = 0; round < braid.size(); ++round) {
    CHECK(braid.at(round).at("cpu_ns_per_byte") > 0);
    ratios.push_back(braid.at(round).at("value").get<double>() / stock.at(round).at("value").get<double>());
  }
  std::ranges::sort(ratios);
  CHECK(measured.at("ratio") == json{{"min", ratios[0]}, {"median", ratios[1]}, {"max", ratios[2]}});
}

TEST_CASE("--no-stock needs no NCCL") {
  const Environment noNccl{{"BRAID_NCCL", "/nonexistent"}};
  const std::string options = "--json --rounds 1 --seconds 0.005 --case latency-1-x3 --device 0,0";
  checkFailure(runCommand(benchWith(options), noNccl), 1, "--no-stock");
  const json report = reportOf(runCommand(benchWith(options + " --no-stock"), noNccl));
  CHECK(report.at("nccl_version").is_null());
  CHECK(report.at("/cases/0/arms/braid/median/value"_json_pointer) > 0);
  CHECK_FALSE(report.at("cases").at(0).contains("ratio"));
}

TEST_CASE("A null request is asked for again") {
  CHECK(reportOf(runWithFault("retry", "--json --case latency-8-idle2,setup-x3")).at("cases").size() == 3);
}

TEST_CASE("--count-verbs reports the timed part's work per message") {
  const json report = reportOf(runWithFault("verbs", "--count-verbs --json --case setup-x2,latency-8"));
  const json expected{{"send_requests", 2}, {"receive_requests", 0}, {"doorbells", 2}, {"completions", 1}};
  CHECK_FALSE(report.at("/cases/0/arms/braid/median"_json_pointer).contains("verbs_per_message"));
  CHECK(report.at("/cases/1/arms/braid/median/verbs_per_message"_json_pointer) == expected);
  CHECK(report.at("/cases/2/arms/braid/samples/0/verbs_per_message"_json_pointer) == expected);
  CHECK_THAT(runWithFault("verbs", "--count-verbs").out,
             Mentions("throughput-4KiB    braid     2.000        0.000      2.000        1.000\n"));
}

TEST_CASE("Two equal NICs stay two devices when each rank names one") {
  const json report =
      reportOf(runCommand(benchWith(std::string(kBrief) + "--json --no-stock --device 0,1 --case latency-8"),
                          {{"NCCL_BRAID_TRANSPORT", "ib"},
                           {"STRICT_VERBS_DEVICE", "ib"},
                           {"STRICT_VERBS_COUNT", "2"},
                           {"LD_LIBRARY_PATH", testSetting("BRAID_TEST_STRICT_VERBS")}}));
  CHECK(report.at("/arms/braid/ranks/1/transport"_json_pointer) == "ib");
  CHECK(report.at("/arms/braid/ranks/0/device"_json_pointer) !=
        report.at("/arms/braid/ranks/1/device"_json_pointer));
}

TEST_CASE("--count-verbs fails a run without verbs") {
  checkFailure(runWithFault("none", "--count-verbs"), 1, "no arm used verbs in throughput-4KiB");
}

TEST_CASE("A faulty plugin fails the run with the cause") {
  const auto [fault, cause] = GENERATE(table<std::string, std::string>({
      {"flip-inside", "byte 1234 of 4096 in message 0"},
      {"flip-timed", "byte 0 of 4096 in message 8"},
      {"short", "4095 bytes instead of 4096"},
      {"error", "WARN NET/Braid : the cable is cut"},
      {"crash", "crashed"},
      {"stall", "did not finish in time"},
      {"silent", "does not show that Braid"},
      {"foreign", "is the plugin 'Other'"},
  }));
  checkFailure(runWithFault(fault, fault == "stall" ? "--timeout 0.3" : ""), 1, cause);
}

TEST_CASE("Bad input is refused with the cause") {
  const auto [options, status, cause] = GENERATE(table<std::string, int, std::string>({
      {"--case latency-1G", 2, "256 MiB"},
      {"--rounds 0", 2, "--rounds"},
      {"--seconds nan", 2, "--seconds"},
      {"--count-verbs --case setup", 2, "setup is not counted"},
      {"--stock carrier-pigeon", 2, "--stock"},
      {"--device 0,0,0", 2, "one device for each rank"},
      {"--connect 7000", 2, "HOST:PORT"},
      {"--listen 127.0.0.1:70000", 2, "65535"},
      {"--listen 127.0.0.1:0 --rounds 2", 2, "--connect decides"},
      {"--listen 127.0.0.1:0 --wait 0.05", 1, "nobody connected"},
      {"--device 0,9", 1, "rank 1: Braid has no device 9"},
      {"--plugin /nonexistent", 1, "--plugin"},
      {"--plugin /proc/self/status", 1, "cannot be loaded"},
  }));
  checkFailure(runCommand(benchWith(options)), status, cause);
}

TEST_CASE("An interrupt leaves no rank behind") {
  std::signal(SIGINT, SIG_DFL);  // A shell's background jobs inherit it ignored.
  RunningCommand command(benchWith(kEndless));
  const std::vector<pid_t> ranks = ranksOf(command, 2);
  kill(command.pid(), SIGINT);
  CHECK(command.finish().status == 128 + SIGINT);
  CHECK(eventually([&] { return std::ranges::all_of(ranks, hasEnded); }));
}

TEST_CASE("Two hosts run together, whoever else calls") {
  Listener listener("--listen 127.0.0.1:0");
  const bench::Channel silent = listener.call();
  bench::Channel probe = listener.call();
  probe.write("GET / HTTP/1.1\r\n\r\n");
  CHECK_THROWS_WITH(probe.read(1), Mentions("went away"));
  bench::Channel newer = listener.call();
  newer.write("braid bench 999\n");
  CHECK(newer.read(12) == "braid bench ");

  const json report = reportOf(runCommand(
      benchWith(kBrief + ("--json --case latency-8,throughput-1M,setup-x8 --connect " + listener.address))));
  CHECK(report.at("hosts").size() == 2);
  CHECK(report.at("/cases/1/ratio/median"_json_pointer) > 0);
  const CommandResult served = listener.command.finish();
  CHECK(served.status == 0);
  CHECK_THAT(served.err, Mentions("Dropped 127.0.0.1:"));
}

TEST_CASE("Two hosts write a profile that loads, and never over a file") {
  const ScratchFolder folder;
  const std::string path = folder.path() / "rack.profile";
  const std::string options = kBrief + ("--json --write-profile " + path);
  Listener listener("--no-stock --listen 127.0.0.1:0");
  const json report = reportOf(runCommand(benchWith(options + " --connect " + listener.address)));
  CHECK(report.at("/arms/braid/ranks/0/transport"_json_pointer) == "socket");
  auto profile = tuner::findProfile(path);
  REQUIRE(profile.ok());
  const double latency = report.at("/cases/0/arms/braid/median/value"_json_pointer);
  CHECK(std::abs(profile->latencyUs / latency - 1) < 0.01);
  CHECK_THAT(profile->sources["nic_gbps"], Mentions("between two hosts"));

  checkFailure(runCommand(benchWith(options)), 1, "rack.profile exists");
  CHECK(*tuner::findProfile(path) == *profile);
  checkFailure(runCommand(benchWith(options + ".d/x")), 1, "cannot write the profile");
  checkFailure(runCommand(benchWith(options + " --case latency")), 2, "excludes");
}

TEST_CASE("The listener bounds the length of a control message") {
  Listener listener("--no-stock --listen 127.0.0.1:0");
  bench::Channel leader = bench::reachListener(bench::parseEndpoint(listener.address), 10);
  leader.write("\x02\xff\xff\xff\xff");
  checkFailure(listener.command.finish(), 1, "4294967295 bytes; the limit is");
}

TEST_CASE("A failure on the listening host is reported on both") {
  Listener listener("--no-stock --listen 127.0.0.1:0");
  const auto leader = benchWith(kBrief + ("--case latency-8 --connect " + listener.address));
  checkFailure(runCommand(leader), 1, "give it to both or neither");
  checkFailure(listener.command.finish(), 1, "give it to both or neither");
}

TEST_CASE("A host notices that the other was killed") {
  Listener listener("--no-stock --listen 127.0.0.1:0");
  RunningCommand leader(benchWith(kEndless + ("--connect " + listener.address)));
  ranksOf(listener.command, 1);
  const bool killsLeader = GENERATE(true, false);
  kill((killsLeader ? leader : listener.command).pid(), SIGKILL);
  CHECK((killsLeader ? listener.command : leader).finish(std::chrono::seconds(10)).status == 1);
}

}  // namespace
}  // namespace braid::test
