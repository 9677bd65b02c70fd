#include "plugin/core/connect/dialer.h"

#include <sys/ioctl.h>

namespace braid {
namespace {

using namespace std::chrono_literals;
using Stage = Dial::Stage;

constexpr Duration kKeepaliveInterval = 250ms;
constexpr Duration kMaxSilence = 1500ms;

// Whether the peer's kernel has all that was sent.
bool isAcknowledged(const Fd& socket) {
  int bytes = 0;
  return ioctl(socket.get(), TIOCOUTQ, &bytes) != 0 || bytes == 0;
}

class TcpDialFactory final : public DialFactory {
 public:
  explicit TcpDialFactory(DialPlan plan) : plan_(std::move(plan)) {}

  std::unique_ptr<Dial> dial(const Path& path, const DialRequest& dialRequest) override {
    return std::make_unique<TcpDial>(plan_, path, dialRequest);
  }

 private:
  DialPlan plan_;
};

}  // namespace

Dialer::Dialer(const DialPlan& plan, const Path& path, const DialRequest& dialRequest, LaneRole role)
    : hello_{.token = plan.token,
             .caller = plan.caller,
             .fabric = plan.device.rail(path.ownRail).info().fabric,
             .role = role,
             .bulkIndex = dialRequest.bulkIndex,
             .epoch = dialRequest.epoch,
             .rail = path.peerRail},
      rail_(path.ownRail),
      nextProbe_(Clock::now() + kKeepaliveInterval) {
  if (dialRequest.purpose == DialRequest::Purpose::kReconnect) {
    hello_.setReconnectRequest(dialRequest.reconnectRequest.cause, dialRequest.reconnectRequest.rail,
                               dialRequest.reconnectRequest.lasting);
  } else {
    hello_.setText(processName());
    hello_.setTunerDigest(plan.tunerDigest);
    hello_.railList = RailList::of(plan.ownRails, plan.device.members);
    setupFailure_ = openSetup(plan.device.rail(path.ownRail), plan.trafficClass);
    // A failure is still told to a peer whose accept would otherwise wait for ever.
    if (!setupFailure_.ok()) hello_.setFailure(setupFailure_);
    if (!setupFailure_.ok() && dialRequest.epoch > 0) fail(Stage::kNoLane, setupFailure_);
  }
  if (!failure_.ok()) return;
  auto socket = tcp::connect(path.route.source, path.route.destination, tcp::Options::from(plan.settings));
  if (socket.ok()) {
    socket_ = std::move(*socket);
  } else {
    fail(Stage::kNoRoute, socket.status());
  }
}

Stage Dialer::advance() {
  if (stage_ < Stage::kPreparing) {
    if (const Status status = converse(); !status.ok()) fail(Stage::kNoRoute, status);
    if (answer() != nullptr) handleAnswer();
  }
  if (setup_ && (stage_ == Stage::kPreparing || stage_ == Stage::kReady)) prepare();
  return stage_;
}

Result<OpenedLane> Dialer::commit() {
  BRAID_TRY(tcp::sendSome(socket_, {&kCommit, 1}).status());
  keepalive_.relax(socket_);
  return OpenedLane{.lane = setup_->finish(std::move(socket_)),
                    .role = hello_.role,
                    .bulkIndex = hello_.bulkIndex,
                    .rail = rail_,
                    .epoch = hello_.epoch};
}

bool Dialer::wasHungUpOn() const {
  const int error = failure_.errorNumber();
  return stage_ == Stage::kNoRoute && ((sent_ > 0 && error == 0) || error == ECONNRESET || error == EPIPE);
}

Status Dialer::openSetup(Rail& rail, int trafficClass) {
  BRAID_TRY(checkLink(rail));
  auto setup = rail.openLane({Side::kSender, hello_.role, trafficClass});
  BRAID_TRY(setup.status());
  setup_ = std::move(*setup);
  hello_.offer = setup_->offer();
  return {};
}

Status Dialer::converse() {
  if (sent_ < sizeof hello_) {
    auto sent = tcp::sendSome(socket_, std::as_bytes(std::span(&hello_, 1)).subspan(sent_));
    BRAID_TRY(sent.status());
    sent_ += *sent;
    if (sent_ == 0) return {};
  }
  BRAID_TRY(answer_.read(socket_).status());
  // A path that passes a SYN and drops the hello, as one with a wrong MTU does, has not reached the host.
  if (stage_ == Stage::kConnecting && sent_ == sizeof hello_ && isAcknowledged(socket_))
    stage_ = Stage::kWaiting;
  // Slow is not dead: the answer is waited for as long as the peer's host is there.
  if (const Time now = Clock::now(); answer() == nullptr && now >= nextProbe_) {
    nextProbe_ = now + kKeepaliveInterval;
    if (keepalive_.silence(socket_) > kMaxSilence) return Status::fromErrno("TCP", ETIMEDOUT, Blame::kPeer);
  }
  return {};
}

void Dialer::handleAnswer() {
  using Verdict = Hello::Verdict;
  const Hello& heard = *answer();
  if (heard.verdict == Verdict::kUnknownToken) {
    return fail(
        Stage::kRefused,
        {Blame::kPeer, "Braid answers there, but the listener is closed or belongs to another process"});
  }
  if (heard.verdict == Verdict::kEnded) return fail(Stage::kEnded, heard.failure());
  if (!setupFailure_.ok()) return fail(Stage::kNoLane, setupFailure_);
  if (heard.verdict != Verdict::kAccepted) return fail(Stage::kNoLane, heard.failure());
  stage_ = setup_ ? Stage::kPreparing : Stage::kReady;
  if (const Status met = setup_ ? setup_->meet(heard.offer) : Status(); !met.ok()) fail(Stage::kNoLane, met);
}

void Dialer::prepare() {
  // The receiver sends nothing more, so this can only find that it has gone.
  std::byte extra{};
  if (auto heard = tcp::receiveSome(socket_, {&extra, 1}); !heard.ok())
    return fail(Stage::kNoRoute, heard.status());
  auto ready = setup_->ready();
  if (!ready.ok()) return fail(Stage::kNoLane, ready.status());
  if (*ready) stage_ = Stage::kReady;
}

void Dialer::fail(Stage stage, const Status& cause) {
  const bool refused = cause.errorNumber() == ECONNREFUSED || cause.errorNumber() == EPROTO;
  stage_ = stage == Stage::kNoRoute && refused ? Stage::kRefused : stage;
  failure_ = cause;
  if (stage == Stage::kNoLane && answer() != nullptr) (void)tcp::sendSome(socket_, {&kGiveUp, 1});
}

TcpDial::TcpDial(const DialPlan& plan, const Path& path, const DialRequest& dialRequest) {
  const bool opensMessageLane = dialRequest.purpose == DialRequest::Purpose::kMessageLane;
  dialers_.reserve(2);
  dialers_.emplace_back(plan, path, dialRequest, opensMessageLane ? LaneRole::kMessages : LaneRole::kBulk);
  if (opensMessageLane && plan.device.can(path.ownRail).needsReturnLane)
    dialers_.emplace_back(plan, path, dialRequest, LaneRole::kReturn);
}

Stage TcpDial::advance() {
  Stage slowest = Stage::kReady;
  for (Dialer& dialer : dialers_) {
    const Stage stage = dialer.advance();
    if (isFailure(stage)) {
      speaker_ = &dialer - dialers_.data();
      return stage;
    }
    slowest = std::min(slowest, stage);
  }
  return slowest;
}

CloseRecord TcpDial::failure() const {
  return {speaker().failure(), speaker().answer() == nullptr ? 0 : speaker().answer()->landed};
}

Result<std::vector<OpenedLane>> TcpDial::commit() {
  std::vector<OpenedLane> lanes;
  for (Dialer& dialer : dialers_) {
    auto opened = dialer.commit();
    BRAID_TRY(opened.status());
    lanes.push_back(std::move(*opened));
  }
  return lanes;
}

std::unique_ptr<DialFactory> dialFactoryFor(DialPlan plan) {
  return std::make_unique<TcpDialFactory>(std::move(plan));
}

}  // namespace braid
