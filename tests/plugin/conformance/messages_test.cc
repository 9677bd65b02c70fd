// Moving and matching messages. "Trap" numbers are those of docs/testing.md.
#include <atomic>
#include <deque>
#include <numeric>
#include <random>
#include <thread>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {

ISOLATED_TEST("every size arrives whole, is reported truly, and leaves the rest of the buffer alone",
              "[trap1][trap8][trap10]") {
  const Net net;
  Link link(net);
  for (const size_t size : {0,
                            1,
                            7,
                            16,
                            63,
                            64,
                            65,
                            127,
                            128,
                            129,
                            256,
                            257,
                            4096,
                            16383,
                            16384,
                            65535,
                            65536,
                            65537,
                            131071,
                            131072,
                            614400,
                            1 << 20,
                            (3 << 20) + 13,
                            0}) {
    link.pass(size);
  }
  link.sender.close();
}

ISOLATED_TEST("test writes one int for each buffer, and none through a null pointer", "[trap2]") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kSmall);
  const Piece into = link.receiver.allocate(2 * kSmall);
  void* receive = link.receiver.receive({into.part(0, kSmall), into.part(kSmall, kSmall)}, {1, 2});
  std::array<int, 3> sizes{-1, -1, -1};
  void* send = link.sender.send(from.part(0, 5), 2);
  await([&] { return link.sender.test(send, sizes.data()); });
  EXPECT(sizes == std::array{5, -1, -1});
  send = link.sender.send(from.part(0, 9), 1);
  await([&] { return link.sender.test(send, nullptr); });
  await([&] { return link.receiver.test(receive, sizes.data()); });
  EXPECT(sizes == std::array{9, 5, -1});

  receive = link.receiver.receive(into);
  link.sender.finish(link.sender.send(from));
  await([&] { return link.receiver.test(receive, nullptr); });
  link.sender.close();
}

ISOLATED_TEST("a grouped receive is filled by tag, in any order", "[trap9]") {
  const Net net;
  Link link(net);
  std::vector<int> tags{40, 3, -1, 7, 1 << 30, 0, 12, 5};
  const auto sizeOf = [](int index) { return index % 2 == 0 ? kLarge + index : kSmall * index; };
  std::vector<Piece> into;
  std::vector<void*> sends;
  for (int i = 0; i < 8; ++i) into.push_back(link.receiver.allocate(kLarge + 8));
  for (const int i : {5, 0, 7, 2, 1, 6, 3, 4})
    sends.push_back(link.sender.send(link.sender.allocate(sizeOf(i)).fill(i), tags[i]));
  const auto sizes = link.finish(sends, link.receiver.receive(into, tags));
  for (int i = 0; i < 8; ++i)
    EXPECT(sizes[i] == static_cast<int>(sizeOf(i)) && into[i].part(0, sizeOf(i)).holds(i));
  link.sender.close();
}

ISOLATED_TEST("a tag that nobody receives blocks no other, even with the credit used up", "[trap9]") {
  constexpr size_t kEagerLimit = 64 << 10;
  constexpr int kStuck = 24;
  const Net net;
  Link link(net);
  std::vector<void*> stuck;
  for (int i = 0; i < kStuck; ++i)
    stuck.push_back(link.sender.send(link.sender.allocate(i == 20 ? kLarge : kEagerLimit).fill(i), 9));
  for (const size_t size : {kSmall, kEagerLimit, kLarge, size_t{0}}) link.pass(size);

  const Piece into = link.receiver.allocate(kLarge);
  for (int i = 0; i < kStuck; ++i) {
    const int size = link.finish({stuck[i]}, link.receiver.receive(into, 9))[0];
    EXPECT(size >= static_cast<int>(kEagerLimit) && into.part(0, size).holds(i));
  }
  link.sender.close();
}

