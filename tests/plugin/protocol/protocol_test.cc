// Core's protocol, stepped by hand over scripted lanes.
#include <list>

#include "tests/fixtures/support/catch.h"
#include "tests/plugin/protocol/scripted_lane.h"

namespace braid::test {
namespace {

constexpr size_t kCapacity = 100'000;

// Several operations share one connection, as under PXN. Each receive has one buffer for each of some tags.
class RandomTraffic {
 public:
  explicit RandomTraffic(uint32_t seed)
      : link_(seed, seed % 4, seed % 7 == 0 ? wire::kFarLimits : wire::kNearLimits),
        random_(seed),
        tags_(static_cast<int>(1 + seed % 5)),
        largeOneIn_(seed % 3 == 0 ? 60 : 4) {
    link_.script.dawdles = true;
    link_.script.settlesLate = seed % 2 == 0;
    for (std::byte& byte : source_) byte = static_cast<std::byte>(random_());
    for (auto& messages : messages_) {
      for (int i = 0; i < kMessagesForEachTag; ++i) {
        const size_t limit = random_() % largeOneIn_ == 0 ? kCapacity
                             : random_() % 3 == 0         ? wire::kNearLimits.messageBytes
                                                          : 3;
        messages.emplace_back(&source_[random_() % kCapacity], random_() % limit);
      }
    }
  }

  // What went wrong, or nothing.
  std::string run() {
    for (int step = 0; step < 400'000 && problem_.empty(); ++step) {
      if (checked_ == tags_ * kMessagesForEachTag && sends_.empty()) return {};
      // Each side has long spells of being far ahead.
      const bool senderLeads = step / 400 % 2 == 0;
      if (random_() % (senderLeads ? 1 : 8) == 0) postSend();
      if (random_() % (senderLeads ? 16 : 1) == 0) postReceive();
      if (random_() % 2 == 0) testSend();
      if (random_() % 2 == 0) testReceive();
      if (random_() % 32 == 0) link_.tick();
    }
    return problem_.empty() ? "it hangs" : problem_;
  }

 private:
  static constexpr int kMessagesForEachTag = 120;
  using Message = std::span<const std::byte>;
  struct Send {
    Request* request;
    std::vector<std::byte> data;
  };
  struct Receive {
    Request* request;
    std::vector<Message> expected;
    std::vector<std::unique_ptr<std::byte[]>> buffers;
  };

  template <class T>
  T valueOf(Result<T> result) {
    if (!result.ok()) problem_ = result.status().message();
    return result.ok() ? *result : T{};
  }

  void postSend() {
    const int tag = static_cast<int>(random_() % tags_);
    if (sent_[tag] == kMessagesForEachTag) return;
    const Message message = messages_[tag][sent_[tag]];
    Send send{nullptr, {message.begin(), message.end()}};
    send.request = valueOf(link_.sender->send(send.data.data(), send.data.size(), tag, nullptr));
    if (send.request == nullptr) return;
    ++sent_[tag];
    sends_.push_back(std::move(send));
  }

  // A receive waits only for messages already sent, or soon to be, so a full sender cannot deadlock it.
  void postReceive() {
    if (receives_.size() == 32) return;
    Receive receive{};
    std::vector<RecvBuffer> buffers;
    for (int tag = 0; tag < tags_; ++tag) {
      if (posted_[tag] == kMessagesForEachTag || posted_[tag] > sent_[tag] + 3 || random_() % 2 == 0)
        continue;
      receive.expected.push_back(messages_[tag][posted_[tag]++]);
      buffers.push_back({receive.buffers.emplace_back(new std::byte[kCapacity]).get(), kCapacity, tag});
    }
    if (buffers.empty()) return;
    receive.request = valueOf(link_.receiver->receive(buffers));
    receives_.push_back(std::move(receive));
  }

  // Buffers are freed when done, so a sanitizer sees any later use.
  void testSend() {
    if (sends_.empty()) return;
    const auto send = std::next(sends_.begin(), static_cast<int>(random_() % sends_.size()));
    if (valueOf(link_.sender->test(*send->request, nullptr))) sends_.erase(send);
  }

  void testReceive() {
    if (receives_.empty()) return;
    const auto receive = std::next(receives_.begin(), static_cast<int>(random_() % receives_.size()));
    std::array<int, 8> sizes{};
    if (!valueOf(link_.receiver->test(*receive->request, sizes.data()))) return;
    for (size_t i = 0; i < receive->expected.size(); ++i, ++checked_) {
      const Message expected = receive->expected[i];
      if (sizes[i] != static_cast<int>(expected.size()) ||
          std::memcmp(receive->buffers[i].get(), expected.data(), sizes[i]) != 0) {
        problem_ = "a buffer got the wrong message";
      }
    }
    receives_.erase(receive);
  }

