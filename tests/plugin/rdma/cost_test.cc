// What a connection and a message cost the NIC, beside what they cost on stock NCCL.
#include <sys/resource.h>

#include <cstring>
#include <deque>
#include <random>

#include "tests/plugin/rdma/stand_in.h"

namespace braid::test {
namespace {

constexpr size_t kMessageBytes = 512 << 10;

// Values with a random sign and mantissa, and exponents as close together as those of gradients.
void fillAsBfloat16(const Piece& piece, uint32_t seed) {
  std::mt19937 random(seed);
  for (size_t at = 0; at + 1 < piece.size; at += 2) {
    const auto value = static_cast<uint16_t>((random() & 0x807f) | (120 + random() % 5) << 7);
    std::memcpy(piece.data + at, &value, sizeof value);
  }
}

}  // namespace

ISOLATED_TEST("a grant is posted in irecv and the data in isend, and each end is done without the other",
              "") {
  forEach({"roce", "erdma-compat", "erdma-standard"}, [](const std::string& device) {
    useDevice(device, {{"NCCL_IB_QPS_PER_CONNECTION", "1"}});
    const Net net;
    Link link(net);
    link.pass(kMessageBytes);
    const Piece from = link.sender.allocate(kMessageBytes).fill(1);
    const Piece into = link.receiver.allocate(kMessageBytes);
    // The background thread would do it too, so it must happen within the call at least once.
    await([&] {
      const uint64_t reports = counter("writes");
      void* receive = link.receiver.receive(into);
      const bool granted = counter("writes") > reports;
      usleep(5'000);
      const uint64_t chunks = counter("writes_with_imm");
      void* send = link.sender.send(from);
      const bool sent = counter("writes_with_imm") == chunks + 1;
      link.sender.finish(send);
      const uint64_t requests = sendRequests();
      link.receiver.finish(receive);
      EXPECT(into.holds(1));
      return granted && sent && sendRequests() == requests;
    });
    link.sender.close();
  });
}

// Stock posts a grant and a write, on InfiniBand with a second write for the immediate. It uses one receive,
// and each end gets one completion.
ISOLATED_TEST("a large message costs the NIC no more than on stock", "[plain]") {
  forEach({"roce", "ib"}, [](const std::string& device) {
    useDevice(device);
    const Net net;
    Link link(net);
    link.pass(kMessageBytes);
    const Piece from = link.sender.allocate(kMessageBytes);
    const Piece into = link.receiver.allocate(kMessageBytes);
    expectCostOfEach([&] { link.finish({link.sender.send(from)}, link.receiver.receive(into)); },
                     {device == "ib" ? 3U : 2U, 2, 1, 2});
    EXPECT(counter("live_qps") == 2 && counter("live_cqs") == 2);
    link.sender.close();
  });
}

ISOLATED_TEST("a connection has as many queue pairs as are asked for, and all carry data", "") {
  forEach({2, 4}, [](int asked) {
    useDevice("roce",
              {{"NCCL_IB_QPS_PER_CONNECTION", std::to_string(asked)}, {"NCCL_IB_SPLIT_DATA_ON_QPS", "1"}});
    const Net net;
    Link link(net);
    await([&] { return link.pass(kMessageBytes), counter("live_qps") == 2 * static_cast<uint64_t>(asked); });
    await([&] {
      usleep(20'000);  // for the last lane's own trial
      const uint64_t chunks = counter("writes_with_imm");
      link.pass(kMessageBytes);
      return counter("writes_with_imm") - chunks == static_cast<uint64_t>(asked);
    });
    EXPECT(counter("live_qps") == 2 * static_cast<uint64_t>(asked));
    link.sender.close();
    EXPECT(logged("with " + std::to_string(asked) + " bulk lanes"));
  });
}

// Both ends are in this process, which so holds what one rank does: 1,016 connections to and from the ranks
// of other hosts. Four ranks share an eRDMA device.
ISOLATED_TEST("the connections of a 1,024-rank all-to-all fit a rank's share of an eRDMA device", "[plain]") {
  constexpr size_t kPeers = 1016;
  constexpr uint64_t kShareOfQueuePairs = 16383 / 4;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  useDevice("erdma-compat");
  const Net net;
  std::deque<Link> links;
  for (size_t peer = 0; peer < kPeers; ++peer) {
    Link& link = links.emplace_back(net);
    link.pass(128 << 10);
    link.sender.freeMemory();
    link.receiver.freeMemory();
  }
  await([] { return logged("are kept for new connections"); });
  EXPECT(counter("live_qps") > 2 * kPeers && counter("live_qps") <= 3 * kPeers + 32);
  EXPECT(counter("live_qps") < kShareOfQueuePairs && counter("live_mrs") < kShareOfQueuePairs);
  links.front().pass(kLarge);
  links.back().pass(kLarge);
  links.back().sender.close();
}

ISOLATED_TEST("tensors in host memory travel compressed, and arrive whole through a fault", "") {
  forEach({"ib", "erdma-compat", "erdma-standard"}, [](const std::string& device) {
    useDevice(device, {{"NCCL_BRAID_COMPRESS", "1"}});
    const Net net;
    Link link(net);
    const Piece from = link.sender.allocate(3 << 20);
    const Piece into = link.receiver.allocate(3 << 20);
    for (uint32_t turn = 0; turn < 60; ++turn) {
      const Piece message = from.part(0, turn % 20 == 19 ? from.size : 70'001 + turn * 8'191);
      fillAsBfloat16(message, turn);
      // What follows a piece that does not shrink is written in place.
      if (turn % 3 == 0) message.part(message.size / 2, message.size / 2).fill(turn);
      void* receive = link.receiver.receive(into);
      void* send = link.sender.send(message);
      if (turn == 30) standInCall<void()>("strict_verbs_break_queue_pairs")();
      EXPECT(link.finish({send}, receive)[0] == static_cast<int>(message.size));
      EXPECT(std::memcmp(into.data, message.data, message.size) == 0);
    }
    link.sender.close();
    EXPECT(logged(", resumed 1 times, compressed to "));
  });
}

}  // namespace braid::test
