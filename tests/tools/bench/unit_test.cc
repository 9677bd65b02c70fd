// The parts of the benchmark that need no net.
#include <set>

#include "tests/fixtures/support/catch.h"
#include "tools/bench/messages.h"
#include "tools/bench/payload.h"
#include "tools/bench/plan.h"
#include "tools/bench/rendezvous.h"
#include "tools/bench/statistics.h"

namespace braid::bench {
namespace {

Series seriesOf(std::initializer_list<double> values) {
  Series series;
  for (const double value : values) series.push_back({.value = value});
  return series;
}

TEST_CASE("The median takes the middle, or the mean of the two in the middle") {
  CHECK(median({5}) == 5);
  CHECK(median({9, 1, 2}) == 2);
  CHECK(median({4, 1, 100, 2}) == 3);
}

TEST_CASE("The ratio is the median of paired ratios, not the ratio of medians") {
  const Comparison comparison =
      compare(Kind::kThroughput, {seriesOf({1, 4, 16}), seriesOf({4, 1, 2})}).value_or(Comparison{});
  CHECK(comparison.ratio == 4);
  CHECK(comparison.lowest == 0.25);
  CHECK(comparison.highest == 8);
}

TEST_CASE("The stock arm with the better median counts") {
  const std::vector<Series> arms{seriesOf({8, 8, 8}), seriesOf({2, 100, 2}), seriesOf({4, 4, 1})};
  const auto betterFor = [&](Kind kind) { return compare(kind, arms).value_or(Comparison{}); };
  CHECK(betterFor(Kind::kThroughput).stockArm == 2);
  CHECK(betterFor(Kind::kThroughput).ratio == 2);
  CHECK(betterFor(Kind::kLatency).stockArm == 1);
  CHECK(betterFor(Kind::kLatency).ratio == 4);
  CHECK(betterFor(Kind::kSetUp).stockArm == 1);
  CHECK_FALSE(compare(Kind::kLatency, {arms[0]}));
}

TEST_CASE("A sample counts one direction, the slower rank's time and both ranks' CPU") {
  const Measurement rank0{
      .seconds = 1, .cpuSeconds = 1, .messagesSent = 4'000'000, .medianRoundTripSeconds = 0.5};
  const Measurement rank1{.seconds = 2, .cpuSeconds = 3, .messagesSent = 4'000'000};
  const Sample sample = sampleOf(parseCase("throughput-1000"), rank0, rank1);
  CHECK(sample.value == 2);
  CHECK(sample.messagesPerSecond == 2e6);
  CHECK(sample.cpuNsPerByte == 0.5);
  CHECK(sampleOf(parseCase("latency-8"), rank0, rank1).value == 250'000);
  CHECK(sampleOf(parseCase("setup-x2"), rank0, rank1).value == 2000);
}

TEST_CASE("Both ranks' verbs work is divided by both ranks' messages") {
  const Measurement rank0{.seconds = 1, .messagesSent = 4, .verbs = {20, 8, 1, 0}};
  const Measurement rank1{.seconds = 1, .messagesSent = 4, .verbs = {4, 0, 3, 16}};
  const Sample sample = medianOf({sampleOf(parseCase("latency-8"), rank0, rank1)});
  CHECK(sample.sendRequests == 3);
  CHECK(sample.receiveRequests == 1);
  CHECK(sample.doorbells == 0.5);
  CHECK(sample.completions == 2);
}

TEST_CASE("A case's name defines it") {
  CHECK(parseCase("throughput-32k-x2-idle5") == Case{Kind::kThroughput, 32768, 2, 5});
  CHECK(parseCase("latency-4096-x1").name() == "latency-4KiB");
  CHECK(selectCases({}).size() == 10);
  for (const Case& standard : selectCases({})) CHECK(parseCase(standard.name()) == standard);
  CHECK(selectCases({"latency", "latency-8", "latency-9"}).size() == 5);
  CHECK(selectCases({"setup"}) == std::vector{parseCase("setup-x256")});
}

TEST_CASE("A case that is mistyped or past a limit is refused with the cause") {
  const auto [name, cause] = GENERATE(table<std::string, std::string>({
      {"", "the kind must be"},
      {"speed-8", "the kind must be"},
      {"latency-big", "big"},
      {"latency-0", "from 1 B to 256 MiB"},
      {"latency-257M", "from 1 B to 256 MiB"},
      {"latency-8-x0", "from 1 to 1024 connections"},
      {"latency-8-x1000-idle25", "from 1 to 1024 connections"},
      {"latency-8-x99999999999", "takes a number"},
      {"latency-8-idle1-x2", "'x2' is out of place"},
      {"throughput-256M-x2", "must fit in 4 GiB"},
      {"setup-x2-idle1", "no idle connections"},
  }));
  CHECK_THROWS_WITH(parseCase(name), Mentions(cause));
}

TEST_CASE("Each arm takes each turn once in as many rounds as there are arms") {
  const Plan plan{.arms = chooseArms(Network::kStockSocket, 1)};
  REQUIRE(plan.arms.size() == 3);
  std::string order;
  for (int round = 0; round < 3; ++round) {
    for (size_t turn = 0; turn < 3; ++turn) order += std::to_string(plan.armAt(round, turn));
  }
  CHECK(order == "012120201");
}

TEST_CASE("Only stock's sockets have a threaded arm, whose descriptors are counted beforehand") {
  CHECK(chooseArms(std::nullopt, 8).size() == 1);
  CHECK(chooseArms(Network::kStockIb, 8).size() == 2);
  const Plan plan{.cases = selectCases({}), .arms = chooseArms(Network::kStockSocket, 8)};
  CHECK(plan.arms.back().socketThreads == 4);
  CHECK_NOTHROW(checkOpenFiles(plan, 10'000));
  CHECK_THROWS_WITH(checkOpenFiles(plan, 4096), Mentions("setup-x256") && Mentions("ulimit"));
}

TEST_CASE("Verification finds any wrong byte, and a spot check any wrong message") {
  std::vector<char> data(GENERATE(1, 8, 13, 100));
  const Payload payload(3, 7);
  payload.write(data, Coverage::kEveryByte);
  CHECK_NOTHROW(payload.verify(data, Coverage::kSpots));
  CHECK_THROWS(Payload(3, 7 + kDepth).verify(data, Coverage::kSpots));
  CHECK_THROWS(Payload(4, 7).verify(data, Coverage::kSpots));
  for (size_t i = 0; i < data.size(); ++i) {
    data[i] ^= 1;
    CHECK_THROWS_WITH(payload.verify(data, Coverage::kEveryByte),
                      Mentions("byte " + std::to_string(i) + " "));
    data[i] ^= 1;
  }
}

TEST_CASE("A payload's words do not follow from each other") {
  std::vector<uint64_t> words(1000);
  Payload(3, 7).write({reinterpret_cast<char*>(words.data()), words.size() * 8}, Coverage::kEveryByte);
  std::set<uint64_t> steps;
  for (size_t i = 1; i < words.size(); ++i) steps.insert(words[i] - words[i - 1]);
  CHECK(steps.size() == words.size() - 1);
}

TEST_CASE("Endpoints take names, IPv4 and bracketed IPv6") {
  CHECK(parseEndpoint("7000").host.empty());
  CHECK(parseEndpoint("node1:7000").host == "node1");
  CHECK(parseEndpoint("[fe80::1%eth0]:7000").host == "fe80::1%eth0");
  CHECK(parseEndpoint("[::1]:7000").port == "7000");
  for (const char* text : {"", "node1", "node1:", "node1:65536", "node1:-1", "::1:7000", "[::1:7000"}) {
    CHECK_THROWS_AS(parseEndpoint(text), std::invalid_argument);
  }
}

TEST_CASE("A trial from another host is held to the limits") {
  const Trial good{parseCase("latency-8-idle3"), {Network::kStockSocket, 2, 4}, 0.5, true};
  CHECK(encode(decodeTrial(encode(good))) == encode(good));
  CHECK_THROWS_WITH(decodeTrial("{}"), Mentions("malformed"));
  CHECK_THROWS_WITH(decodeTrial(encode(Trial{{.connections = 5000}, good.arm, 1})), Mentions("1024"));
  CHECK_THROWS_WITH(decodeTrial(encode(Trial{good.what, good.arm, 1e9})), Mentions("limits"));
  CHECK_THROWS_WITH(decodeTrial(encode(Trial{good.what, {Network::kStockSocket, 99, 1}, 1})),
                    Mentions("limits"));
}

}  // namespace
}  // namespace braid::bench
