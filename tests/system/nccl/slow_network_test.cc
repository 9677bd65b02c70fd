// The slow network. Its model is checked exactly; real runs only against the times that they cannot beat.
#include "tools/try/network/slow_network.h"

#include <netinet/in.h>

#include <memory>
#include <random>

#include "plugin/base/net/tcp.h"
#include "plugin/base/net/tcp_health.h"
#include "tests/fixtures/support/child.h"
#include "tests/system/nccl/try_command.h"

using namespace braid::test;
using namespace braid::tools::rig;

namespace {

constexpr Nanoseconds kMillisecond = 1'000'000;
constexpr uint64_t kBytesPerMillisecond = 1'000'000;
constexpr LinkShape kEightGigabits{.delayMicroseconds = 1000, .megabits = 8000};

struct Transfer {
  int from, to;
  uint64_t bytes;
};

auto makeModel(const LinkShape& shape) {
  std::unique_ptr<LinkModel, void (*)(void*)> model(static_cast<LinkModel*>(calloc(1, sizeof(LinkModel))),
                                                    free);
  model->configure(shape, 1);
  return model;
}

// In microseconds, for transfers that all start at 0.
std::vector<int> endsOf(const std::vector<Transfer>& transfers, const LinkShape& shape = kEightGigabits) {
  const auto model = makeModel(shape);
  const int flows = static_cast<int>(transfers.size());
  for (int flow = 0; flow < flows; ++flow) {
    model->open(flow, transfers[flow].from, transfers[flow].to);
    model->write(flow, transfers[flow].bytes, 0);
  }
  std::vector<int> ends(flows);
  for (int time = 0; time < 20'000; ++time) {
    model->advance(time * Nanoseconds{1000} + 500);
    for (int flow = 0; flow < flows; ++flow) {
      if (model->arrived(flow) != transfers[flow].bytes) ends[flow] = time + 1;
    }
  }
  return ends;
}

sockaddr_in loopbackPort(uint16_t port) { return {AF_INET, port, {htonl(INADDR_LOOPBACK)}}; }

void joinAs(const std::string& ticket) {
  setenv(kNodeVariable, ticket.c_str(), 1);
  joinSlowNetwork();
}

}  // namespace

TEST_CASE("bytes take the delay and their time on the link", "[slow]") {
  constexpr uint64_t kBytes = kBytesPerMillisecond;
  CHECK(endsOf({{0, 1, 1}}) == std::vector{1000});
  CHECK(endsOf({{0, 1, 3 * kBytes}}) == std::vector{4000});
  CHECK(endsOf({{0, 1, 3 * kBytes}}, {.delayMicroseconds = 70}) == std::vector{70});
  CHECK(endsOf({{0, 1, 3 * kBytes}}, {.megabits = 4000}) == std::vector{6000});
}

TEST_CASE("a flow has a limit of its own, and several flows fill the link", "[slow]") {
  constexpr uint64_t kBytes = kBytesPerMillisecond;
  constexpr LinkShape kCloud{.megabits = 8000, .flowMegabits = 4000};
  CHECK(endsOf({{0, 1, kBytes}}, kCloud) == std::vector{2000});
  CHECK(endsOf({{0, 1, kBytes}, {0, 1, kBytes}}, kCloud) == std::vector{2000, 2000});
  CHECK(endsOf(std::vector<Transfer>(3, {0, 1, kBytes}), kCloud) == std::vector{3000, 3000, 3000});
  CHECK(endsOf({{0, 1, kBytes}}, {.flowMegabits = 2000}) == std::vector{4000});
  CHECK(endsOf({{0, 1, kBytes}}, {.megabits = 2000, .flowMegabits = 8000}) == std::vector{4000});
}

TEST_CASE("stock's one flow cannot beat --flow-mbit", "[slow]") {
  const CommandResult result = braidTry("--net stock --flow-mbit 80 --algo ring -b 256K -e 256K -n 1 -w 0",
                                        {{"NCCL_MAX_NCHANNELS", "1"}});
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, Mentions("80 Mb/s for each flow"));
  CHECK(std::stod(rowsOf(result.out).at(0).at(5)) >= 26'000);
}

TEST_CASE("a node's link is shared fairly, outbound and inbound", "[slow]") {
  constexpr uint64_t kBytes = kBytesPerMillisecond;
  CHECK(endsOf({{0, 1, kBytes}, {1, 0, kBytes}, {2, 3, kBytes}}) == std::vector{2000, 2000, 2000});
  CHECK(endsOf({{0, 1, kBytes}, {0, 2, kBytes}, {0, 3, kBytes}}) == std::vector{4000, 4000, 4000});
  CHECK(endsOf({{1, 0, kBytes}, {2, 0, kBytes}, {3, 0, kBytes}}) == std::vector{4000, 4000, 4000});
  // A short message does not queue behind another connection's long one.
  CHECK(endsOf({{0, 1, 5 * kBytes}, {0, 1, 1000}}) == std::vector{6001, 1002});
  // What a crowded receiver leaves of node 1's link goes to its other flow.
  CHECK(endsOf({{1, 0, kBytes}, {2, 0, kBytes}, {3, 0, kBytes}, {1, 4, 2 * kBytes}}) == std::vector(4, 4000));
}

