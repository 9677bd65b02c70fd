// TCP streams or RDMA cells into one end of a connection. An input is a script of what the peer sends and
// NCCL calls.
#include <deque>
#include <list>

#include "net_ib/verbs/cell_reader.h"
#include "net_socket/stream_reader.h"
#include "plugin/core/connection/recv_connection.h"
#include "plugin/core/connection/send_connection.h"
#include "tests/fixtures/support/made_up_host.h"
#include "tests/fuzz/socket_pair.h"

namespace braid::fuzz {
namespace {

using socket::StreamHeader;

// Each is followed by one byte: a lane for kFeed, which counted bytes follow, and a size and tag for kPost.
enum class Step : uint8_t { kFeed, kPost, kTest, kTick, kNewLanes, kCount };

constexpr uint8_t kLanes = 3;  // the first is the message lane
constexpr std::array<size_t, 4> kSizes{0, 8, 300, 20'000};
constexpr wire::EagerLimits kSmallLimits{256, 2048};

Time scriptedNow;

enum class Framing { kStream, kCells };

// What the peer has sent on one lane, and the parser that reads it.
class Inlet {
 public:
  explicit Inlet(Framing framing) : framing_(framing) {}

  void feed(std::string_view bytes) {
    if (framing_ == Framing::kStream) return socket_.feed(bytes);
    cells_.emplace_back(bytes.begin(), bytes.end());
  }
  void end() { socket_.end(); }

  Status read(LaneSink& sink) {
    for (; !cells_.empty(); cells_.pop_front())
      BRAID_TRY(cellReader_.read(std::as_bytes(std::span(cells_.front())), sink));
    return streamReader_.read(socket_.reading(), sink).status();
  }

 private:
  Framing framing_;
  SocketPair socket_;
  socket::StreamReader streamReader_;
  std::deque<std::vector<char>> cells_;  // of their exact size, for the sanitizer
  verbs::CellReader cellReader_{true};
};

class FedLane final : public Lane {
 public:
  explicit FedLane(std::shared_ptr<Inlet> inlet) : inlet_(std::move(inlet)) {}

  Result<size_t> send(std::span<const Frame> frames) override {
    // The copy shows the sanitizer what would be read.
    for (const Frame& frame : frames) lastPayload_.assign(frame.data, frame.data + frame.size);
    taken_ += frames.size();
    return frames.size();
  }
  uint64_t settled() override { return taken_; }
  Status poll(LaneSink& sink) override { return inlet_->read(sink); }

 private:
  std::shared_ptr<Inlet> inlet_;
  std::vector<std::byte> lastPayload_;
  uint64_t taken_ = 0;
};

// The other end. It answers every call for a lane.
class FeedingPeer {
 public:
  explicit FeedingPeer(Framing framing) : framing_(framing) {}

  PeerPaths peerPaths() {
    static const test::MadeUpHost own({"10.0.0.1/24"}, 1);
    scriptedNow = Time(std::chrono::hours(1));
    timing::clock = [] { return scriptedNow; };
    return {
        std::make_shared<Peer>(work), "the peer", own.device, {Path()}, std::make_unique<Answerer>(*this)};
  }

  OpenedLane open(uint8_t lane, uint32_t epoch) {
    inlets_.at(lane) = std::make_shared<Inlet>(framing_);
    return {.lane = std::make_unique<FedLane>(inlets_[lane]),
            .role = lane == 0 ? LaneRole::kMessages : LaneRole::kBulk,
            .bulkIndex = static_cast<uint8_t>(lane == 0 ? 0 : lane - 1),
            .epoch = epoch};
  }

  void feed(uint8_t lane, std::string_view bytes) const {
    if (const auto& inlet = inlets_[lane % kLanes]) inlet->feed(bytes);
  }
  void endMessageLane() const { inlets_[0]->end(); }

  WorkQueue work;

 private:
  struct Answer final : Dial {
    Answer(FeedingPeer& peer, DialRequest dialRequest) : peer(peer), dialRequest(std::move(dialRequest)) {}
    Stage advance() override {
      return dialRequest.purpose == DialRequest::Purpose::kReconnect ? Stage::kConnecting : Stage::kReady;
    }
    CloseRecord failure() const override { return {}; }
    Result<OpenedLane> commit() override {
      return peer.open(dialRequest.purpose == DialRequest::Purpose::kBulkLane ? dialRequest.bulkIndex + 1 : 0,
                       dialRequest.epoch);
    }
    FeedingPeer& peer;
    DialRequest dialRequest;
  };
  struct Answerer final : DialFactory {
    explicit Answerer(FeedingPeer& peer) : peer(peer) {}
    std::unique_ptr<Dial> dial(const Path& /*path*/, const DialRequest& dialRequest) override {
      return std::make_unique<Answer>(peer, dialRequest);
    }
    FeedingPeer& peer;
  };

  Framing framing_;
  std::array<std::shared_ptr<Inlet>, kLanes> inlets_;
};

// A buffer is freed once its request is done, so the sanitizer sees any later use.
class OpenRequests {
 public:
  template <class Post>
  void add(size_t size, Post post) {
    Open open{std::vector<std::byte>(size)};
    Result<Request*> posted = post(open.buffer.data());
    if (!posted.ok()) return note(posted.status());
    open.request = *posted;
    if (open.request != nullptr) open_.push_back(std::move(open));
  }

  void test(Connection& connection) {
    open_.remove_if([&](const Open& open) {
      std::array<int, kMaxBuffersInReceive> sizes{};
      auto done = connection.test(*open.request, sizes.data());
      if (!done.ok()) note(done.status());
      require(static_cast<size_t>(sizes[0]) <= open.buffer.size(), "a message fits its buffer");
      return !done.ok() || *done;
    });
  }

  bool allSucceeded() const { return open_.empty() && !failed_; }

 private:
  struct Open {
    std::vector<std::byte> buffer;
    Request* request = nullptr;
  };

  void note(const Status& failure) {
    requirePrintable(failure.message());
    failed_ = true;
  }

  std::list<Open> open_;
  bool failed_ = false;
};

template <class Post, class Renew>
bool play(Input script, FeedingPeer& peer, Connection& connection, Post post, Renew renew) {
  OpenRequests requests;
  while (!script.empty()) {
    const auto step = static_cast<Step>(script.take<uint8_t>() % static_cast<int>(Step::kCount));
    const auto detail = script.take<uint8_t>();
    const size_t size = kSizes[detail % kSizes.size()];
    if (step == Step::kFeed) peer.feed(detail, script.takeCounted());
    if (step == Step::kPost)
      requests.add(size, [&](std::byte* data) { return post(data, size, detail / 4 % 2); });
    if (step == Step::kNewLanes) renew();
    if (step == Step::kTest) requests.test(connection);
    if (step != Step::kTick) continue;
    scriptedNow += std::chrono::milliseconds(50);
    for (int tick = 0; tick < 2; ++tick) connection.onTick();  // the first may only notice traffic
    peer.work.runAll();
  }
  return requests.allSucceeded();
}

template <Framing kFraming>
bool playReceiver(std::string_view script) {
  FeedingPeer peer(kFraming);
  const auto receiver = std::make_shared<RecvConnection>(peer.peerPaths());
  uint32_t epoch = 0;
  const auto renew = [&] {
    for (uint8_t lane = 0; lane < kLanes; ++lane) receiver->attach(peer.open(lane, epoch));
    ++epoch;
  };
  renew();
  const auto post = [&](std::byte* data, size_t size, int tag) {
    return receiver->receive(std::array{RecvBuffer{data, size, tag}});
  };
  return play(Input(script), peer, *receiver, post, renew);
}

bool playSender(std::string_view script) {
  FeedingPeer peer(Framing::kStream);
  const auto sender = std::make_shared<SendConnection>(peer.peerPaths(), kSmallLimits, kLanes - 1);
  sender->start(peer.open(0, 0));
  const auto post = [&](std::byte* data, size_t size, int tag) {
    return sender->send(data, size, tag, nullptr);
  };
  return play(Input(script), peer, *sender, post, [&] { peer.endMessageLane(); });
}

std::string stepOf(Step step, uint8_t detail = 0) { return encoded(step) + encoded(detail); }
std::string feedOf(const std::string& bytes, uint8_t lane = 0) {
  return stepOf(Step::kFeed, lane) + counted(bytes);
}

template <class Header>
std::string packetOf(const Header& header, const std::string& payload = "") {
  return encoded(StreamHeader{StreamHeader::kPacket, static_cast<uint32_t>(payload.size()),
                              std::bit_cast<Label>(header)}) +
         payload;
}

const std::string kPostSmall = stepOf(Step::kPost, 1);
const std::string kPostMedium = stepOf(Step::kPost, 2);
const std::string kPostLarge = stepOf(Step::kPost, 3);
const std::string kTwoTests = stepOf(Step::kTest) + stepOf(Step::kTest);
const std::string kRecovery = stepOf(Step::kNewLanes) + stepOf(Step::kTick) + stepOf(Step::kTick);

Seeds receiverSeeds() {
  const auto eager = [](uint32_t sequence) {
    return packetOf(wire::Message{wire::Kind::kEager, 0, 0, sequence, 0, 8}, "12345678");
  };
  const std::string claim = feedOf(packetOf(wire::Message{wire::Kind::kClaim, 0, 0, 0, 0, 136}));
  const auto chunk = [](uint8_t lane, uint32_t offset, uint32_t size) {
    return feedOf(encoded(StreamHeader{StreamHeader::kChunk, size, {0, offset}}) + std::string(size, 'c'),
                  lane);
  };
  return {
      kPostSmall + feedOf(packetOf(wire::GrantMode{.fromBytes = UINT32_MAX}) + eager(0) + eager(1)) +
          stepOf(Step::kTick) + kPostSmall + kTwoTests,
      kPostMedium + kTwoTests + claim +
          feedOf(encoded(StreamHeader{StreamHeader::kCodedChunk, 136}) +
                 encoded(StreamHeader{StreamHeader::kPiece, 136}) + std::string(136, 'c')) +
          kTwoTests,
      kPostMedium + kTwoTests + claim + chunk(1, 0, 128) + chunk(2, 128, 8) + kTwoTests,
      kPostSmall + feedOf(eager(0).substr(0, 28)) + kTwoTests + kRecovery + feedOf(eager(0)) + kTwoTests,
      kPostMedium + kTwoTests + claim + chunk(1, 128, 8) + kTwoTests + kRecovery + chunk(0, 0, 136) +
          kTwoTests,
  };
}

Seeds cellSeeds() {
  using verbs::Record;
  const auto message = [](wire::Kind kind, uint32_t sequence, uint32_t size, const std::string& payload) {
    const auto label = std::bit_cast<Label>(wire::Message{kind, 0, 0, sequence, 0, size});
    return encoded(Record{Record::Kind::kPacket, 0, static_cast<uint32_t>(payload.size()), label}) + payload;
  };
  const std::string claim = kPostMedium + kTwoTests + feedOf(message(wire::Kind::kClaim, 0, 136, ""));
  const auto staged = [](uint32_t offset, uint32_t size) {
    return encoded(Record{Record::Kind::kStaged, 0, size, {offset}}) + std::string(size, 'c');
  };
  return {
      kPostSmall + kPostSmall +
          feedOf(encoded(Record{Record::Kind::kScratch}) + message(wire::Kind::kEager, 0, 8, "12345678") +
                 message(wire::Kind::kEager, 1, 3, "123")) +
          kTwoTests,
      claim + feedOf(staged(0, 128), 1) + feedOf(staged(128, 8), 2) + kTwoTests,
      claim + kTwoTests + kRecovery + feedOf(encoded(Record{Record::Kind::kWritten, 0, 136})) + kTwoTests,
  };
}

Seeds senderSeeds() {
  using wire::Kind;
  const std::string grant = encoded(wire::Grant{.capacity = 20'000});
  const std::string granted = feedOf(packetOf(wire::Report{.grants = 1}, grant)) + kTwoTests;
  const auto landed = [](uint32_t count, uint32_t released) {
    return feedOf(packetOf(wire::Report{.landed = count, .matched = count, .released = released})) +
           kTwoTests;
  };
  const std::string bulk = encoded(wire::BulkLaneSet{3}) + encoded(uint64_t{0});
  const std::string regranted =
      feedOf(packetOf(wire::Report{.kind = Kind::kResume, .grants = 1, .furtherWindows = 1, .matched = 1},
                      grant + encoded(Window())));
  return {
      kPostSmall + kPostSmall + kTwoTests + landed(2, 2 * wire::chargeFor(8)),
      kPostMedium + granted + landed(1, 0),
      kPostLarge + granted + stepOf(Step::kTick) + stepOf(Step::kTick) + landed(1, 0) + kPostLarge +
          feedOf(packetOf(wire::Report{Kind::kReport, 2, 1, 0, 1, 1}, grant + bulk)) + kTwoTests +
          landed(2, 0),
      kPostSmall + kTwoTests + kRecovery + kPostSmall +
          feedOf(packetOf(wire::Report{.kind = Kind::kResumeTorn, .matched = 1})) + kTwoTests,
      kPostMedium + granted + kRecovery + regranted + kTwoTests + landed(1, 0),
  };
}

}  // namespace

const Target kReceiver{playReceiver<Framing::kStream>, receiverSeeds};
const Target kCells{playReceiver<Framing::kCells>, cellSeeds};
const Target kSender{playSender, senderSeeds};

}  // namespace braid::fuzz