  ScriptedLink link_;
  std::mt19937 random_;
  int tags_;
  uint32_t largeOneIn_;
  std::vector<std::byte> source_ = std::vector<std::byte>(2 * kCapacity);
  std::array<std::vector<Message>, 5> messages_;
  std::array<int, 5> sent_{};
  std::array<int, 5> posted_{};
  int checked_ = 0;
  std::list<Send> sends_;
  std::list<Receive> receives_;
  std::string problem_;
};

std::vector<std::byte> scratch(300'000);

std::string failureOf(Connection& connection, Request& request) {
  for (int i = 0; i < 4; ++i) {
    if (const auto done = connection.test(request, nullptr); !done.ok()) return done.status().message();
  }
  return "no failure";
}

Request& receiveOn(ScriptedLink& link, int tag = 0) {
  return **link.receiver->receive(std::array{RecvBuffer{scratch.data(), kCapacity, tag}});
}

// What a receiver with one granted buffer for tag 0 says to these frames.
std::string receiverGiven(const std::vector<Frame>& frames) {
  ScriptedLink link;
  Request& request = receiveOn(link);
  REQUIRE(failureOf(*link.receiver, request) == "no failure");
  for (const Frame& frame : frames) link.forward[0].put(frame);
  return failureOf(*link.receiver, request);
}

// What a sender with one large message waiting says to this frame.
std::string senderGiven(const Frame& frame) {
  ScriptedLink link;
  link.backward[0].put(frame);
  return failureOf(*link.sender, **link.sender->send(scratch.data(), kCapacity, 0, nullptr));
}

Frame eager(uint32_t sequence, int tag, uint32_t size) {
  return wire::packet(wire::Message{wire::Kind::kEager, 0, 0, sequence, tag, size}, scratch.data(), size);
}

void pass(ScriptedLink& link, size_t size) {
  Request* receive = &receiveOn(link);
  Request* send = *link.sender->send(scratch.data(), size, 0, nullptr);
  for (int turn = 0; turn < 10; ++turn) {
    if (send != nullptr && *link.sender->test(*send, nullptr)) send = nullptr;
    if (receive != nullptr && *link.receiver->test(*receive, nullptr)) receive = nullptr;
  }
  if (send != nullptr || receive != nullptr) FAIL("a message did not pass");
}

}  // namespace

TEST_CASE("random traffic over dawdling lanes arrives once, in order for each tag") {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    REQUIRE(RandomTraffic(seed).run() == std::string());
  }
}

TEST_CASE("small messages are acknowledged in batches, and at last by the background thread") {
  ScriptedLink link;
  for (int i = 0; i < 1000; ++i) pass(link, 8);
  CHECK(link.forward[0].taken == 1001);  // and one packet that ends the grants
  CHECK(link.backward[0].taken < 30);

  for (int tick = 0; tick < 2; ++tick) link.receiver->onTick();
  CHECK(std::bit_cast<wire::Report>(link.backward[0].frames.back().frame.label).landed == 1000);
}

TEST_CASE("a large send is held until the receiver has it, and the receive until it has said so") {
  ScriptedLink link;
  link.script.settlesLate = true;
  Request& send = **link.sender->send(scratch.data(), kCapacity, 0, nullptr);
  for (int i = 0; i < 3; ++i) CHECK(!*link.sender->test(send, nullptr));
  CHECK(link.forward[0].taken == 0);

  Request& receive = receiveOn(link);
  CHECK(!*link.receiver->test(receive, nullptr));
  for (int i = 0; i < 3; ++i) CHECK(!*link.sender->test(send, nullptr));
  CHECK(link.forward[0].taken == 2);
  for (int i = 0; i < 3; ++i) CHECK(!*link.receiver->test(receive, nullptr));
  CHECK(*link.sender->test(send, nullptr));
  CHECK(*link.receiver->test(receive, nullptr));
}

TEST_CASE("to a far peer, send/recv chunks go without waiting for the receiver") {
  ScriptedLink link(0, 0, wire::eagerLimitsFor(std::chrono::milliseconds(2)));
  for (int i = 0; i < 24; ++i)
    REQUIRE(*link.sender->test(**link.sender->send(scratch.data(), 128 << 10, 0, nullptr), nullptr));
}

TEST_CASE("between regions, a collective's chunks go far beyond NCCL's window without the receiver") {
  ScriptedLink link(0, 0, wire::eagerLimitsFor(std::chrono::milliseconds(50)));
  for (int i = 0; i < 64; ++i)
    REQUIRE(*link.sender->test(**link.sender->send(scratch.data(), scratch.size(), 0, nullptr), nullptr));
  for (int tick = 0; tick < 3; ++tick) link.tick();
  CHECK(!link.receiver->closeRecord());
  CHECK(link.forward[0].frames.empty());
}

TEST_CASE("after small messages, a far receiver still grants a large buffer unasked") {
  ScriptedLink link(0, 0, wire::kFarLimits);
  for (int i = 0; i < 40; ++i) pass(link, 8);
  const uint64_t reports = link.backward[0].taken;
  Request& receive = **link.receiver->receive(std::array{RecvBuffer{scratch.data(), scratch.size(), 0}});
  CHECK(!*link.receiver->test(receive, nullptr));
  REQUIRE(link.backward[0].taken == reports + 1);
  CHECK(std::bit_cast<wire::Report>(link.backward[0].frames.back().frame.label).grants == 1);
}

TEST_CASE("a receiver names what is wrong with a frame") {
  const auto claim = [](uint16_t slot, int tag) {
    return wire::packet(wire::Message{wire::Kind::kClaim, 0, slot, 0, tag, 8});
  };
  const Frame chunk{.kind = Frame::Kind::kChunk, .size = kCapacity, .data = scratch.data()};
  Frame beyond = chunk;
  beyond.target.offset = 128;
  std::vector<Frame> flood;
  for (uint32_t i = 0; i < 17; ++i) flood.push_back(eager(i, 1, wire::kFarLimits.messageBytes));

  CHECK_THAT(receiverGiven({Frame{.label = {77}}}),
             Mentions("malformed frame: an unexpected packet of kind 77"));
  CHECK_THAT(receiverGiven({eager(5, 0, 8)}), Mentions("message 5 came where 0 was due"));
  CHECK_THAT(receiverGiven({eager(0, 0, 270'000)}), Mentions("an eager message of 270000 bytes"));
  CHECK_THAT(receiverGiven(flood), Mentions("beyond the sender's credit"));
  CHECK_THAT(receiverGiven({claim(999, 0)}), Mentions("buffer 999 is not the next granted"));
  CHECK_THAT(receiverGiven({claim(0, 1)}), Mentions("not the next granted for tag 1"));
  CHECK_THAT(receiverGiven({beyond}), Mentions("no grant covers"));
  CHECK_THAT(receiverGiven({chunk, chunk}), Mentions("was not granted room"));
  CHECK_THAT(receiverGiven({wire::packet(wire::Fault{}, scratch.data(), 600)}),
             Mentions("a fault text of 600 bytes"));
}

TEST_CASE("a sender names what is wrong with a report, and keeps a peer's text printable") {
  CHECK_THAT(senderGiven(wire::packet(wire::Report{.landed = 1, .matched = 1})),
             Mentions("1 messages landed"));
  CHECK_THAT(senderGiven(wire::packet(wire::Report{.released = 64})), Mentions("credit that was never used"));
  CHECK_THAT(
      senderGiven(wire::packet(wire::Report{.grants = 200}, scratch.data(), 200 * sizeof(wire::Grant))),
      Mentions("unexpected packet"));
  CHECK_THAT(senderGiven(wire::packet(wire::Report{.kind = wire::Kind::kResume})),
             Mentions("packet of kind 6"));
  CHECK_THAT(senderGiven(wire::packet(wire::Report{.furtherWindows = 8})), Mentions("unexpected packet"));
  const wire::Grant beyond{.slot = kMaxSlots};
  CHECK_THAT(senderGiven(wire::packet(wire::Report{.grants = 1}, reinterpret_cast<const std::byte*>(&beyond),
                                      sizeof beyond)),
             Mentions("a grant of buffer 256"));
  CHECK_THAT(senderGiven(eager(0, 0, 8)), Mentions("unexpected packet of kind 1"));
  CHECK(senderGiven(wire::packet(wire::Fault{}, reinterpret_cast<const std::byte*>("a\n%s\x1b"), 5)) ==
        "the peer reports: a?%s?");
}

}  // namespace braid::test
