// The pieces that the data path is made of.
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <random>
#include <thread>

#include "net_socket/late_acks.h"
#include "net_socket/stream_reader.h"
#include "net_socket/stream_writer.h"
#include "net_socket/worker_pool.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/util/ordered_copy.h"
#include "plugin/core/datapath/batcher.h"
#include "plugin/core/datapath/copy_ring.h"
#include "plugin/core/datapath/credit_ring.h"
#include "plugin/core/datapath/striper.h"
#include "tests/fixtures/support/catch.h"

namespace braid {
namespace {

using Bytes = std::vector<std::byte>;

Bytes randomBytes(size_t size, std::mt19937& random) {
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

// Keeps every packet, and grants slot 3.
struct Collector final : LaneSink {
  bool wantsMore() const override { return true; }
  Result<std::byte*> placePacket(const Label& /*label*/, uint32_t size) override {
    return arriving.resize(size), arriving.data();
  }
  Status packetLanded(const Label& /*label*/, uint32_t /*size*/) override {
    return packets.push_back(arriving), Status();
  }
  std::byte* locateChunk(uint16_t slot, uint32_t /*offset*/, uint32_t /*size*/) override {
    return slot == 3 ? granted.data() : nullptr;
  }
  Status chunkLanded(uint16_t /*slot*/, uint32_t /*size*/) override { return {}; }

  Bytes arriving;
  Bytes granted = Bytes(16);
  std::vector<Bytes> packets;
};

struct Pipe {
  Pipe() {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    in = std::move(*Fd::open("", [&] { return ends[0]; }));
    out = std::move(*Fd::open("", [&] { return ends[1]; }));
  }
  Fd in;
  Fd out;
};

// Sends 1 MiB messages, four at a time as NCCL does, over lanes with these rates in bytes a microsecond.
// Gives the rate reached.
double stripedRate(Striper& striper, const std::vector<double>& rates, double& clock,
                   std::vector<uint32_t>& totals) {
  constexpr uint32_t kMessage = 1 << 20;
  constexpr int kMessages = 400;
  const auto at = [](double us) { return Time(std::chrono::nanoseconds(static_cast<int64_t>(us * 1000))); };
  const uint32_t chunk = chunkBytesFor(kMessage, rates.size(), 64 << 10);
  std::multimap<double, size_t> landings;
  std::vector<double> busyUntil(rates.size());
  std::deque<double> open;
  const double start = clock;
  for (int message = 0; message < kMessages || !open.empty(); ++message) {
    if (open.size() == 4 || message >= kMessages) clock = std::max(clock, open.front()), open.pop_front();
    for (; !landings.empty() && landings.begin()->first <= clock; landings.erase(landings.begin())) {
      const auto [when, lane] = *landings.begin();
      if (!striper.landed(lane, totals[lane] += chunk, at(when))) FAIL("a true report was refused");
    }
    if (message >= kMessages) continue;
    open.push_back(0);
    for (uint32_t offset = 0; offset < kMessage; offset += chunk) {
      const size_t lane = striper.choose(chunk, at(clock));
      striper.posted(lane, chunk, at(clock));
      busyUntil[lane] = std::max(busyUntil[lane], clock) + chunk / rates[lane];
      landings.emplace(busyUntil[lane], lane);
      open.back() = std::max(open.back(), busyUntil[lane]);
    }
  }
  return 1.0 * kMessages * kMessage / (clock - start);
}

}  // namespace

TEST_CASE("the ordered copy is exact at every alignment") {
  std::mt19937 random(1);
  const Bytes from = randomBytes(200, random);
  for (size_t shift = 0; shift < 17; ++shift) {
    for (const size_t size : {0, 1, 7, 8, 9, 16, 24, 31, 64, 71, 150}) {
      Bytes to(200);
      Bytes expected(200);
      copyInOrder(&to[shift], &from[3], size);
      std::memcpy(&expected[shift], &from[3], size);
      REQUIRE(to == expected);
    }
  }
}

TEST_CASE("sends that come alone are no longer held back, until a trial gathers several") {
  Batcher batcher;
  int held = 0;
  for (uint32_t i = 0; i < 4 * Batcher::kSendsForEachTrial; ++i, batcher.flushed()) {
    batcher.posted(8);
    held += batcher.holds() ? 1 : 0;
  }
  CHECK(held == Batcher::kSingleSendsBeforeBypass + 3);

  batcher.posted(8);
  batcher.posted(8);
  batcher.flushed();
  batcher.posted(8);
  CHECK((batcher.holds() && !batcher.holds()));
  batcher.posted(1 << 20);
  CHECK_FALSE(batcher.holds());
}

TEST_CASE("pieces held in a credit ring never overlap") {
  std::mt19937 random(2);
  constexpr auto kLimits = wire::kFarLimits;
  CreditRing ring(kLimits);
  std::deque<std::pair<std::byte*, uint32_t>> held;
  int overlaps = 0;
  for (int i = 0; i < 20000; ++i) {
    const uint32_t charge =
        wire::chargeFor(random() % 2 == 0 ? kLimits.messageBytes : random() % kLimits.messageBytes);
    for (; !ring.fits(charge); held.pop_front()) ring.free(held.front().second);
    std::byte* piece = ring.take(charge);
    for (const auto& [other, size] : held) overlaps += piece < other + size && other < piece + charge ? 1 : 0;
    held.emplace_back(piece, charge);
  }
  CHECK(overlaps == 0);
}

TEST_CASE("the copies of many senders never overlap, and share one pool fairly") {
  struct Sender {
    CopyRing ring{wire::kFarLimits};
    std::deque<std::pair<std::byte*, uint32_t>> held;
  };
  std::mt19937 random(4);
  std::deque<Sender> senders(1);
  int overlaps = 0;
  const auto run = [&](int turns) {
    for (int turn = 0; turn < turns; ++turn) {
      auto& [ring, held] = senders[turn % senders.size()];
      const uint32_t charge = wire::chargeFor(random() % 70'000);
      for (; !ring.makeRoom(charge, 0) && !held.empty(); held.pop_front()) ring.free(held.front().second);
      if (!ring.makeRoom(charge, 0)) continue;
      std::byte* piece = ring.take(charge);
      for (const auto& [other, size] : held)
        overlaps += piece < other + size && other < piece + charge ? 1 : 0;
      held.emplace_back(piece, charge);
    }
  };
  run(500);
  CHECK(senders[0].ring.credit() == wire::kFarLimits.creditBytes);
  senders.resize(100);
  run(50'000);
  size_t total = 0;
  for (const Sender& sender : senders) {
    total += sender.ring.credit() - CopyRing::kOwnBytes;
    CHECK(sender.ring.credit() > kCopyPoolBytes / senders.size() / 2);
  }
  CHECK(total <= kCopyPoolBytes);
  CHECK(overlaps == 0);
}

TEST_CASE("frames survive being written and read in arbitrary pieces, coded or not") {
  const Compression compression = GENERATE(Compression::kNever, Compression::kAlways);
  std::mt19937 random(3);
  std::vector<Bytes> payloads;
  std::vector<Frame> frames;
  for (int i = 0; i < 300; ++i) {
    payloads.push_back(randomBytes(random() % (i % 9 == 0 ? 200'000 : 400), random));
    // Any part may shrink, or not.
    Bytes& payload = payloads.back();
    for (size_t at = 0; at < payload.size(); ++at)
      payload[at] &= std::byte(i >> at / 50'000 & 1 ? 0x0f : 0xff);
    frames.push_back({.size = static_cast<uint32_t>(payloads.back().size()), .data = payloads.back().data()});
  }
  const Pipe first;
  const Pipe second;
  socket::StreamWriter writer({.compression = compression});
  WireCounters counters;
  writer.countIn(counters);
  socket::StreamReader reader;
  Collector collector;
  Bytes relayed(9000);
  for (size_t sent = 0, turns = 0; collector.packets.size() < frames.size() && turns < 100000; ++turns) {
    if (sent < frames.size()) sent += writer.write(first.out, std::span(frames).subspan(sent))->frames;
    const ssize_t piece =
        recv(first.in.get(), relayed.data(), 1 + random() % (turns % 2 == 0 ? 30 : relayed.size()), 0);
    if (piece > 0) send(second.out.get(), relayed.data(), piece, 0);
    if (!reader.read(second.in, collector).ok()) break;
  }
  CHECK((collector.packets == payloads));
  CHECK((counters.codedPayloadBytes > 0) == (compression == Compression::kAlways));
}

TEST_CASE("a damaged piece places no byte, and its lane can be replaced") {
  const Bytes payload(40'000, std::byte{0x3c});
  const Pipe first;
  const Pipe second;
  socket::StreamWriter writer({.compression = Compression::kAlways});
  REQUIRE(writer.write(first.out, std::array{Frame{.size = 40'000, .data = payload.data()}})->frames == 1);
  Bytes wire(payload.size());
  wire.resize(recv(first.in.get(), wire.data(), wire.size(), 0));
  wire.back() ^= std::byte{1};
  send(second.out.get(), wire.data(), wire.size(), 0);
  Collector collector;
  const Status status = socket::StreamReader().read(second.in, collector).status();
  REQUIRE(!status.ok());
  CHECK_THAT(status.message(), Mentions("a compressed piece was damaged"));
  CHECK(!isFinal(status));
  CHECK(collector.arriving == Bytes(payload.size()));
}

TEST_CASE("auto codes while bytes queue for the link, and stops when they do not") {
  using namespace std::chrono_literals;
  codec::Gate gate(Compression::kAuto);
  uint64_t sent = 0;
  // On a thread of its own, whose load no other test has touched.
  const auto opensAfter = [&](uint64_t queuedBytes, Duration roundTrip) {
    bool open = false;
    std::thread([&] {
      const Time start = Clock::now();
      gate.noteSent(sent += 1 << 20);
      gate.noteProgress(codec::Gate::LinkProgress{sent - queuedBytes, roundTrip, 125'000'000},
                        Clock::now() + 400us);
      open = gate.isOpen();
      std::this_thread::sleep_until(start + 3ms);
    }).join();
    return open;
  };
  CHECK(!opensAfter(1000, 10us));
  CHECK(opensAfter(500'000, 10us));
  CHECK(opensAfter(0, 10us));
  bool open = true;
  for (int look = 0; look < 1000 && open; ++look) open = opensAfter(0, 10us);
  CHECK(!open);
  // These are only on their way.
  CHECK(!opensAfter(500'000, 50ms));
}

TEST_CASE("auto tells a queue from a receiver that holds its acknowledgement back") {
  using namespace std::chrono_literals;
  static constexpr uint64_t kSent = 1 << 20;
  // The bytes that are missing at each look.
  const auto opens = [](uint64_t bytesPerSecond, std::initializer_list<uint64_t> missing) {
    bool open = false;
    std::thread([&] {
      codec::Gate gate(Compression::kAuto);
      gate.noteSent(kSent);
      Time look = Clock::now();
      for (const uint64_t bytes : missing)
        gate.noteProgress(codec::Gate::LinkProgress{kSent - bytes, 10us, bytesPerSecond}, look += 400us);
      open = gate.isOpen();
    }).join();
    return open;
  };
  for (const uint64_t fastOrUnknown : {10'000'000'000UL, 1'000'000'000UL, 0UL}) {
    CHECK(!opens(fastOrUnknown, {500'000, 500'000, 500'000, 0}));
    CHECK(opens(fastOrUnknown, {500'000, 500'000, 400'000}));
  }
  CHECK(opens(125'000'000, {100'000, 0}));
}

TEST_CASE("auto stops coding for a NIC that keeps up, though each look comes only with the next burst") {
  using namespace std::chrono_literals;
  codec::Gate gate(Compression::kAuto, codec::Gate::Mover::kNic);
  uint64_t sent = 1 << 20;
  // The round trip is long, so that a busy machine cannot make a delivery late.
  gate.noteSent(sent);
  gate.noteProgress(codec::Gate::LinkProgress{0, 1min}, Clock::now() + 2min);
  REQUIRE(gate.isOpen());
  for (int burst = 0; burst < 3; ++burst) {
    gate.noteSent(sent += 1 << 20);
    gate.noteDelivered(sent);
    gate.noteProgress(codec::Gate::LinkProgress{sent, 1min}, Clock::now() + 2min);
  }
  CHECK(!gate.isOpen());
}

TEST_CASE("a worker that runs out of memory fails its stream") {
  struct Job : socket::WorkerPool::Job {
    using socket::WorkerPool::Job::Job;
    uint32_t work(const Fd& /*socket*/) override { throw std::bad_alloc(); }
    void fail(const Status& cause) override { failure.set_value(cause.message()); }
    std::promise<std::string> failure;
  };
  static auto& pool = *new socket::WorkerPool;  // its threads never end
  REQUIRE(pool.start(1, ""));
  Pipe pipe;
  const auto job = std::make_shared<Job>(std::move(pipe.out));
  auto failure = job->failure.get_future();
  pool.add(job);
  pool.schedule(*job, EPOLLOUT);
  REQUIRE(failure.wait_for(std::chrono::seconds(30)) == std::future_status::ready);
  CHECK_THAT(failure.get(), Mentions("out of memory"));
  pool.remove(*job);
}

TEST_CASE("a stream with a wrong marker or an ungranted chunk is malformed") {
  using socket::StreamHeader;
  const auto errorAfter = [](const StreamHeader& header) {
    const Pipe pipe;
    Collector collector;
    send(pipe.out.get(), &header, sizeof header, 0);
    const auto moved = socket::StreamReader().read(pipe.in, collector);
    return moved.ok() ? "none" : moved.status().message();
  };
  CHECK(errorAfter({StreamHeader::kChunk, 8, {3}}) == "none");
  CHECK_THAT(errorAfter({0x20544547, 0, {}}), Mentions("malformed frame: it starts with 0x20544547"));
  CHECK_THAT(errorAfter({StreamHeader::kChunk, 8, {4}}), Mentions("malformed frame: no grant covers"));
  CHECK_THAT(errorAfter({StreamHeader::kChunk, 8, {0x10003}}), Mentions("malformed frame: no grant covers"));
}

TEST_CASE("a lone message is acknowledged by the next idle poll, and one of a stream at once") {
  const tcp::Source loopback{*IpAddress::parse("127.0.0.1")};
  auto listener = tcp::listen(loopback, std::nullopt, {});
  auto out = tcp::connect({}, {loopback.address, listener->port}, {});
  Fd in;
  for (Endpoint from; !in;) in = std::move(*tcp::accept(listener->socket, from));
  const auto isOwed = [&] {
    int bytes = 0;
    return ioctl(out->get(), TIOCOUTQ, &bytes) == 0 && bytes > 0;
  };
  socket::LateAcks acks;
  // The kernel's timer or a late interrupt may spoil a few.
  const auto owedOf100 = [&](bool idles, int& owedAfterIdling) {
    int owed = 0;
    for (int i = 0; i < 100; ++i) {
      std::array<std::byte, 32> message{};
      REQUIRE(*tcp::sendSome(*out, message) == message.size());
      while (*tcp::receiveSome(in, message) == 0) {
      }
      acks.note(in, 1, true);
      owed += isOwed() ? 1 : 0;
      if (idles) acks.note(in, 0, false);
      owedAfterIdling += idles && isOwed() ? 1 : 0;
    }
    return owed;
  };
  int owedAfterIdling = 0;
  CHECK(owedOf100(true, owedAfterIdling) > 30);
  CHECK(owedAfterIdling < 30);
  CHECK(owedOf100(false, owedAfterIdling) < 30);
}

TEST_CASE("chunks are whole lines") {
  for (const uint32_t size : {1U, 131073U, 614400U, 1U << 20, 0x7fffffffU}) {
    for (const uint32_t minimum : {0U, 1000U, 65536U}) CHECK(chunkBytesFor(size, 3, minimum) % 128 == 0);
  }
}

TEST_CASE("a lane may have more than 4 GiB on its way") {
  Striper striper;
  striper.addLane(0);
  for (int i = 0; i < 8; ++i) striper.posted(0, 1 << 30, Time());
  for (uint32_t i = 1; i <= 8; ++i) CHECK(striper.landed(0, i << 30, Time()));
}

TEST_CASE("in a simulation, a slow lane does not set the pace and is used again when it recovers") {
  Striper striper;
  for (size_t lane = 0; lane < 4; ++lane) striper.addLane(lane);
  double clock = 1e6;
  std::vector<uint32_t> totals(4);
  CHECK(stripedRate(striper, {1000, 1000, 1000, 1000}, clock, totals) > 0.95 * 4000);
  CHECK(stripedRate(striper, {1000, 100, 1000, 1000}, clock, totals) > 0.85 * 3100);
  stripedRate(striper, {1000, 1000, 1000, 1000}, clock,
              totals);  // a tenth of a second, in which it is probed
  CHECK(stripedRate(striper, {1000, 1000, 1000, 1000}, clock, totals) > 0.95 * 4000);
  CHECK(!striper.landed(0, totals[0] + 1, Time()));
}

}  // namespace braid