ISOLATED_TEST("32 receives of 8 buffers and their 256 sends are open at once; one more is a retry",
              "[trap1][trap9]") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(256 * kSmall);
  const Piece into = link.receiver.allocate(256 * kSmall);
  std::vector<void*> sends;
  for (int i = 0; i < 256; ++i)
    sends.push_back(link.sender.send(from.part(i * kSmall, kSmall).fill(i), i % 8));
  EXPECT(link.sender.trySend(from.part(0, 1)) == nullptr);

  std::vector<void*> receives;
  for (int r = 0; r < 32; ++r) {
    std::vector<Piece> pieces;
    for (int i = 8 * r; i < 8 * r + 8; ++i) pieces.push_back(into.part(i * kSmall, kSmall));
    receives.push_back(link.receiver.receive(pieces, {0, 1, 2, 3, 4, 5, 6, 7}));
  }
  for (ptrdiff_t r = 0; r < 32; ++r)
    link.finish({sends.begin() + 8 * r, sends.begin() + 8 * r + 8}, receives[r]);
  for (int i = 0; i < 256; ++i) EXPECT(into.part(i * kSmall, kSmall).holds(i));
  link.sender.close();
}

ISOLATED_TEST("testing any one request moves all the others", "[trap7]") {
  const Net net;
  Link link(net);
  // The requests with tag 1 never finish; only they are tested until the rest has arrived.
  void* oldestSend = link.sender.send(link.sender.allocate(kLarge), 1);
  void* oldestReceive = link.receiver.receive(link.receiver.allocate(kLarge), 2);
  std::vector<std::pair<void*, void*>> requests;
  Piece last{};
  for (int i = 0; i < 4; ++i) {
    last = link.receiver.allocate(kLarge);
    requests.emplace_back(link.sender.send(link.sender.allocate(kLarge).fill(i)),
                          link.receiver.receive(last));
  }
  void* marker = link.receiver.receive(link.receiver.allocate(kLarge));
  link.sender.send(link.sender.allocate(kLarge));
  await([&] {
    EXPECT(!link.sender.test(oldestSend) && !link.receiver.test(oldestReceive));
    return link.receiver.test(marker);
  });
  for (const auto& [send, receive] : requests) EXPECT(link.receiver.test(receive));
  EXPECT(last.holds(3));
  link.sender.close();
}

ISOLATED_TEST("a buffer may be overwritten the moment its send is done", "[trap6]") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kLarge);
  const Piece into = link.receiver.allocate(kLarge);
  for (uint32_t round = 0; round < 12; ++round) {
    const size_t size = round % 2 == 0 ? kSmall : kLarge;
    void* receive = link.receiver.receive(into);
    // The receiver makes no call until the send is done.
    link.sender.finish(link.sender.send(from.part(0, size).fill(round)));
    from.fill(999);
    link.receiver.finish(receive);
    EXPECT(into.part(0, size).holds(round));
  }
  link.sender.close();
}

ISOLATED_TEST("a long random mix of sizes keeps its order through many turns of credit", "") {
  constexpr int kMessages = 1500;
  constexpr int kDepth = 8;
  std::mt19937 random(7);
  std::vector<size_t> sizes(kMessages);
  for (int i = 0; i < kMessages; ++i)
    sizes[i] = random() % (i / 100 % 3 == 0 && i % 10 == 0 ? kLarge : i % 7 == 0 ? 70'000 : 300);

  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kDepth * kLarge);
  const Piece into = link.receiver.allocate(kDepth * kLarge);
  std::deque<void*> sends;
  std::deque<void*> receives;
  int sent = 0;
  int received = 0;
  await([&] {
    if (sent < kMessages && sends.size() < kDepth && random() % 4 != 0) {
      sends.push_back(link.sender.send(from.part(sent % kDepth * kLarge, sizes[sent]).fill(sent)));
      ++sent;
    }
    if (const size_t next = received + receives.size();
        next < kMessages && receives.size() < kDepth && random() % 4 != 0) {
      receives.push_back(link.receiver.receive(into.part(next % kDepth * kLarge, kLarge)));
    }
    if (!sends.empty() && link.sender.test(sends.front())) sends.pop_front();
    if (int size = 0; !receives.empty() && link.receiver.test(receives.front(), &size)) {
      EXPECT(size == static_cast<int>(sizes[received]) &&
             into.part(received % kDepth * kLarge, size).holds(received));
      receives.pop_front();
      ++received;
    }
    return received == kMessages && sends.empty();
  });
  link.sender.close();
}

