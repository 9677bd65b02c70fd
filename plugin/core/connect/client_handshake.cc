#include "plugin/core/connect/client_handshake.h"

#include "plugin/core/connect/control_dial.h"
#include "plugin/core/connect/socket_budget.h"
#include "plugin/core/peer/liveness_detector.h"

namespace braid {
namespace {

class HandshakeFactory final : public DialFactory {
 public:
  explicit HandshakeFactory(DialPlan plan) : plan_(std::move(plan)) {}

  std::unique_ptr<Dial> dial(const Path& path, const DialRequest& request) override {
    return std::make_unique<ClientHandshake>(plan_, path, request);
  }

 private:
  DialPlan plan_;
};

}  // namespace

ClientHandshake::ClientHandshake(const DialPlan& plan, const Path& path, const DialRequest& request)
    : peer_(plan.peer),
      address_(path.route.destination.address),
      rail_(path.ownRail),
      ownRail_(*plan.device.rails[rail_]),
      settings_(plan.plane.host.settings),
      needsReturnLane_(plan.device.can(rail_).needsReturnLane),
      isGuess_(request.isGuess),
      hello_{.kind = Hello::Kind::kLane, .token = plan.token, .caller = plan.caller, .epoch = request.epoch} {
  using Purpose = DialRequest::Purpose;
  if (request.purpose == Purpose::kReconnect) {
    hello_.kind = Hello::Kind::kReconnect;
    hello_.rail = request.fault.rail;
    hello_.condition = request.condition;
    hello_.failure = request.fault.cause;
  } else {
    hello_.role = request.purpose == Purpose::kBulkLane ? LaneRole::kBulk : LaneRole::kMessages;
    hello_.bulkIndex = request.bulkIndex;
    hello_.rail = path.peerRail;
    hello_.failure = describeLane(plan, plan.device.rail(rail_));
    // A first connect still tells the peer of a failure, as its accept would otherwise wait for ever.
    if (!hello_.failure.ok() && (request.epoch > 0 || request.purpose == Purpose::kBulkLane)) {
      fail(Stage::kDeclined, hello_.failure);
      return;
    }
  }
  if (request.purpose == Purpose::kMessageLane && hello_.failure.ok()) {
    const auto startDial = [&] {
      return std::make_shared<ControlDial>(plan.plane, peer_, path.route, plan.token);
    };
    control_ = peer_->controlOn(path.route, startDial, timing::now());
  }
  exchange_.emplace(plan.plane.sockets, path.route);
  if (request.purpose == Purpose::kBulkLane && plan.device.can(rail_).ridesHandshake &&
      !perProcess<SocketBudget>().hasSpare(timing::now())) {
    fail(Stage::kDeclined, errors::shortOfSockets());
  }
}

Status ClientHandshake::describeLane(const DialPlan& plan, Rail& rail) {
  hello_.fabric = rail.info().fabric;
  hello_.name = plan.plane.name;
  hello_.rank = plan.plane.rank;
  hello_.tuner = plan.plane.tunerDigest;
  auto railList = plan.plane.sockets.railListOf(plan.device);
  BRAID_TRY(railList.status());
  hello_.railList = *railList;
  BRAID_TRY(checkLink(rail));
  const uint32_t turn = plan.turn + (hello_.role == LaneRole::kBulk ? hello_.bulkIndex + 1 : 0);
  auto setup = rail.openLane({Side::kSender, hello_.role, plan.trafficClass, turn});
  BRAID_TRY(setup.status());
  setup_ = std::move(*setup);
  hello_.offer = setup_->offer();
  return {};
}

Dial::Stage ClientHandshake::advance() {
  if (stage_ < Stage::kPreparing && awaitControlSocket()) {
    stage_ = exchange_->advance();
    if (isFailure(stage_)) fail(stage_, exchange_->failure());
    if (const Hello* heard = answer()) handleAnswer(*heard);
  }
  if (setup_ && (stage_ == Stage::kPreparing || stage_ == Stage::kReady)) prepare();
  return stage_;
}

// The hello names the control socket, so that comes first. True once the hello can go.
bool ClientHandshake::awaitControlSocket() {
  if (control_.dial) {
    ControlDial::Progress progress = control_.dial->advance();
    if (isFailure(progress.stage)) fail(progress.stage, progress.failure);
    if (!progress.socket) {
      stage_ = progress.stage;
      return false;
    }
    control_ = {std::move(progress.socket)};
  }
  if (std::exchange(helloIsSet_, true)) return true;
  if (control_.socket) hello_.controlSocket = control_.socket->number();
  if (control_.socket && needsReturnLane_) {
    returnLane_ = control_.socket->openReader();
    hello_.returnLane = returnLane_->number();
  }
  exchange_->setHello(hello_);
  return true;
}

void ClientHandshake::handleAnswer(const Hello& heard) {
  using Kind = Hello::Kind;
  if (processOf(heard.token) != processOf(hello_.token))
    return fail(Stage::kRefused, errors::unknownListener());
  answeredAt_ = timing::now();
  peer_->noteHeard(address_, answeredAt_);
  roundTrip_ = exchange_->socket().health(false).roundTrip;
  if (heard.kind == Kind::kUnknownToken)
    return fail(Stage::kEnded, errors::closed(errors::unknownListener()));
  if (heard.kind == Kind::kNoControl && control_.socket) {
    control_.socket->abort(errors::controlSocketLost());
    return fail(Stage::kHungUp, errors::controlSocketLost());
  }
  if (heard.kind == Kind::kEnded) failure_.landed = heard.landed;
  if (hello_.kind == Kind::kLane && !hello_.failure.ok()) return fail(Stage::kDeclined, hello_.failure);
  if (heard.kind != Kind::kAccepted) {
    return fail(heard.kind == Kind::kEnded ? Stage::kEnded : Stage::kDeclined,
                heard.failure.ok() ? malformed("a refusal without a reason") : heard.failure);
  }
  if (!setup_) {
    stage_ = Stage::kReady;
  } else if (!heard.railList.isSound()) {
    fail(Stage::kNoLane, malformed("a hello with a damaged list of rails"));
  } else if (const Status objection = objectionTo(heard.railList); !objection.ok()) {
    fail(Stage::kNoLane, objection);
  } else if (const Status met = setup_->meet(heard.offer); !met.ok()) {
    fail(Stage::kNoLane, met);
  }
}

Status ClientHandshake::objectionTo(const RailList& peers) const {
  const RailInfo& own = ownRail_.rail().info();
  if (!isGuess_ || own.capabilities.ridesHandshake) return {};
  if (own.subnet && isCabledElsewhere(settings_, own, peers, 0))
    return errors::otherSubnet(*own.subnet, peers.rails[0].address);
  return peer_->laneFailure(Path::pairOf(ownRail_.id(), peers.rails[0].id));
}

void ClientHandshake::prepare() {
  // The receiver sends nothing more, so this can only find that it has gone.
  std::byte extra{};
  if (auto heard = exchange_->socket().receive({&extra, 1}); !heard.ok())
    return fail(Stage::kHungUp, heard.status());
  auto joined = returnLane_ ? returnLane_->hasJoined() : true;
  if (!joined.ok()) return fail(Stage::kHungUp, joined.status());
  // A control socket that does not bring what the receiver has long since sent may have lost its flow.
  if (const Status late =
          checkDial(Stage::kConnecting, Pace::kUrgent, timing::now() - answeredAt_, roundTrip_);
      !*joined && !late.ok()) {
    control_.socket->retire();
    return fail(Stage::kNoRoute, late);
  }
  auto ready = setup_->ready();
  if (!ready.ok()) return fail(Stage::kNoLane, ready.status());
  if (*ready && *joined) stage_ = Stage::kReady;
  // The transport gets as long as it does on stock, but nobody should have to wait that out to hear why.
  if (!*ready && isGuess_ && timing::now() - answeredAt_ > timing::kSlowLaneWorthAWarning &&
      !std::exchange(warnedOfDelay_, true)) {
    peer_->tell({.kind = Event::Kind::kSlowLane,
                 .peer = answer()->name,
                 .path = ownRail_.rail().info().name,
                 .cause = setup_->likelyFault()},
                ownRail_.id());
  }
}

Result<OpenedLane> ClientHandshake::commit() {
  BRAID_TRY(exchange_->socket().send({&kCommit, 1}).status());
  return OpenedLane{.lane = setup_->finish(exchange_->socket().release()),
                    .returnLane = std::move(returnLane_),
                    .role = hello_.role,
                    .bulkIndex = hello_.bulkIndex,
                    .rail = rail_,
                    .epoch = hello_.epoch};
}

void ClientHandshake::fail(Stage stage, const Status& cause) {
  stage_ = stage;
  failure_.cause = cause;
  if (stage == Stage::kNoLane) (void)exchange_->socket().send({&kGiveUp, 1});
}

std::unique_ptr<DialFactory> dialFactoryFor(DialPlan plan) {
  return std::make_unique<HandshakeFactory>(std::move(plan));
}

Status checkLink(const Rail& rail) {
  const bool works = rail.info().capabilities.ridesHandshake || rail.linkIsUp();
  return works ? Status() : errors::linkDown(rail.info().name);
}

}  // namespace braid