TEST_CASE("with jitter, every byte arrives, none early and none before it is announced", "[slow]") {
  const auto model = makeModel({.delayMicroseconds = 1000, .megabits = 8000, .jitterMicroseconds = 500});
  model->open(0, 0, 1);
  std::mt19937 random(7);
  std::vector<uint64_t>
      written;  // By microsecond. Far more writes are in flight than the model has room for.
  Nanoseconds announced = LinkModel::kNever;
  bool wasLate = false;
  for (int time = 0; time < 5000; ++time) {
    const uint64_t before = model->arrived(0);
    model->advance(time * Nanoseconds{1000});
    if (model->arrived(0) != before) REQUIRE(announced <= time * Nanoseconds{1000});
    REQUIRE(model->arrived(0) <= (time < 1000 ? 0 : written[time - 1000]));
    wasLate |= time > 1010 && model->arrived(0) == 0;

    const uint64_t bytes = 1 + random() % 100;
    model->write(0, bytes, time * Nanoseconds{1000});
    written.push_back(bytes + (written.empty() ? 0 : written.back()));
    announced = model->nextArrival(1);
  }
  model->advance(7 * kMillisecond);
  CHECK(model->arrived(0) == written.back());
  CHECK(wasLate);
}

TEST_CASE("any process can be a node, and the handshake sees the round trip", "[slow]") {
  constexpr auto kDelay = 30ms;
  const SlowNetwork network({.delayMicroseconds = kDelay / 1us});
  const std::string tickets[] = {network.ticketFor(0), network.ticketFor(40)};
  Child server([&](const Channel& parent) {
    joinAs(tickets[1]);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address = loopbackPort(0);
    socklen_t length = sizeof address;
    EXPECT(bind(listener, reinterpret_cast<sockaddr*>(&address), length) == 0 && listen(listener, 1) == 0);
    EXPECT(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &length) == 0);
    parent.tell(std::to_string(address.sin_port));
    const int stream = accept(listener, nullptr, nullptr);
    char word[4];
    EXPECT(read(stream, word, sizeof word) == 4 && write(stream, word, sizeof word) == 4);
    close(stream);
  });
  const sockaddr_in address = loopbackPort(std::stoi(server.hear()));
  Child client([&](const Channel&) {
    joinAs(tickets[0]);
    auto stream = braid::Fd::open("socket", [] { return socket(AF_INET, SOCK_STREAM, 0); });
    EXPECT(connect(stream->get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    EXPECT(braid::tcp::Keepalive().health(*stream, false).roundTrip >= 2 * kDelay);

    const auto start = std::chrono::steady_clock::now();
    std::string answer(4, ' ');
    EXPECT(send(stream->get(), "ping", 4, 0) == 4);
    EXPECT(recv(stream->get(), answer.data(), 4, 0) == 4 && answer == "ping");
    EXPECT(std::chrono::steady_clock::now() - start >= 2 * kDelay);
    EXPECT(recv(stream->get(), answer.data(), 4, 0) == 0);
  });
  CHECK(client.outcome() == "");
  CHECK(server.outcome() == "");
}

TEST_CASE("neither Braid nor NCCL's sockets beat the delay or the rate", "[slow]") {
  const ScratchFolder folder;
  const std::string file = folder.path() / "times.csv";
  const CommandResult result = braidTry(
      "--net both --algo ring --proto simple --delay-us 3000 --rate-mbit 100 -b 1K -e 1M -f 1024 -n 3 -w 0 "
      "--rounds 1 --round-bytes 4K --no-in-place --csv",
      {{"NCCL_BRAID_COMPRESS", "0"}}, {file});
  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions("# Emulated network: 3000 us one way, up to 0 us of jitter, 100 Mb/s"));

  std::string text = contentsOf(file);
  std::ranges::replace(text, ',', ' ');
  const auto rows = rowsOf(text);
  REQUIRE(rows.size() == 5);
  CHECK(rows[0] == wordsOf("version network nodes gpus collective bytes in_place algorithm protocol channels "
                           "iterations time_us min_us max_us wrong type op digest"));
  CHECK(std::vector(rows[1].begin(), rows[1].begin() + 11) ==
        wordsOf("1 braid 2 1 all-reduce 1024 0 Ring Simple 1 3"));
  CHECK(std::vector(rows[4].begin(), rows[4].begin() + 11) ==
        wordsOf("1 stock 2 1 all-reduce 1048576 0 Ring Simple 2 1"));
  for (const int row : {1, 2}) CHECK(std::stod(rows[row][11]) >= 2 * 3000);
  for (const int row : {3, 4}) CHECK(std::stod(rows[row][11]) >= 3000 + 1048576 * 8 / 100.0);
}

TEST_CASE("the ranks of a node share its link", "[slow]") {
  const CommandResult result =
      braidTry("all-to-all -N 2 -g 2 --rate-mbit 100 -b 512K -e 512K -n 1 -w 0 --no-in-place");
  requireRightOverBraid(result);
  // Two ranks each send half of their data to the other node.
  CHECK(std::stod(rowsOf(result.out).at(0).at(5)) >= 524288 * 8 / 100.0);
}

TEST_CASE("the life cycle and worker threads work on the slow network", "[slow]") {
  requireRightOverBraid(braidTry("--delay-us 200 --jitter-us 200 -b 3M -e 3M -n 1 -w 0 --check all",
                                 {{"NCCL_SOCKET_NTHREADS", "2"}, {"NCCL_NSOCKS_PERTHREAD", "2"}}));
}