// Plays a GPU that reads LL128 lines as their flags appear. It races with the plugin by design.
__attribute__((no_sanitize("thread"))) static bool linesAreWholeOnceFlagged(const volatile uint64_t* words,
                                                                            size_t lines, uint64_t flag) {
  bool whole = true;
  for (size_t line = 0; line < lines; ++line, words += 16) {
    for (int spins = 0; words[15] != flag; ++spins) {
      if (spins > 2000) std::this_thread::yield();
    }
    std::atomic_signal_fence(std::memory_order_acquire);
    for (int i = 0; i < 15; ++i) whole &= words[i] == flag;
  }
  return whole;
}

ISOLATED_TEST("the flag that ends a 128-byte line never shows before the line", "[trap10]") {
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(614400);
  const Piece into = link.receiver.allocate(614400);
  for (uint64_t flag = 1; flag <= 24; ++flag) {
    const size_t size = std::array{2048, 61440, 614400}[flag % 3];
    std::fill_n(reinterpret_cast<uint64_t*>(from.data), size / 8, flag);
    bool whole = false;
    std::thread gpu(
        [&] { whole = linesAreWholeOnceFlagged(reinterpret_cast<uint64_t*>(into.data), size / 128, flag); });
    void* receive = link.receiver.receive(into);
    link.finish({link.sender.send(from.part(0, size))}, receive);
    gpu.join();
    EXPECT(whole);
  }
  link.sender.close();
}

ISOLATED_TEST("flushing host memory is done at once", "[trap11]") {
  const Net net;
  Link link(net);
  Piece into = link.receiver.allocate(kSmall);
  void* data = into.data;
  int size = kSmall;
  void* request = &request;
  EXPECT(net->iflush(link.receiver.get(), 1, &data, &size, &into.mhandle, &request) == Result::kSuccess);
  EXPECT(request == nullptr);
}

ISOLATED_TEST("registration runs beside traffic, from several threads on one NIC", "[trap12]") {
  const Net net;
  std::array<Link, 2> links{Link(net), Link(net)};
  std::atomic<int> running{2};
  std::vector<std::thread> proxies;
  for (Link& link : links) {
    proxies.emplace_back([&] {
      for (int i = 0; i < 20; ++i) link.pass(i % 2 == 0 ? kSmall : kLarge);
      --running;
    });
  }
  std::vector<char> shared(1 << 16);
  while (running > 0) {
    for (void* comm : {links[0].sender.get(), links[1].receiver.get()}) {
      void* mhandle = nullptr;
      EXPECT(net->regMr(comm, shared.data(), shared.size(), nccl::kPtrHost, &mhandle) == Result::kSuccess);
      EXPECT(net->deregMr(comm, mhandle) == Result::kSuccess);
    }
    std::this_thread::sleep_for(200us);
  }
  for (std::thread& proxy : proxies) proxy.join();
  links[0].sender.close();
}

ISOLATED_TEST("an address that is unmapped and mapped again is registered afresh", "[trap12]") {
  const Net net;
  Link link(net);
  for (int round = 0; round < 4; ++round) {
    link.pass(kLarge - round);  // the same pages' addresses, with other contents
    link.sender.freeMemory();
    link.receiver.freeMemory();
  }
  link.sender.close();
}

ISOLATED_TEST("large messages are compressed if that is asked for, and otherwise only if they shrink", "") {
  const Net net;
  Link link(net);
  for (const size_t size : {size_t{20'001}, kLarge, kLarge}) link.pass(size);
  link.sender.close();
  EXPECT(logged(", compressed to ") == (std::getenv("NCCL_BRAID_COMPRESS") != nullptr));
}

}  // namespace braid::test
